#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Compiled into the kernels, and so the same for every device.

inline constexpr int kDivisionThreads = 128;
// For each thread: enough to keep memory busy, and to spread the cost of inverting a scalar
// divisor.
inline constexpr int kDivisionPacks = 2;

// A block stays until its slowest warp is done, so small ones lose less to a rare slow path.
inline constexpr int kSpecialThreads = 64;
// Resident blocks, which keep the rare slow paths from claiming registers that the fast one lacks.
inline constexpr int kSpecialBlocks = 16;
// Packs for each thread of a large call, each loaded while the one before it is computed.
inline constexpr int kSpecialPacks = 8;
// Elements for each thread, which loads the constants of their order once.
inline constexpr int kElementsOfOneOrder = 16;
// More resident blocks would spill those constants.
inline constexpr int kOneOrderBlocks = 12;

// Enough to keep memory busy while a thread reads a table.
inline constexpr int kTablePacksInFlight = 4;

// With little float64, filling a table costs about as much as this many elements in float32. That
// is from counts of instructions, and has not been timed.
inline constexpr int64_t kElementsForOneFill = 1 << 21;

// Measured on an H100. Every GPU takes these values.
struct SpecialTuning {
  // Up to here, packs would leave multiprocessors idle, and a table costs more than it saves.
  int64_t few_elements = 1 << 18;
};

inline constexpr SpecialTuning kSpecialTuning;

}  // namespace jaxfix::cuda
