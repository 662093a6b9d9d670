cmake_minimum_required(VERSION 3.26)
project(jaxfix LANGUAGES NONE)
include(cpu/compiler.cmake)

set(JAXFIX_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for where it can be")
set(JAXFIX_CPU ALL CACHE STRING "The CPU modules to build: ALL, or OWN for this processor's alone")
option(JAXFIX_WERROR "Treat compiler warnings as errors" OFF)
option(JAXFIX_SANITIZE "Build the CPU kernels with ASan and UBSan" OFF)
option(JAXFIX_RIG "For tests only: force extreme random words, and so every rare path" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Each of these changes results. The linker's also flush subnormals in the whole process.
string(JOIN "|" inexact_flags
  -Ofast -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math
  -ffinite-math-only -fno-signed-zeros -fsingle-precision-constant -mfpmath=387 -mdaz-ftz
  -fno-honor-nans -fno-honor-infinities -fapprox-func "-ffp-model=(fast|aggressive)"
  -fdenormal-fp-math=p[a-z-]+
  --?use_fast_math "--?(ftz|fmad)[= ]+true" "--?prec-(div|sqrt)[= ]+false")
function(refuse_inexact_flags)
  list(JOIN ARGN " " flags)
  if(flags MATCHES "${inexact_flags}")
    message(FATAL_ERROR "${CMAKE_MATCH_0} would change jaxfix's results. Remove it from CXX, "
                        "CXXFLAGS, LDFLAGS, CUDAFLAGS or wherever else it is set.")
  endif()
endfunction()
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
refuse_inexact_flags(${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}
                     ${CMAKE_MODULE_LINKER_FLAGS} ${CMAKE_MODULE_LINKER_FLAGS_${build_type}})

find_package(Python 3.11 COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Building jaxfix needs Python 3.11 or later, with its headers. Install "
                      "python3-dev on Debian or Ubuntu, or python3-devel on Fedora or RHEL.")
endif()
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

# pip puts jaxlib in a new folder for each build, which would defeat a compiler cache.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include/xla/ffi/api")
file(GLOB ffi_headers RELATIVE "${jaxlib_folder}" "${jaxlib_folder}/include/xla/ffi/api/*.h")
foreach(header IN LISTS ffi_headers)
  file(COPY_FILE "${jaxlib_folder}/${header}" "${PROJECT_BINARY_DIR}/${header}" ONLY_IF_DIFFERENT)
endforeach()

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cc)
list(FILTER cpu_sources EXCLUDE REGEX "cpu/platform/[^/]*$")  # These serve every instruction set.
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
file(GLOB op_headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" core/ops/*.h)
list(TRANSFORM op_headers REPLACE ".+" "#include \"\\0\"\n")
list(JOIN op_headers "" op_headers)
file(CONFIGURE OUTPUT include/every_op.h CONTENT "${op_headers}")

# Contraction would make results depend on the compiler and the instruction set.
add_library(core INTERFACE)
target_include_directories(core INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_options(core INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math;-Wall;-Wextra>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off,-Wall>")
target_compile_definitions(core INTERFACE $<$<BOOL:${JAXFIX_RIG}>:JAXFIX_RIG>)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${JAXFIX_WERROR})

function(add_module name)
  nanobind_add_module(${name} STABLE_ABI FREE_THREADED NOMINSIZE NB_SUPPRESS_WARNINGS
                      NB_DOMAIN jaxfix ${ARGN})
  # nanobind 3.1 uses stderr without its header, which the stable ABI and libc++ may not bring.
  get_target_property(libraries ${name} LINK_LIBRARIES)
  list(FILTER libraries INCLUDE REGEX "^nanobind")
  target_compile_options(${libraries} PUBLIC "SHELL:-include cstdio")
  target_link_libraries(${name} PRIVATE core)
  install(TARGETS ${name} LIBRARY DESTINATION jaxfix)
endfunction()

function(add_handlers name)
  add_library(${name} OBJECT bindings/arguments.cc bindings/check.cc bindings/overrides.cc
              bindings/targets.cc ${ARGN})
  target_link_libraries(${name} PRIVATE core)
  target_include_directories(${name} SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/include")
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
  target_compile_options(cpu_${instruction_set} PRIVATE ${${instruction_set}_flags} -Wno-psabi)
  add_kernel_module(_cpu_${instruction_set} cpu_handlers)
  target_link_libraries(_cpu_${instruction_set} PRIVATE cpu_${instruction_set})
  if(JAXFIX_SANITIZE)
    set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(cpu_${instruction_set} PRIVATE ${sanitizers} -O1 -g1)
    target_link_options(_cpu_${instruction_set} PRIVATE ${sanitizers})
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets neon)
  set(own_instruction_set neon)
else()
  set(instruction_sets portable avx2 avx512)
  set(own_instruction_set portable)
  set(avx2_flags -mavx2 -mfma -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl
                   -mprefer-vector-width=512)
  # The best set whose features the compiler finds in this processor.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
                  OUTPUT_VARIABLE macros ERROR_QUIET)
  string(REGEX MATCHALL "__[A-Z0-9]+__" features "${macros}")
  list(TRANSFORM features TOLOWER)
  list(TRANSFORM features REPLACE "__(.+)__" "-m\\1")
  foreach(instruction_set avx2 avx512)
    set(missing ${${instruction_set}_flags})
    list(FILTER missing EXCLUDE REGEX "=")
    list(REMOVE_ITEM missing "" ${features})
    if(NOT missing)
      set(own_instruction_set ${instruction_set})
    endif()
  endforeach()
endif()
if(JAXFIX_CPU STREQUAL "OWN")
  set(instruction_sets ${own_instruction_set})
elseif(NOT JAXFIX_CPU STREQUAL "ALL")
  message(FATAL_ERROR "JAXFIX_CPU is ${JAXFIX_CPU}, and must be ALL or OWN.")
endif()

add_handlers(cpu_handlers cpu/platform/context.cc)
foreach(instruction_set IN LISTS instruction_sets)
  add_cpu_module(${instruction_set})
endforeach()

set(cuda_architectures "")
set(cuda_can_be_built FALSE)
if(JAXFIX_CUDA)
  include(cuda/toolkit.cmake)
endif()
if(cuda_can_be_built)
  refuse_inexact_flags($ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS} ${CMAKE_CUDA_FLAGS_${build_type}}
                       $ENV{NVCC_PREPEND_FLAGS} $ENV{NVCC_APPEND_FLAGS})
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  add_handlers(cuda_handlers)
  target_compile_definitions(cuda_handlers PRIVATE JAXFIX_CUDA)
  target_include_directories(cuda_handlers SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  add_library(cuda_kernels STATIC ${cuda_sources})
  target_link_libraries(cuda_kernels PRIVATE core)
  target_compile_options(cuda_kernels PRIVATE -Wno-deprecated-gpu-targets)
  add_kernel_module(_cuda cuda_handlers)
  target_compile_definitions(_cuda PRIVATE JAXFIX_CUDA)
  target_link_libraries(_cuda PRIVATE cuda_kernels)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " cuda_architectures)
endif()

add_module(_host bindings/host_module.cc)
target_compile_definitions(_host PRIVATE JAXFIX_CUDA_ARCHITECTURES="${cuda_architectures}")

add_subdirectory(tests/native EXCLUDE_FROM_ALL)
