// Measured on x86 cores with AVX2 and AVX-512.
#pragma once

#include <cstdint>

namespace jaxfix::cpu {

// Seeding a row's stream costs about as much as so many steps of a shuffle.
inline constexpr int64_t kShuffledRowWork = 16;

// Targets are found for so many steps at once, in a loop that vectorises, and then swapped.
inline constexpr uint32_t kSwapBatch = 256;

// A partition fetches each digit's next cache line before it writes there.
inline constexpr int kPrefetchedBytes = 64;

// A table of moved values is at most half full, which keeps its probes short.
inline constexpr int kSlotsPerDraw = 2;

}  // namespace jaxfix::cpu
