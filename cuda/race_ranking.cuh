// Orders a race's candidates in one block, without a sort: they are scattered to small buckets by
// their expected ranks, and each is ranked within its own.
#pragma once

#include "cuda/race.cuh"

namespace jaxfix {

inline constexpr int kRanksInBucket = 2;

JAXFIX_INLINE uint32_t buckets_for(uint32_t ranks) {
  return (ranks + kRanksInBucket - 1) / kRanksInBucket;
}

// Whether class `a` beats class `b`, for entries that tie.
template <class T, bool kLog>
__device__ __noinline__ bool finishes_before(const RaceCall& call, int64_t row, uint64_t top_rank,
                                             uint32_t a, uint32_t b) {
  const Race<ScaleFor<T, kLog>> race(top_rank);
  const Stream stream = call.keys.stream(row);
  const T* values = call.weights_of<T>(row);
  return Finisher{score_of(race, stream, values, a), a} <
         Finisher{score_of(race, stream, values, b), b};
}

// For the entries whose expected ranks start at `first_expected`. The whole block takes part.
template <class T, bool kLog>
struct Ranking {
  const RaceJob& job;
  int64_t row;
  uint64_t top_rank;
  uint32_t first_expected;
  uint32_t buckets;
  uint32_t* counts;  // By bucket: 0, then a count, then a start, and once all are placed an end.

  __device__ uint32_t bucket_of(uint64_t entry) const {
    return (job.format.expected_rank(entry) - first_expected) / kRanksInBucket;
  }

  __device__ void count(uint64_t entry) const { atomicAdd(counts + bucket_of(entry), 1); }

  // Once all are counted, writes the winners among them from draw `first` on. `order` is scratch.
  template <class Position>
  __device__ __forceinline__ void write_winners(Team<>& team, const uint64_t* entries,
                                                Position* order, uint32_t size,
                                                uint32_t first) const {
    team.sync();
    team.scan(
        buckets, [&](uint32_t i) { return counts[i]; },
        [&](uint32_t i, uint32_t before, uint32_t) { counts[i] = before; });
    team.sync();
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) {
      order[atomicAdd(counts + bucket_of(entries[i]), 1)] = i;
    }
    team.sync();

    const RaceCall& call = job.call;
    const uint32_t wanted = call.draws - first;
    for (uint32_t at = threadIdx.x; at < size; at += blockDim.x) {
      const uint64_t own = entries[order[at]];
      const uint32_t bucket = bucket_of(own), index = job.format.class_of(own);
      const uint32_t begin = bucket > 0 ? counts[bucket - 1] : 0, end = counts[bucket];
      if (begin >= wanted) break;
      uint32_t rank = begin, ties = 0;
#pragma unroll 2
      for (uint32_t i = begin; i < end; ++i) {
        const uint64_t other = entries[order[i]];
        rank += other < own;
        ties += job.format.tie(other, own);
      }
#pragma unroll 1
      for (uint32_t i = begin; JAXFIX_RARELY(ties > 1) && i < end; ++i) {
        const uint64_t other = entries[order[i]];
        if (other == own || !job.format.tie(other, own)) continue;
        rank += finishes_before<T, kLog>(call, row, top_rank, job.format.class_of(other), index) -
                (other < own);
      }
      if (rank < wanted) call.out.store(row * call.draws + first + rank, index);
    }
  }
};

}  // namespace jaxfix
