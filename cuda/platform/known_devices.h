// Descriptions of some GPUs, so that plans can be printed and checked without them.
#pragma once

#include <map>

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

inline std::map<std::string, Device> known_devices() {
  return {{"H100", {132, 2048, 227 << 10, 8, true}},
          {"A100", {108, 2048, 163 << 10, 1, false}},
          {"L4", {58, 1536, 99 << 10, 1, false, /*little_float64=*/true}},
          {"T4", {40, 1024, 64 << 10, 1, false, /*little_float64=*/true}},
          {"MIG", {14, 2048, 163 << 10, 1, false}}};  // A seventh of an A100.
}

}  // namespace jaxfix::cuda
