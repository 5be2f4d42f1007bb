find_package(Boost CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(archives REQUIRED IMPORTED_TARGET libdeflate libxxhash minizip)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
find_library(CAF_CORE caf_core REQUIRED)
find_library(LIBCSV csv REQUIRED)

# LibTorch, cuDNN and the CUDA compiler all come from wheels in one Python environment, so their
# versions match whatever toolkit the machine has or lacks.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET torch_dir PARENT_PATH site_dir)

add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:${torch_dir}/include>
  $<$<COMPILE_LANGUAGE:CXX>:${torch_dir}/include/torch/csrc/api/include>)
# Makes an umbrella header, which takes minutes to compile, an error.
target_compile_definitions(libtorch INTERFACE AT_PER_OPERATOR_HEADERS
                           TORCH_ASSERT_ONLY_METHOD_OPERATORS)
target_link_libraries(libtorch INTERFACE ${torch_dir}/lib/libtorch_cpu.so
                      ${torch_dir}/lib/libc10.so)

set(torch_has_cuda OFF)
if(EXISTS ${torch_dir}/lib/libtorch_cuda.so)
  set(torch_has_cuda ON)
endif()
option(JOSTLE_CUDA "Build the CUDA back end" ${torch_has_cuda})

if(JOSTLE_CUDA)
  set(cuda_dir ${site_dir}/nvidia/cu13)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${cuda_dir}/bin REQUIRED)
  set(CMAKE_CUDA_FLAGS_INIT -L${cuda_dir}/lib)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set(CMAKE_CUDA_STANDARD 20)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80 90-real)
  endif()
  enable_language(CUDA)

  add_library(libtorch_cuda INTERFACE)
  target_include_directories(libtorch_cuda SYSTEM INTERFACE
    ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${site_dir}/nvidia/cudnn/include)
  target_link_libraries(libtorch_cuda INTERFACE
    ${torch_dir}/lib/libtorch_cuda.so ${torch_dir}/lib/libc10_cuda.so
    ${cuda_dir}/lib/libcudart.so.13 ${site_dir}/nvidia/cudnn/lib/libcudnn.so.9)
endif()
