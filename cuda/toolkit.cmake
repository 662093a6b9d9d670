# Finds nvcc and chooses the architectures. Leaves CMAKE_CUDA_COMPILER false if there is none.

if(DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}")
elseif(NOT CMAKE_CUDA_COMPILER)
  # NVIDIA's Python packages come first: they are here only if they were asked for.
  find_python_folder(nvidia_folders nvidia)
  list(TRANSFORM nvidia_folders APPEND "/cu13/bin")
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${nvidia_folders} PATHS /usr/local/cuda/bin)
endif()

if(NOT CMAKE_CUDA_COMPILER)
  if(NOT JAXFIX_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "JAXFIX_CUDA is ON but nvcc was not found. Put it on PATH, set CUDACXX, "
                        "or set JAXFIX_FETCH_NVCC=1 to build with NVIDIA's Python packages.")
  endif()
  return()
endif()

# Those packages keep their libraries in lib, and nvcc looks in lib64.
cmake_path(SET packaged_libraries NORMALIZE "${CMAKE_CUDA_COMPILER}/../../lib")
if(EXISTS "${packaged_libraries}/libcudart_static.a")
  string(APPEND CMAKE_CUDA_FLAGS_INIT " -L\"${packaged_libraries}\"")
endif()

# By default this machine's GPUs, or sm_90 if it has none. Each also gets PTX, for later chips.
if(DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${capabilities}")
  string(REPLACE "." "" capabilities "${capabilities}")
  list(REMOVE_DUPLICATES capabilities)
  if(failed OR NOT capabilities)
    set(capabilities 90)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${capabilities}")
endif()
