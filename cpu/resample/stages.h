// The resampling stages that go through the classes in order, and so need no search. Each `draw_`
// writes the draws and the faults of all the rows that share a distribution.
#pragma once

#include "cpu/resample/plan.h"
#include "cpu/rows/masses.h"

namespace jaxfix::cpu {

// A row's ends, a tile at a time, so that they need not leave the cache.
struct TiledEnds {
  const uint64_t* tile_ends;
  // Gives the ends of a tile's classes, for which it may use the buffer.
  std::function<const uint64_t*(int64_t tile, uint64_t* buffer)> class_ends;
};

void draw_systematic(const Context& context, const ThreadPlan& sharers, const SampleCall& call,
                     int64_t distribution, const TiledEnds& ends);

// The copies that classes get outright, if any, and the intervals that the other draws come from.
struct Allotment {
  const uint32_t* copies;
  int64_t open_draws;
  ClassEnds ends;
};

// Residual resampling's. The ends become those of the residual masses.
Allotment allot_whole_copies(ClassEnds ends, int64_t draws, Scratch<uint32_t>& scratch);

// Makes the open draws in rising order, and merges them with the copies.
void draw_sorted(const Context& context, const ThreadPlan& sharers, const SampleCall& call,
                 int64_t distribution, const Allotment& allotment);

}  // namespace jaxfix::cpu
