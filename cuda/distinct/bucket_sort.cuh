// Orders a row's candidates in one block, by a bucket sort (Isaac and Singleton, 1956). They are
// scattered to small buckets by their expected ranks, and each counts those ahead of it in its
// own.
//
// That is one pass, where CUB's radix sort would take several over keys that are already close to
// their ranks.
#pragma once

#include "cuda/distinct/scores.cuh"

namespace jaxfix::cuda {

// For the entries whose expected ranks start at `first_expected`. The whole block takes part.
template <class T, bool kLog>
struct BucketSort {
  const DistinctJob& job;
  int64_t row;
  uint64_t ordered_top;
  uint32_t first_expected;
  uint32_t buckets;
  uint32_t* counts;  // By bucket: 0, then a count, then a start, and once all are placed an end.

  __device__ uint32_t bucket_of(uint64_t entry) const {
    return (job.format.expected_rank(entry) - first_expected) / kRanksInBucket;
  }

  __device__ void count(uint64_t entry) const { atomicAdd(counts + bucket_of(entry), 1); }

  // Once all are counted, writes the winners among them from draw `first` on. `order` is scratch.
  template <class Position>
  __device__ __forceinline__ void write_winners(Block& block, const uint64_t* entries,
                                                Position* order, uint32_t size,
                                                uint32_t first) const {
    block.sync();
    counts_to_starts(block, counts, buckets);
    block.sync();
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) {
      order[atomicAdd(counts + bucket_of(entries[i]), 1)] = i;
    }
    block.sync();
    const bool tied = write_placed<false>(entries, order, size, first);
    if (JAXFIX_RARELY(tied)) write_tied(*this, entries, order, size, first);
  }

 private:
  // Out of line and last, as exact scores need all the registers.
  template <class Position>
  __device__ __noinline__ static void write_tied(BucketSort sort, const uint64_t* entries,
                                                 const Position* order, uint32_t size,
                                                 uint32_t first) {
    sort.write_placed<true>(entries, order, size, first);
  }

  __device__ __noinline__ static uint64_t exact_score(const DistinctCall& call, int64_t row,
                                                      uint64_t ordered_top, uint32_t index) {
    return score_of(ExponentialScorer<ScaleFor<T, kLog>>(ordered_top), call.keys.stream(row),
                    call.view<T>(row), index);
  }

  __device__ ScoredClass scored(uint64_t entry) const {
    const uint32_t index = job.format.class_of(entry);
    return {exact_score(job.call, row, ordered_top, index), index};
  }

  // Writes this thread's share of the entries that tie with another, or of those that do not.
  // Returns whether it has any that do.
  template <bool kTied, class Position>
  __device__ __forceinline__ bool write_placed(const uint64_t* entries, const Position* order,
                                               uint32_t size, uint32_t first) const {
    const DistinctCall& call = job.call;
    const uint32_t wanted = call.draws - first;
    bool any_tied = false;
#pragma unroll 1
    for (uint32_t at = threadIdx.x; at < size; at += blockDim.x) {
      const uint64_t own = entries[order[at]];
      const uint32_t bucket = bucket_of(own);
      const uint32_t begin = bucket > 0 ? counts[bucket - 1] : 0, end = counts[bucket];
      if (begin >= wanted) break;
      const uint64_t least = own & ~job.format.class_mask, most = own | job.format.class_mask;
      uint32_t rank = begin, through = begin;
#pragma unroll 1
      for (uint32_t i = begin; i < end; ++i) {
        const uint64_t other = entries[order[i]];
        rank += other < least;
        through += other <= most;
      }
      const bool tied = through - rank > 1;
      any_tied |= tied;
      if (tied != kTied) continue;
      if constexpr (kTied) {
        const ScoredClass exact = scored(own);
#pragma unroll 1
        for (uint32_t i = begin; i < end; ++i) {
          const uint64_t other = entries[order[i]];
          if (other != own && other >= least && other <= most) rank += scored(other) < exact;
        }
      }
      if (rank < wanted) call.out.store(row * call.draws + first + rank, job.format.class_of(own));
    }
    return any_tied;
  }
};

}  // namespace jaxfix::cuda
