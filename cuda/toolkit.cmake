# Finds nvcc and chooses the architectures. Sets cuda_can_be_built if they suit each other.

function(go_without_cuda)
  string(CONCAT reason ${ARGN})
  if(JAXFIX_CUDA STREQUAL "AUTO")
    message(WARNING "Building jaxfix for the CPU only. ${reason}")
  else()
    message(FATAL_ERROR "JAXFIX_CUDA is ON, but the CUDA kernels cannot be built. ${reason}")
  endif()
endfunction()

string(CONCAT how_to_get_nvcc "Put nvcc 12.8 or later on PATH, or name it in CUDACXX. With driver "
              "580 or later, JAXFIX_FETCH_NVCC=1 takes one from NVIDIA's Python packages.")

if(DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}")
elseif(NOT CMAKE_CUDA_COMPILER)
  # NVIDIA's Python packages come first: they are here only if they were asked for.
  find_python_folder(nvidia_folders nvidia)
  list(TRANSFORM nvidia_folders APPEND "/cu13/bin")
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${nvidia_folders} PATHS /usr/local/cuda/bin)
endif()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                OUTPUT_VARIABLE gpus ERROR_QUIET)
string(REGEX MATCHALL "[^\n]+" gpus "${gpus}")
list(FILTER gpus INCLUDE REGEX "^[0-9]+\\.[0-9]$")
list(REMOVE_DUPLICATES gpus)

if(NOT CMAKE_CUDA_COMPILER)
  if(gpus OR NOT JAXFIX_CUDA STREQUAL "AUTO")
    go_without_cuda("nvcc was not found. ${how_to_get_nvcc}")
  endif()
  return()
endif()

set(nvcc "${CMAKE_CUDA_COMPILER}")
execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ".*release ([0-9.]+).*" "\\1" nvcc_version "${banner}")
if(nvcc_version VERSION_LESS 12.8)
  go_without_cuda("${nvcc} is nvcc ${nvcc_version}, which is too old. ${how_to_get_nvcc}")
  return()
endif()

# By default this machine's GPUs, or sm_90 if it has none. Each also gets PTX, for later chips.
if(DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
elseif(NOT CMAKE_CUDA_ARCHITECTURES AND NOT gpus)
  set(CMAKE_CUDA_ARCHITECTURES 90)
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND ${nvcc} --list-gpu-arch OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_CUDA_ARCHITECTURES "")
  set(left_out "")
  foreach(gpu IN LISTS gpus)
    string(REPLACE "." "" architecture "${gpu}")
    set(this_gpu "A GPU here has compute capability ${gpu}")
    if(architecture LESS 70)  # The first with __grid_constant__.
      string(APPEND left_out "${this_gpu}, and jaxfix needs 7.0 or later. ")
    elseif(known MATCHES "compute_${architecture}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture})
    elseif(architecture LESS 75)
      string(APPEND left_out "${this_gpu}, which nvcc ${nvcc_version} has dropped. Use nvcc 12.8. ")
    else()
      string(APPEND left_out "${this_gpu}, which needs a later nvcc than ${nvcc_version}. ")
    endif()
  endforeach()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    go_without_cuda("${left_out}")
    return()
  elseif(left_out)
    message(WARNING "jaxfix will not run on every GPU. ${left_out}")
  endif()
endif()

# NVIDIA's Python packages keep their libraries in lib, and nvcc looks in lib64.
cmake_path(SET packaged_libraries NORMALIZE "${nvcc}/../../lib")
if(EXISTS "${packaged_libraries}/libcudart_static.a")
  string(APPEND CMAKE_CUDA_FLAGS_INIT " -L\"${packaged_libraries}\"")
endif()

set(cuda_can_be_built TRUE)
