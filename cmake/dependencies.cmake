find_package(Boost CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(pugixml CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(archives REQUIRED IMPORTED_TARGET libdeflate libxxhash minizip)
pkg_check_modules(http REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(images REQUIRED IMPORTED_TARGET libturbojpeg spng)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(unicode REQUIRED IMPORTED_TARGET libutf8proc)
find_library(CAF_CORE caf_core REQUIRED)
find_library(LIBCSV csv REQUIRED)

# LibTorch, cuDNN and the CUDA compiler all come from wheels in one Python environment, so their
# versions match whatever toolkit the machine has or lacks.
find_package(Python REQUIRED COMPONENTS Interpreter)
function(jostle_ask_python result code)
  execute_process(COMMAND ${Python_EXECUTABLE} ${ARGN} -c
                  "import importlib.metadata as m, importlib.util as u; print(${code})"
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

# -E looks past pip's build isolation: jostle must link to the torch that its user has.
jostle_ask_python(torch_dir "u.find_spec('torch').submodule_search_locations[0]" -E)
jostle_ask_python(torch_version "m.version('torch')" -E)
jostle_ask_python(PLOTLY "m.distribution('plotly').locate_file('plotly/package_data/plotly.min.js')")
jostle_ask_python(nvcc_dir "m.distribution('nvidia-cuda-nvcc').locate_file('nvidia/cu13/bin')")
if(NOT torch_dir OR NOT PLOTLY)
  message(FATAL_ERROR "${Python_EXECUTABLE} needs torch (2.11 or newer) and plotly. Install them first.")
endif()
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
  if(NOT EXISTS ${cuda_dir})
    message(FATAL_ERROR "torch ${torch_version} is not built for CUDA 13. Install one that is, or "
                        "build for the CPU alone with -DJOSTLE_CUDA=OFF.")
  endif()
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${nvcc_dir} REQUIRED)
  set(CMAKE_CUDA_FLAGS_INIT -L${cuda_dir}/lib)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set(CMAKE_CUDA_STANDARD 20)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80 90-real)
  endif()
  enable_language(CUDA)

  add_library(libtorch_cuda INTERFACE)
  target_include_directories(libtorch_cuda SYSTEM INTERFACE
    ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${cuda_dir}/include ${site_dir}/nvidia/cudnn/include)
  target_link_libraries(libtorch_cuda INTERFACE
    ${torch_dir}/lib/libtorch_cuda.so ${torch_dir}/lib/libc10_cuda.so
    ${cuda_dir}/lib/libcudart.so.13 ${cuda_dir}/lib/libcublasLt.so.13
     ${site_dir}/nvidia/cudnn/lib/libcudnn.so.9)
endif()
