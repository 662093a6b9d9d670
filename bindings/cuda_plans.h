#pragma once

#include <nanobind/nanobind.h>

namespace jaxfix {

// Adds a function for each op that prints its plan for a described GPU. None needs CUDA.
void define_cuda_plans(nanobind::module_ module);

}  // namespace jaxfix
