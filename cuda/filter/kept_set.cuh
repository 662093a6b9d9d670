// Finds a long row's kept set, and weighs it. Neither takes a key.
#pragma once

#include "cuda/filter/boundary.cuh"
#include "cuda/filter/ties.cuh"

namespace jaxfix::cuda {

template <class Real>
struct KeptSet {
  Cutoff<Real> cutoff;
  uint32_t ties_in_last_tile;  // Those that are kept, where the cutoff has a last tie.
  bool listed;  // Whether every block's list has all the kept classes that have any mass.
};

// If not, the row keeps all its classes, or its first maximum, and the survey has its masses.
JAXFIX_INLINE bool has_filters(const Settings& settings, int64_t classes) {
  return !settings.greedy() &&
         (settings.has_top_k(classes) || settings.has_top_p() || settings.min_p > 0);
}

template <class Real>
__device__ __forceinline__ Boundary<Real> with_min_p(const Boundary<Real>& boundary,
                                                     const Settings& settings, Real top) {
  const Real least = settings.min_p_floor(top);
  return least > boundary.floor ? Boundary<Real>{least} : boundary;
}

// For a row with no fault. The whole cluster calls this, and may come out of it as one block.
template <class T>
__device__ __forceinline__ KeptSet<Wide<T>> find_kept_set(Block& block, LongRow<T>& row,
                                                          const Settings& settings, Wide<T> top) {
  Candidates<Wide<T>> found;
  Boundary<Wide<T>> boundary{top, 1};
  if (!settings.greedy()) {
    found = list_candidates(block, row, settings, top);
    boundary = with_min_p(select_boundary(block, row, settings, top, found), settings, top);
  }
  LastTie last;
  if (boundary.ties != kEveryTie)
    last = find_last_tie(block, row, boundary, found.listed && boundary.floor >= found.low);
  return {{boundary.floor, last.index}, last.in_its_tile, found.listed};
}

// Whether a tile keeps any class from `low` up, for `low` no lower than the floor.
template <class T>
__device__ auto keeps_any(const LongRow<T>& row, const Cutoff<Wide<T>>& cutoff, Wide<T> low) {
  return [&row, cutoff, low](uint32_t tile) {
    const Wide<T> top = LogitScale<Wide<T>>::value(row.records[tile].ordered_top);
    return top >= low && cutoff.keeps(top, tile * kTile);
  };
}

template <class T>
__device__ __forceinline__ auto scale_of(const LongRow<T>& row, uint32_t tile, float temperature) {
  using Scale = LogitScale<Wide<T>>;
  return Scale(Scale::value(row.records[tile].ordered_top), temperature);
}

template <class T>
__device__ __forceinline__ void weigh_list(const LongRow<T>& row, const KeptSet<Wide<T>>& kept,
                                           float temperature, TileRecord* out) {
  const Wide<T> floor = kept.cutoff.floor;
  const auto mass_of = [&](Wide<T> x, uint32_t tile) {
    return to_mass(scale_of(row, tile, temperature).relative(x));
  };
  // The list tells tiles and not classes, so the last tie's tile starts with its kept ties.
  const uint32_t last_tile = kept.cutoff.last == kEveryTie ? UINT32_MAX : kept.cutoff.last / kTile;
  row.for_each_record([&](uint32_t tile) {
    out[tile].mass = 0;
    if (JAXFIX_RARELY(tile == last_tile))
      out[tile].mass = kept.ties_in_last_tile * mass_of(floor, tile);
  });
  __syncthreads();
  row.for_each_listed([&](Wide<T> x, uint32_t tile) {
    if (x > floor || (x == floor && tile < last_tile)) add_to(out[tile].mass, mass_of(x, tile));
  });
  __syncthreads();
}

// No class below `low` has any mass.
template <class T>
__device__ __forceinline__ void weigh_tiles(LongRow<T>& row, const Cutoff<Wide<T>>& cutoff,
                                            Wide<T> low, float temperature, TileRecord* out) {
  const auto has_mass = keeps_any(row, cutoff, low);
  row.group().sync();  // Every block is done with the survey's masses.
  if (row.group().block() == 0) {
    row.for_each_record([&](int tile) {
      if (!has_mass(tile)) out[tile].mass = 0;
    });
  }
  row.for_each_tile(has_mass, [&](int tile, Run<T, true> run) {
    run.cut(cutoff, [&](int i) { return row.class_at(tile, i); });
    const uint64_t mass = warp_sum<kMassBits + 5>(run.mass(scale_of(row, tile, temperature)));
    if (lane_id() == 0) out[tile].mass = mass;
  });
  row.group().sync();
}

// Sets the mass of each of `out` to that of its tile's kept classes. `out` is the records of the
// cluster's first block, which alone may read them afterwards. The whole cluster calls this.
template <class T>
__device__ __forceinline__ void weigh_kept_set(LongRow<T>& row, const KeptSet<Wide<T>> kept,
                                               const Settings& settings, Wide<T> top,
                                               TileRecord* out) {
  const float temperature = settings.temperature;
  const Wide<T> low = max(kept.cutoff.floor, settings.deepest_with_mass(top));
  if (!kept.listed) {
    weigh_tiles(row, kept.cutoff, low, temperature, out);
  } else if (row.group().block() == 0) {
    weigh_list(row, kept, temperature, out);
  }
}

}  // namespace jaxfix::cuda
