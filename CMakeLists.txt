cmake_minimum_required(VERSION 3.26)
project(jaxfix LANGUAGES CXX)

set(JAXFIX_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for when nvcc is found")
option(JAXFIX_WERROR "Treat compiler warnings as errors" OFF)
option(JAXFIX_SANITIZE "Build the CPU kernels with ASan and UBSan" OFF)
option(JAXFIX_RIG "For tests only: force extreme random words, and so every rare path" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

# The folder of an installed Python package, or nothing.
function(find_python_folder variable package)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(*u.find_spec('${package}').submodule_search_locations, sep=';', end='')"
    OUTPUT_VARIABLE folder ERROR_QUIET)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

find_python_folder(jaxlib_folder jaxlib)
if(NOT jaxlib_folder)
  message(FATAL_ERROR "Building needs the FFI headers of jaxlib: see build-system in pyproject.toml")
endif()

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cc)
list(FILTER cpu_sources EXCLUDE REGEX "cpu/platform/[^/]*$")  # These serve every instruction set.
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/ops/*.cc)

# Contraction would make results depend on the compiler and the instruction set.
add_library(core INTERFACE)
target_include_directories(core INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_options(core INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math;-Wall;-Wextra>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off,-Wall>")
target_compile_definitions(core INTERFACE $<$<BOOL:${JAXFIX_RIG}>:JAXFIX_RIG>)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${JAXFIX_WERROR})

function(add_module name)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN jaxfix ${ARGN})
  target_link_libraries(${name} PRIVATE core)
  install(TARGETS ${name} LIBRARY DESTINATION jaxfix)
endfunction()

# An object library, as a linker would drop from an archive the files that only register targets.
function(add_handlers name)
  add_library(${name} OBJECT ${binding_sources} bindings/overrides.cc ${ARGN})
  target_link_libraries(${name} PRIVATE core)
  target_include_directories(${name} SYSTEM PRIVATE "${jaxlib_folder}/include")
  target_compile_options(${name} PRIVATE -O2)
endfunction()

function(add_kernel_module name handlers)
  add_module(${name} bindings/kernel_module.cc ${ARGN})
  target_compile_definitions(${name} PRIVATE JAXFIX_MODULE=${name})
  target_link_libraries(${name} PRIVATE ${handlers})
endfunction()

# Each instruction set is a module of its own, so the linker cannot mix their inline functions.
function(add_cpu_module instruction_set)
  add_library(cpu_${instruction_set} OBJECT ${cpu_sources})
  target_link_libraries(cpu_${instruction_set} PRIVATE core)
  target_compile_options(cpu_${instruction_set} PRIVATE ${ARGN} -Wno-psabi)
  add_kernel_module(_cpu_${instruction_set} cpu_handlers)
  target_link_libraries(_cpu_${instruction_set} PRIVATE cpu_${instruction_set})
  if(JAXFIX_SANITIZE)
    set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(cpu_${instruction_set} PRIVATE ${sanitizers} -O1 -g1)
    target_link_options(_cpu_${instruction_set} PRIVATE ${sanitizers})
  endif()
endfunction()

add_handlers(cpu_handlers cpu/platform/context.cc)
add_cpu_module(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mbmi2)
  add_cpu_module(avx2 ${avx2})
  add_cpu_module(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl
                 -mprefer-vector-width=512)
endif()

set(cuda_architectures "")
if(JAXFIX_CUDA)
  include(cuda/toolkit.cmake)
endif()
if(JAXFIX_CUDA AND CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  add_handlers(cuda_handlers)
  target_compile_definitions(cuda_handlers PRIVATE JAXFIX_CUDA)
  target_include_directories(cuda_handlers SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  add_library(cuda_kernels STATIC ${cuda_sources})
  target_link_libraries(cuda_kernels PRIVATE core)
  add_kernel_module(_cuda cuda_handlers)
  target_link_libraries(_cuda PRIVATE cuda_kernels)
  add_subdirectory(tests/native/every_kernel EXCLUDE_FROM_ALL)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " cuda_architectures)
endif()

add_module(_host bindings/host_module.cc bindings/cuda_plans.cc)
target_compile_definitions(_host PRIVATE JAXFIX_CUDA_ARCHITECTURES="${cuda_architectures}")
