// Where a long row's entries are, at each level of partitioning.
#pragma once

#include "cuda/distinct/stages.h"

namespace jaxfix::cuda {

// A row's list of entries, in up to two pieces.
class EntryList {
 public:
  // What a level reads. Levels swap two lists, and the leaves end up in the one that leaves the
  // result free.
  __device__ EntryList(const CandidateRows& job, int64_t row, int level) {
    const DistinctCall& call = job.call;
    const bool spare = (job.layout.levels - level) % 2;
    const int64_t result_bytes = call.draws * (call.out.wide ? sizeof(int64_t) : sizeof(int32_t));
    const uintptr_t result = reinterpret_cast<uintptr_t>(call.out.data) + row * result_bytes;
    head_ = reinterpret_cast<uint64_t*>((result + 7) & ~uintptr_t{7});
    tail_ = job.list(row, spare);
    split_ = spare ? job.layout.borrowed : 0;
  }

  __device__ uint64_t& operator[](uint32_t i) const {
    return *(i < split_ ? head_ + i : tail_ + (i - split_));
  }

 private:
  uint64_t* head_;
  uint64_t* tail_;
  uint32_t split_;
};

// One level of one row.
struct Cells {
  uint32_t* cursors;
  int shift;

  __device__ Cells(const CandidateRows& job, int64_t row, int level)
      : cursors(job.cursors(row, level)),
        shift(job.format.rank_shift + job.layout.cell_bits(level)) {}

  __device__ uint32_t of(uint64_t entry) const { return entry >> shift; }
};

}  // namespace jaxfix::cuda
