// Measured on x86 cores with AVX2 and AVX-512, in float32.
#pragma once

#include "cpu/platform/random.h"

namespace jaxfix::cpu {

// A draw costs about as much as scoring so many classes.
inline constexpr int64_t kDistinctDrawWork = 16;

// Side by side, every class gets an exact score and every draw a pass, which pays up to about here.
inline constexpr int kShortDistinctClasses = 48 * kWordLanes, kShortDistinctDraws = 8 * kWordLanes;

// One random word alone costs as much as those of so many classes in bulk.
inline constexpr int kClassesPerSingleWord = 16;

// The counts of 2^11 buckets, and the lines that they write to, stay in cache.
inline constexpr int kMostBucketBits = 11;
// So few classes do not repay clearing the buckets.
inline constexpr int kMostInsertionSorted = 16;

}  // namespace jaxfix::cpu
