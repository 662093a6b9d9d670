# Built only when asked for by name. See "Testing on a GPU" in docs/building.md.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(every_kernel ${sources} "${PROJECT_SOURCE_DIR}/cpu/platform/context.cc")
set_target_properties(every_kernel PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_include_directories(every_kernel SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(every_kernel PRIVATE -O1)

# The CPU kernels to compare with: by default the fastest that this machine runs.
file(READ /proc/cpuinfo processor)
if(processor MATCHES " avx512vl ")
  set(fastest avx512)
elseif(processor MATCHES " avx2 ")
  set(fastest avx2)
else()
  set(fastest portable)
endif()
set(JAXFIX_EVERY_KERNEL_ISA ${fastest} CACHE STRING "portable, avx2 or avx512")

# The whole archive, so that a file of kernels which nothing calls is noticed.
target_link_libraries(every_kernel PRIVATE core cpu_${JAXFIX_EVERY_KERNEL_ISA}
                      "$<LINK_LIBRARY:WHOLE_ARCHIVE,cuda_kernels>")
foreach(function __cudaRegisterFunction cudaLaunchKernelExC cudaFuncGetAttributes
        cudaFuncSetAttribute)
  target_link_options(every_kernel PRIVATE "LINKER:--wrap=${function}")
endforeach()
target_link_options(every_kernel PRIVATE -static-libstdc++)
