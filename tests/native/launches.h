// Watches the library's calls to the CUDA runtime, through the linker's --wrap.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/platform/grid.h"

namespace jaxfix::testing {

struct Launch {
  std::string_view kernel;
  cuda::Grid grid;  // If the GPU is asked, its shared bytes include the static ones.
};

// The launches that `call` asks for. None of them is made.
std::vector<Launch> rehearse(bool ask_gpu, const std::function<void()>& call);

std::set<std::string> compiled_kernels();

}  // namespace jaxfix::testing
