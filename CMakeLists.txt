cmake_minimum_required(VERSION 3.26)
file(STRINGS support/version.h version_line REGEX "kVersion")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(jostle VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Nearly all of a file's compile and lint time goes on LibTorch's and CAF's headers, so files share it.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

option(JOSTLE_TESTS "Build the tests and benchmarks" ON)

include(cmake/dependencies.cmake)

# Draws give the same bits on every device only if no compiler fuses or reorders arithmetic.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")
include_directories(${PROJECT_SOURCE_DIR})

# A layer is every source file in its folder. It links only to layers named before it.
function(jostle_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(jostle_${name} STATIC ${sources})
  target_link_libraries(jostle_${name} ${ARGN})
endfunction()

jostle_layer(support PRIVATE spdlog::spdlog PkgConfig::archives PkgConfig::unicode ${LIBCSV})
jostle_layer(perturbations PUBLIC jostle_support)
jostle_layer(study PUBLIC jostle_perturbations nlohmann_json::nlohmann_json
             PRIVATE tomlplusplus::tomlplusplus Boost::headers)
jostle_layer(kernels PUBLIC jostle_study libtorch)
jostle_layer(models PUBLIC jostle_kernels)
jostle_layer(data PUBLIC jostle_models PRIVATE PkgConfig::images)
jostle_layer(results PUBLIC jostle_study PRIVATE PkgConfig::sqlite pugixml::pugixml)
jostle_layer(engine PUBLIC jostle_data jostle_results)
jostle_layer(actors PUBLIC jostle_engine ${CAF_CORE})

jostle_layer(service PUBLIC jostle_actors jostle_client PRIVATE PkgConfig::http OpenSSL::SSL)

# The service's messages, for programs that have CAF and nothing else.
add_library(jostle_client INTERFACE)
add_library(jostle::client ALIAS jostle_client)
set_target_properties(jostle_client PROPERTIES EXPORT_NAME client)
target_include_directories(jostle_client INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client> $<INSTALL_INTERFACE:include>)
target_link_libraries(jostle_client INTERFACE caf_core caf_io caf_openssl)
target_compile_features(jostle_client INTERFACE cxx_std_20)

# Ninja does not see what the assembler includes, so each file's hash becomes a definition.
function(jostle_embed source)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ REGEX "^[^/]" OUTPUT_VARIABLE files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(definitions JOSTLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" JOSTLE_PLOTLY="${PLOTLY}")
  foreach(file ${files})
    file(MD5 ${file} hash)
    list(APPEND definitions JOSTLE_EMBEDS_${hash})
  endforeach()
  set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS "${definitions}")
endfunction()
jostle_embed(results/report.cpp results/report/page.html results/report/report.js ${PLOTLY})
jostle_embed(service/openapi.cpp docs/openapi.yaml)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(jostle ${cli_sources})
target_link_libraries(jostle PRIVATE jostle_service CLI11::CLI11)
include(cmake/install.cmake)

set_source_files_properties(kernels/cpu_launches.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-fno-math-errno;-fno-trapping-math;-fopenmp")
target_link_options(jostle_kernels PUBLIC -fopenmp)
if(JOSTLE_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS kernels/cuda/*.cpp kernels/cuda/*.cu)
  # These run only on Hopper, whatever else the program is built for.
  file(GLOB hopper_sources CONFIGURE_DEPENDS kernels/cuda/hopper/*.cpp kernels/cuda/hopper/*.cu)
  add_library(jostle_hopper OBJECT ${hopper_sources})
  set_target_properties(jostle_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real UNITY_BUILD OFF)
  file(GLOB kernels_alone CONFIGURE_DEPENDS kernels/cuda/*.cu)
  set_source_files_properties(${kernels_alone} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(jostle_hopper PRIVATE libtorch_cuda)
  target_sources(jostle_kernels PRIVATE ${cuda_sources} $<TARGET_OBJECTS:jostle_hopper>)
  target_link_libraries(jostle_kernels PUBLIC libtorch_cuda)
else()
  target_sources(jostle_kernels PRIVATE kernels/no_cuda/backend.cpp)
endif()

if(JOSTLE_TESTS)
  add_subdirectory(tests)
  add_executable(jostle_client_example examples/client/client.cpp)
  target_link_libraries(jostle_client_example PRIVATE jostle::client)
  add_executable(jostle_kernel_bench bench/kernel_bench.cpp)
  target_link_libraries(jostle_kernel_bench PRIVATE jostle_engine)
endif()
