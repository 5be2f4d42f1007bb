find_package(doctest CONFIG REQUIRED)

set(fixtures ${CMAKE_BINARY_DIR}/fixtures)
add_custom_command(
  OUTPUT ${fixtures}/eager.safetensors
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/python/make_fixtures.py ${fixtures}
  DEPENDS python/make_fixtures.py python/networks.py python/random_networks.py
  COMMENT "Exporting the tests' models")
add_custom_target(fixtures ALL DEPENDS ${fixtures}/eager.safetensors)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(jostle_tests ${test_sources})
# LibTorch must be included before doctest, so the suites that use it are compiled apart.
set_target_properties(jostle_tests PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source ${test_sources})
  file(STRINGS ${source} uses_libtorch REGEX "#include <ATen/")
  if(uses_libtorch)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP tensors)
  elseif(NOT source MATCHES "main.cpp$")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP plain)
  endif()
endforeach()
target_link_libraries(jostle_tests PRIVATE jostle_actors doctest::doctest PkgConfig::archives)
# The tests spend their time in the libraries, and compile three times faster unoptimised.
target_compile_options(jostle_tests PRIVATE -O0)
target_compile_definitions(jostle_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
