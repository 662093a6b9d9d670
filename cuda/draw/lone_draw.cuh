// One draw from each long row. Decoding waits for this, and its time is that of one warp's path
// through the code. So a whole block shares the work, and the random words are made beforehand.
#pragma once

#include "cuda/draw/multinomial.cuh"
#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

__device__ inline uint64_t& lone_word(const SampleJob& job, int64_t row, Purpose purpose,
                                      int draw) {
  return purpose == Purpose::kTrial ? job.filter(row).trial_words[draw]
                                    : *job.at<uint64_t>(row, job.layout.word);
}

// A thread for each row.
inline __device__ __noinline__ void write_lone_words(const SampleJob& job, int64_t row) {
  const Stream stream = job.call.keys.stream(row);
  lone_word(job, row, Purpose::kDraw, 0) = word64(stream, Purpose::kDraw, 0);
  if (!may_have_trials(job.call.filters)) return;
#pragma unroll
  for (int i = 0; i < kTrials; ++i) {
    lone_word(job, row, Purpose::kTrial, i) = word64(stream, Purpose::kTrial, i);
  }
}

// The block has a thread for each kHeld records, and at least one for each two classes of a tile.
// Threads may return before others, so nothing may sync afterwards.
template <class T, bool kLog, int kHeld>
__device__ __forceinline__ void draw_alone(const SampleJob& job, int64_t row, int draw,
                                           uint64_t word,
                                           HeldRecords<ScaleFor<T, kLog>, kHeld>& held,
                                           const Settings& settings, Wide<T> floor) {
  using Scale = ScaleFor<T, kLog>;
  const SampleCall& call = job.call;
  Team<> team;
  const T* values = call.weights_of<T>(row);
  held.scan(team, settings, false);
  if (kLog && job.purpose == Purpose::kTrial && draw == 0 && threadIdx.x == 0)
    job.begin_weighing(row, held.row);

  struct Found {
    int64_t first;
    uint64_t offset;
    uint64_t top_rank;
    double factor;
  };
  __shared__ Found found;
  const bool valid = held.row.fault == Fault::kNone;
  const uint64_t point = multiply_high(settings.word(word), held.row.total);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const TileRecord& own = held.tiles[i];
    const uint64_t offset = point - (held.ends[i] - own.mass);
    const double factor = RowScale<Scale>(held.row, settings.temperature).factor(own.top_rank);
    if (valid && offset < own.mass)
      found = {(held.first + i * kWarp) * kTile, offset, own.top_rank, factor};
  }
  team.sync();

  int64_t drawn = -1;
  if (valid) {
    const Found tile = found;
    const int64_t first = tile.first + 2 * threadIdx.x, end = min(call.classes, tile.first + kTile);
    const Wide<T> pair[2] = {first < end ? widen(values[first]) : Scale::kAbsent,
                             first + 1 < end ? widen(values[first + 1]) : Scale::kAbsent};
    const Scale scale(Scale::value(tile.top_rank), settings.temperature);
    const auto mass = [&](Wide<T> x) {
      return to_mass(scale.relative(above_floor<Scale>(x, floor)));
    };
    const uint64_t masses[2] = {mass(pair[0]), mass(pair[1])};
    const uint64_t both = masses[0] + masses[1], start = team.scan(both).before;
    const auto passed = [&](uint64_t sum) { return ends_by(sum, tile.factor, tile.offset); };
    if (!passed(start) || passed(start + both)) return;
    drawn = first + passed(start + masses[0]);
  } else if (threadIdx.x > 0) {
    return;
  }
  store_unless_tried<T>(job, row, row, draw, drawn, held.row, settings);
}

}  // namespace jaxfix::cuda
