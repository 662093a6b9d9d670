// Watches the library's calls to the CUDA runtime, through the linker's --wrap.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cuda/platform/grid.h"

namespace jaxfix::testing {

struct Launch {
  std::string kernel;
  cuda::Grid grid;  // Where there is a GPU to ask, its shared bytes include the static ones.
};

// The launches that `call` asks for. None of them is made.
std::vector<Launch> rehearse(bool has_gpu, const std::function<void()>& call);

// The kernels compiled into the library that no rehearsal has asked for.
std::vector<std::string> kernels_never_launched();

}  // namespace jaxfix::testing
