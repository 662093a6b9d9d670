# Enables C++, or says which compiler to get.

function(refuse_compiler problem)
  message(FATAL_ERROR
    "${problem} Building jaxfix needs GCC 9 or Clang 13, or later, on PATH or named in CXX.\n"
    "  Debian, Ubuntu: apt install g++\n"
    "  Fedora, RHEL:   dnf install gcc-c++ (on RHEL 8, gcc-toolset-14)\n"
    "  macOS:          xcode-select --install\n"
    "  conda:          conda install -c conda-forge cxx-compiler")
endfunction()

include(CheckLanguage)
if(NOT CMAKE_CXX_COMPILER)
  check_language(CXX)
  set(found "${CMAKE_CXX_COMPILER}")
  # The check drops any flags in CXX, and would remember a failure.
  unset(CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
  if(NOT found)
    refuse_compiler("No working C++ compiler was found.")
  endif()
endif()
enable_language(CXX)

set(oldest_GNU 9)
set(oldest_Clang 13)
set(oldest_AppleClang 13)
if(MSVC OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  refuse_compiler("${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}.")
endif()
