# Finds nvcc and chooses the architectures. Leaves CMAKE_CUDA_COMPILER false if there is none.

# NVIDIA's Python packages come first: they are there only if the user asked for them.
find_python_folder(nvidia_folders nvidia)
list(TRANSFORM nvidia_folders APPEND "/cu13/bin")
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(nvcc nvcc HINTS ${nvidia_folders} PATHS /usr/local/cuda/bin NO_CACHE)
  if(nvcc)
    set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "" FORCE)
  endif()
elseif(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}" CACHE FILEPATH "" FORCE)
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT JAXFIX_CUDA STREQUAL "AUTO")
  message(FATAL_ERROR "JAXFIX_CUDA is ON but nvcc was not found. Put it on PATH or set CUDACXX.")
endif()

# This machine's GPUs, or sm_90 if it has none. Each also gets PTX, for later chips.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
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
