// When a thread is worth waking. Work is counted in classes, draws or elements.
#pragma once

#include <cstdint>

namespace jaxfix::cpu {

// About ten microseconds of work, which is what waking a thread costs.
inline constexpr int64_t kGrain = 1 << 14;

// Several ranges to a thread even out those that start late or run slowly.
inline constexpr int64_t kRangesPerThread = 16;

// The last range is usually microseconds from done, less than a sleep costs.
inline constexpr int kSpinsBeforeSleep = 1 << 16;

// A row takes several passes, and wakes its threads for each.
inline constexpr int64_t kSingleRowWorkPerThread = 4 * kGrain;
// Threads that other rows keep busy are slower to answer.
inline constexpr int64_t kSharedRowWorkPerThread = 16 * kGrain;
// Parts of a row are serial, so the rows together ask for more threads than there are.
inline constexpr int64_t kOversubscription = 2;

// Each row in progress has its own scratch memory, and one this long keeps all threads busy,
inline constexpr int64_t kRowWorkForAllThreads = 1024 * kGrain;
// though with so many rows to a thread, their scratch is small beside the input.
inline constexpr int64_t kRowsPerThreadThatHideScratch = 4;

}  // namespace jaxfix::cpu
