// What the routes of multinomial.cu have in common.
#pragma once

#include "cuda/draw/multinomial.cuh"
#include "cuda/rows/records.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / kWarp;

// Out of line, like everything here that most calls skip: these kernels are so short that their
// time goes on fetching instructions.
inline __device__ __noinline__ uint64_t stratified_point(uint64_t draws, uint64_t total,
                                                         uint64_t draw, uint64_t word) {
  return Points(Method::kStratified, draws, total)(draw, word);
}

// Draw `index` of a distribution's sharers x `draws`.
struct Lookup {
  int64_t row;
  int64_t draw;

  __device__ Lookup(const SampleCall& call, int64_t distribution, int64_t index, int64_t draws) {
    row = distribution, draw = index;
    if (JAXFIX_RARELY(call.sharers > 1)) {
      const int64_t sharer = quotient(index, draws);
      row = call.row(distribution, sharer);
      draw = index - sharer * draws;
    }
  }

  __device__ uint64_t word(const SampleJob& job) const {
    return word64(job.call.keys.stream(row), job.purpose, word_index(job.call.method, draw));
  }

  __device__ uint64_t point(const SampleCall& call, uint64_t word, uint64_t total) const {
    if (JAXFIX_RARELY(call.method != Method::kIndependent)) {
      return stratified_point(call.draws, total, draw, word);
    }
    return Points(Method::kIndependent, call.draws, total)(draw, word);
  }
};

// Enough to spread the cost of seeding a row's stream.
inline constexpr int kDrawsPerThread = 4;

// `first` is a multiple of kDrawsPerThread.
__device__ __forceinline__ void draw_words(const Stream& stream, int64_t first,
                                           uint64_t (&words)[kDrawsPerThread]) {
#pragma unroll
  for (int i = 0; i < kDrawsPerThread; ++i) {
    // Masking shows the compiler that neighbours share a block of words.
    words[i] = word64(stream, Purpose::kDraw, (first & -kDrawsPerThread) | i);
  }
}

template <class T, bool kLog>
__device__ __forceinline__ Run<T, kLog> filtered_run(const SampleJob& job, int64_t distribution,
                                                     int64_t first) {
  const SampleCall& call = job.call;
  auto run = Run<T, kLog>::consecutive(call.weights_of<T>(distribution), call.classes, first);
  if (kLog && job.is_filtered()) run.cut_below(job.filter(distribution).floor);
  return run;
}

template <class T>
TilePass tile_pass(const SampleJob& job, int64_t other_blocks = 0) {
  return {job.call.distributions, job.layout.tiles, sizeof(T) == 2 ? 4 : 2, other_blocks};
}

// A long row's records, each with its tile's end.
struct ScannedRow {
  const TileRecord* records;
  RowSummary summary;
};

// Into the start of the block's dynamic shared memory, where `records` may already be. It syncs.
template <class Scale>
__device__ __forceinline__ ScannedRow scan_in_block(const TileRecord* records, int tiles,
                                                    const Settings& settings) {
  Team<> team;
  HeldRecords<Scale, kSelfScannedTiles / kThreads> held(team, records, tiles);
  held.scan(team, settings, false);
  held.write_ends(dynamic_shared<TileRecord>());
  team.sync();
  return {dynamic_shared<TileRecord>(), held.row};
}

// The whole block calls this.
template <class Scale>
__device__ __forceinline__ ScannedRow scanned_row(const SampleJob& job, int64_t distribution,
                                                  const Settings& settings) {
  if (!job.is_self_scanned()) return {job.records(distribution), job.summary(distribution)};
  return scan_in_block<Scale>(job.records(distribution), job.layout.tiles, settings);
}

// Lanes write 16 consecutive sums each; the padding keeps them on different banks.
JAXFIX_INLINE constexpr int padded(int i) { return i + i / kRun; }

}  // namespace jaxfix::cuda
