// The stages of the top-k by score in core/sampling/exponential_scores.h, and what each leaves in
// the workspace.
//
// Scores are random, with a density that is smooth within an octave. So a histogram of cheap
// estimates, by octave, both finds the octave of the last winner, as a pass of radix selection
// does, and forecasts the rank of any exact score. Only the candidates, up to that octave, are
// scored exactly, and a bucket sort by expected rank puts them in order.
#pragma once

#include "cuda/distinct/plan.h"
#include "cuda/platform/context.h"

namespace jaxfix::cuda {

// A candidate in one word: its expected rank, with as much of a fraction as fits, and then its
// class. Entries are in the order of their scores, unless they tie in all but the class.
struct EntryFormat {
  uint32_t last_rank;
  int rank_shift;
  uint64_t class_mask;

  EntryFormat(int64_t classes, uint32_t capacity)
      : last_rank(capacity - 1),
        rank_shift(64 - bit_length(capacity)),
        // A rigged build keeps as little of the fraction as the longest rows do.
        class_mask((uint64_t{1} << (kRigged ? rank_shift - 2 : bit_length(classes))) - 1) {}

  JAXFIX_INLINE uint32_t expected_rank(uint64_t entry) const { return entry >> rank_shift; }
  JAXFIX_INLINE uint32_t class_of(uint64_t entry) const { return entry & class_mask; }
};

struct DistinctJob {
  DistinctLayout layout;
  EntryFormat format;
  DistinctCall call;

  explicit DistinctJob(const DistinctCall& call)
      : layout(call.classes, call.draws), format(call.classes, layout.capacity), call(call) {}

 protected:
  template <class T>
  JAXFIX_INLINE T* at(int64_t row, int64_t offset) const {
    return call.workspace.at<T>(row, offset);
  }
};

// Each row's top, the octave of its last winner, and the forecast of ranks.
struct ForecastRows : DistinctJob {
  JAXFIX_INLINE DistinctHeader& header(int64_t row) const {
    return *at<DistinctHeader>(row, layout.header);
  }
  // Those of a Forecast.
  JAXFIX_INLINE uint32_t* octaves(int64_t row) const { return at<uint32_t>(row, layout.octaves); }
  // By run: the lowest octave in which it may have a class.
  JAXFIX_INLINE uint16_t* run_octaves(int64_t row) const {
    return at<uint16_t>(row, layout.run_octaves);
  }
};

// An entry for each candidate, in no order, and their count in each cell of the first level.
struct CandidateRows : ForecastRows {
  JAXFIX_INLINE uint32_t listed(int64_t row) const {
    return min(header(row).listed, layout.capacity);
  }
  // One of the two lists that the levels swap: see EntryList.
  JAXFIX_INLINE uint64_t* list(int64_t row, bool spare) const {
    return at<uint64_t>(row, spare ? layout.spare : layout.list);
  }
  // By cell: a count, then a start, and once all have moved an end.
  JAXFIX_INLINE uint32_t* cursors(int64_t row, int level) const {
    return at<uint32_t>(row, layout.cursors[level]);
  }
  // By chunk of classes: the logits too low to have a score. Counted only where they may be drawn.
  JAXFIX_INLINE uint32_t* trailing(int64_t row) const { return at<uint32_t>(row, layout.trailing); }
};

// The entries leaf by leaf, and in no order within one.
struct LeafRows : CandidateRows {
  JAXFIX_INLINE const uint64_t* entries(int64_t row) const { return list(row, false); }
  // For a row of more than one leaf.
  JAXFIX_INLINE const uint32_t* leaf_ends(int64_t row) const {
    return cursors(row, max(layout.levels - 1, 0));
  }
  // A word of scratch for each entry.
  JAXFIX_INLINE uint32_t* spare_words(int64_t row) const { return at<uint32_t>(row, layout.spare); }
};

// Each of these takes a single launch, which writes the draws and the faults.
void draw_distinct_by_all_pairs(const Context& context, const Grid& grid, const DistinctCall& call);
void draw_distinct_in_block(const Context& context, const Grid& grid, const DistinctJob& job);

ForecastRows forecast_ranks(const Context& context, const ForecastPlan& plan,
                            const DistinctJob& job);
CandidateRows list_candidates(const Context& context, const ListingPlan& plan,
                              const ForecastRows& rows);
LeafRows partition_candidates(const Context& context, const std::vector<CellsPlan>& levels,
                              const CandidateRows& rows);
// Writes the draws and the faults.
void order_leaves(const Context& context, const LeavesPlan& plan, const LeafRows& rows);

}  // namespace jaxfix::cuda
