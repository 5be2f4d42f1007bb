cmake_minimum_required(VERSION 3.26)
file(STRINGS support/version.h version_line REGEX "kVersion")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(jostle VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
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

jostle_layer(support PRIVATE spdlog::spdlog PkgConfig::archives ${LIBCSV})
jostle_layer(perturbations PUBLIC jostle_support)
jostle_layer(study PUBLIC jostle_perturbations nlohmann_json::nlohmann_json
             PRIVATE tomlplusplus::tomlplusplus Boost::headers)
jostle_layer(kernels PUBLIC jostle_study libtorch)
jostle_layer(models PUBLIC jostle_kernels)
jostle_layer(data PUBLIC jostle_models)
jostle_layer(results PUBLIC jostle_study PRIVATE PkgConfig::sqlite)
jostle_layer(engine PUBLIC jostle_data jostle_results)
jostle_layer(actors PUBLIC jostle_engine ${CAF_CORE})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(jostle ${cli_sources})
target_link_libraries(jostle PRIVATE jostle_actors CLI11::CLI11)

set_source_files_properties(kernels/cpu_launches.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-fno-math-errno;-fno-trapping-math;-fopenmp")
target_link_options(jostle_kernels PUBLIC -fopenmp)
if(JOSTLE_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS kernels/cuda/*.cpp kernels/cuda/*.cu)
  # These run only on Hopper, whatever else the program is built for.
  file(GLOB hopper_sources CONFIGURE_DEPENDS kernels/cuda/hopper/*.cpp kernels/cuda/hopper/*.cu)
  add_library(jostle_hopper OBJECT ${hopper_sources})
  set_target_properties(jostle_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_link_libraries(jostle_hopper PRIVATE libtorch_cuda)
  target_sources(jostle_kernels PRIVATE ${cuda_sources} $<TARGET_OBJECTS:jostle_hopper>)
  target_link_libraries(jostle_kernels PUBLIC libtorch_cuda)
else()
  target_sources(jostle_kernels PRIVATE kernels/no_cuda/backend.cpp)
endif()

if(JOSTLE_TESTS)
  add_subdirectory(tests)
  add_executable(jostle_kernel_bench bench/kernel_bench.cpp)
  target_link_libraries(jostle_kernel_bench PRIVATE jostle_engine)
endif()
