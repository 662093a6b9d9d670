// What draws without replacement keep in shared memory. Their workspace is a DistinctLayout.
#pragma once

#include "core/ops/multinomial_distinct.h"
#include "cuda/distinct/tuning.h"

namespace jaxfix::cuda {

// The exponents that scores can have.
struct OctaveRange {
  int first;
  int count;
};

constexpr OctaveRange octave_range(bool float64, bool log) {
  if (log) return {1024, 1600};
  return float64 ? OctaveRange{0, kMaxScoreOctaves} : OctaveRange{896, 384};
}

JAXFIX_INLINE uint32_t buckets_for(uint32_t ranks) { return (ranks - 1) / kRanksInBucket + 1; }

// For a whole row, whose classes are listed in 16 bits.
struct BlockRouteLayout : Layout {
  int64_t listed, octaves, counts, cleared, entries, order;

  BlockRouteLayout(uint32_t classes, uint32_t capacity, int octave_count) {
    listed = reserve<uint32_t>(1);
    octaves = reserve<uint32_t>(octave_count + 1);
    counts = reserve<uint32_t>(buckets_for(capacity));
    cleared = bytes;
    // Until the candidates are listed, it holds a float for each class: its estimate.
    entries = reserve<uint64_t>(max<int64_t>(capacity, round_up(classes, kRun) / 2));
    order = reserve<uint16_t>(capacity);
  }
};

// For a leaf of `ranks` expected ranks and up to `room` entries.
struct LeafLayout : Layout {
  uint32_t buckets, room;
  int64_t counts, entries, order;

  LeafLayout(uint32_t ranks, uint32_t room) : buckets(buckets_for(ranks)), room(room) {
    counts = reserve<uint32_t>(buckets);
    entries = reserve<uint64_t>(room);
    order = reserve<uint16_t>(room);
  }
};

}  // namespace jaxfix::cuda
