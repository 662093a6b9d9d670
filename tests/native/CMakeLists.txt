# Built only when asked for by name. See "The native test program" in docs/building.md.
file(GLOB sources CONFIGURE_DEPENDS *.cc cases/*.cc)
if(NOT cuda_can_be_built)
  list(FILTER sources EXCLUDE REGEX "/(on_gpu|launches)\\.cc$")
endif()
add_library(native_tests OBJECT ${sources} "${PROJECT_SOURCE_DIR}/cpu/platform/context.cc")
target_link_libraries(native_tests PRIVATE core)
target_compile_options(native_tests PRIVATE -O1)
if(cuda_can_be_built)
  target_compile_definitions(native_tests PRIVATE JAXFIX_CUDA)
  target_include_directories(native_tests SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()

function(add_test_program name instruction_set)
  # The kernels come first, so that the linker keeps their copies of inline functions.
  add_executable(${name} $<TARGET_OBJECTS:cpu_${instruction_set}> $<TARGET_OBJECTS:native_tests>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  target_link_options(${name} PRIVATE -pthread -static-libstdc++)
  if(cuda_can_be_built)
    # The whole archive, so that a file of kernels which nothing calls is noticed.
    target_link_libraries(${name} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,cuda_kernels>")
    foreach(function __cudaRegisterFunction cudaLaunchKernelExC cudaFuncGetAttributes
            cudaFuncSetAttribute)
      target_link_options(${name} PRIVATE "LINKER:--wrap=${function}")
    endforeach()
  endif()
endfunction()

add_test_program(every_kernel ${own_instruction_set})
foreach(instruction_set IN LISTS instruction_sets)
  add_test_program(every_kernel_${instruction_set} ${instruction_set})
endforeach()
