// Measured on x86 cores with AVX2 and AVX-512, in float32.
#pragma once

#include <algorithm>

#include "core/sampling/masses.h"
#include "cpu/platform/tuning.h"

namespace jaxfix::cpu {

// A lookup costs about as much as weighing so many classes.
inline constexpr int64_t kLookupWork = 8;
// The lookups that are worth a thread, in a table and in the tiles.
inline constexpr int64_t kLookupGrain = kGrain / 4;
inline constexpr int64_t kTrialGrain = kGrain / kTile;

// Reading a tile again costs about as much as putting so many classes in a table.
inline constexpr int64_t kTabledClassesPerLookup = 128;

// Short rows that take each step together: a register of floats, or a few.
inline constexpr int kBatchRows = 16;

// A lookup in a short row compares the point with every end. A table pays from about here.
inline int64_t most_short_row_lookups(int64_t classes) {
  constexpr int64_t kComparisons = 128 * std::max(kVectorBytes, 16), kMost = 512;
  return std::min(kComparisons / classes, kMost);
}

// A search of a tile sums so many classes at a time, which is two registers of floats.
inline constexpr int kSearchStep = 32;

// A guide has a bucket for about so many classes, and a search compares a cache line of ends.
inline constexpr int64_t kClassesPerBucket = 2;
inline constexpr int kEndWindow = 8;
// The searches between a prefetch and its use, which cover a miss of every cache.
inline constexpr uint64_t kSearchLag = 16;

}  // namespace jaxfix::cpu
