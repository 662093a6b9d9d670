// A race among more classes than one block holds: a kernel for each step.
#pragma once

#include "cuda/race_partition.cuh"
#include "cuda/race_ranking.cuh"

namespace jaxfix {

inline constexpr int kRaceThreads = 256;

// Calls body(i, run i) for this thread's share of a row, which `slices` blocks split.
template <class T, bool kLog, class Body>
__device__ __forceinline__ void for_each_run(const RaceCall& call, int slices, Body body) {
  const T* values = call.weights_of<T>(blockIdx.x / slices);
  const uint32_t runs = ceil_div(call.classes, kRun), step = slices * kRaceThreads;
  for (uint32_t i = blockIdx.x % slices * kRaceThreads + threadIdx.x; i < runs; i += step) {
    body(i, Run<T, kLog>::consecutive(values, call.classes, i * kRun));
  }
}

__device__ inline void raise_top(Team<>& team, RaceHeader& header, uint64_t top_rank) {
  top_rank = team.maximum(top_rank);
  if (threadIdx.x > 0) return;
  atomicMax(reinterpret_cast<unsigned long long*>(&header.top_rank), top_rank);
}

// Logits need their top before they can be estimated; weights do not.
template <class T>
__global__ void __launch_bounds__(kRaceThreads)
    find_top_logit(const __grid_constant__ RaceJob job, int slices) {
  Bits<Wide<T>> top = 0;
  for_each_run<T, true>(job.call, slices,
                        [&](uint32_t, const Run<T, true>& run) { top = max(top, run.top_rank()); });
  Team<> team;
  raise_top(team, job.header(blockIdx.x / slices), top);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kRaceThreads)
    count_octaves(const __grid_constant__ RaceJob job, int slices) {
  using Scale = ScaleFor<T, kLog>;
  using Range = Octaves<T, kLog>;
  __shared__ uint32_t histogram[Range::kCount + 1];
  const int64_t row = blockIdx.x / slices;
  const uint64_t known_top = kLog ? job.header(row).top_rank : 0;
  if (kLog && fault_of<Scale>(known_top) != Fault::kNone) return;
  const Race<Scale> race(known_top);
  const Stream stream = job.call.keys.stream(row);
  for (int i = threadIdx.x; i <= Range::kCount; i += kRaceThreads) histogram[i] = 0;
  __syncthreads();

  Bits<Wide<T>> top = 0;
  for_each_run<T, kLog>(job.call, slices, [&](uint32_t i, const Run<T, kLog>& run) {
    if constexpr (!kLog) {
      top = max(top, run.top_rank());
      if (top > Scale::rank(kLargest<Wide<T>>)) return;
    }
    const Estimates<T, kLog> estimates(race, stream, run, i * kRun);
    estimates.add_to(histogram);
    job.at<uint16_t>(row, job.layout.run_octaves)[i] = estimates.earliest();
  });
  Team<> team;
  kLog ? team.sync() : raise_top(team, job.header(row), top);
  for (int i = threadIdx.x; i < Range::kCount; i += kRaceThreads) {
    if (histogram[i] > 0) atomicAdd(job.at<uint32_t>(row, job.layout.octaves) + i, histogram[i]);
  }
}

template <class Range>
__global__ void __launch_bounds__(kRaceThreads) choose_octave(const __grid_constant__ RaceJob job) {
  Team<> team;
  const Forecast<Range> forecast{job.at<uint32_t>(blockIdx.x, job.layout.octaves)};
  const int last = forecast.find_last_octave(team, job.call.draws);
  if (threadIdx.x == 0) job.header(blockIdx.x).last_octave = last;
}

// A thread scores the four classes that share their blocks of random words.
inline constexpr int kQuad = 4;
inline constexpr int kRunsAtOnce = kRaceThreads * kQuad / kRun;
inline constexpr int kMostRunsInBatch = 2048;

// Appends each thread's `kept` entries to a row's list, and counts them by cell. It syncs.
__device__ __forceinline__ void append_entries(Team<>& team, const RaceJob& job, int64_t row,
                                               const uint64_t (&entries)[kQuad],
                                               const bool (&kept)[kQuad], uint32_t* cell_counts) {
  __shared__ uint32_t block_start;
  uint32_t places[kQuad], in_warp = 0;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const uint32_t lanes = __ballot_sync(kAllLanes, kept[i]);
    places[i] = in_warp + __popc(lanes & ((1u << lane_id()) - 1));
    in_warp += __popc(lanes);
  }
  const auto sums = team.scan_warps(in_warp);
  if (threadIdx.x == 0) block_start = atomicAdd(&job.header(row).listed, sums.total);
  team.sync();
  const EntryList list(job, row, 0);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const uint32_t at = block_start + sums.before + places[i];
    if (!kept[i] || at >= job.layout.capacity) continue;
    list[at] = entries[i];
    if (job.layout.levels > 0) atomicAdd(cell_counts + Cells(job, row, 0).of(entries[i]), 1);
  }
}

// Counts the trailing logits of some runs, by stretch.
template <class T>
__device__ __noinline__ void count_trailing(const RaceJob& job, int64_t row, uint32_t first_run,
                                            uint32_t runs) {
  const Race<ScaleFor<T, true>> race(job.header(row).top_rank);
  const T* logits = job.call.weights_of<T>(row);
  uint32_t* counts = job.at<uint32_t>(row, job.layout.trailing);
  for (uint32_t i = threadIdx.x; i < runs; i += blockDim.x) {
    const uint32_t first = (first_run + i) * kRun;
    const auto run = Run<T, true>::consecutive(logits, job.call.classes, first);
    uint32_t count = 0;
#pragma unroll
    for (const Wide<T> x : run.value) count += race.trails(x);
    if (count > 0) atomicAdd(counts + first / job.layout.stretch, count);
  }
}

// A block for each `batch` runs. It first picks those with a candidate, so that its warps are full.
template <class T, bool kLog>
__global__ void __launch_bounds__(kRaceThreads, 4)
    list_candidates(const __grid_constant__ RaceJob job, uint32_t batches, uint32_t batch) {
  using Scale = ScaleFor<T, kLog>;
  __shared__ uint16_t picked[kMostRunsInBatch];
  __shared__ uint32_t picked_count, cell_counts[1 << kRaceDigitBits];
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x / batches;
  const uint64_t top_rank = job.header(row).top_rank;
  const int last = job.header(row).last_octave;
  if (fault_of<Scale>(top_rank) != Fault::kNone) return;
  const uint32_t first_run = blockIdx.x % batches * batch;
  const uint32_t runs = min<uint32_t>(batch, ceil_div(call.classes, kRun) - first_run);
  const uint16_t* run_octaves = job.at<uint16_t>(row, job.layout.run_octaves) + first_run;
  const Forecast<Octaves<T, kLog>> forecast{job.at<uint32_t>(row, job.layout.octaves)};
  if (kLog && JAXFIX_RARELY(forecast.total() < call.draws))
    count_trailing<T>(job, row, first_run, runs);
  if (threadIdx.x == 0) picked_count = 0;
  for (int i = threadIdx.x; i < 1 << kRaceDigitBits; i += kRaceThreads) cell_counts[i] = 0;
  __syncthreads();
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < runs; i += kRaceThreads) {
    if (__ldg(run_octaves + i) <= last) picked[atomicAdd(&picked_count, 1)] = i;
  }
  __syncthreads();
  if (picked_count == 0) return;

  const Race<Scale> race(top_rank);
  const Stream stream = call.keys.stream(row);
  const T* values = call.weights_of<T>(row);
  Team<> team;
  for (uint32_t done = 0; done < picked_count; done += kRunsAtOnce) {
    const uint32_t offset = threadIdx.x * kQuad, pick = done + offset / kRun;
    uint64_t entries[kQuad];
    bool kept[kQuad] = {};
    if (pick < picked_count) {
      const uint32_t first = (first_run + picked[pick]) * kRun + offset % kRun;
      Wide<T> x[kQuad];
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        x[i] = first + i < call.classes ? widen(values[first + i]) : Scale::kAbsent;
      }
      const Words<uint32_t> lows = stream.block(Purpose::kRaceLow, first / kQuad, 0);
      const Words<uint32_t> highs = stream.block(Purpose::kRaceHigh, first / kQuad, 0);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        const bool racing = race.runs(x[i]);
        const uint64_t score = race.score(lows.word[i], highs.word[i], racing ? x[i] : race.top());
        kept[i] = racing && forecast.octave_of(score) <= last;
        entries[i] = forecast.entry(job.format, score, first + i);
      }
    }
    append_entries(team, job, row, entries, kept, cell_counts);
  }
  if (job.layout.levels == 0) return;
  team.sync();
  for (int i = threadIdx.x; i < 1 << kRaceDigitBits; i += kRaceThreads) {
    if (cell_counts[i] > 0) atomicAdd(Cells(job, row, 0).cursors + i, cell_counts[i]);
  }
}

// With too few winners, the leaves' blocks share what follows: any trailing logits, then -1.
template <class T, bool kLog>
__device__ __noinline__ void fill_row(const RaceJob& job, int64_t row, uint32_t leaf) {
  const RaceCall& call = job.call;
  const uint64_t top_rank = job.header(row).top_rank;
  const uint32_t leaves = job.layout.leaves();
  int64_t drawn = job.listed(row);
  if constexpr (kLog) {
    Team<> team;
    const int64_t length = job.layout.stretch, stretches = ceil_div(call.classes, length);
    const uint32_t* counts = job.at<uint32_t>(row, job.layout.trailing);
    const auto before = [&](int stretch) {
      uint32_t sum = 0;
      for (int i = threadIdx.x; i < stretch; i += blockDim.x) sum += counts[i];
      return static_cast<int64_t>(team.sum(sum));
    };
    for (int i = leaf; i < stretches; i += leaves) {
      if (counts[i] == 0) continue;
      const int64_t end = min((i + 1) * length, call.classes);
      if (write_trailing<T>(team, call, row, top_rank, i * length, end, drawn + before(i)) >=
          call.draws)
        break;
    }
    drawn += before(stretches);
  }
  close_row(call, row, fault_of<ScaleFor<T, kLog>>(top_rank), drawn, leaf, leaves);
}

// A block's shared memory, for a leaf of `ranks` expected ranks and up to `room` entries.
struct LeafLayout : Layout {
  uint32_t buckets, room;
  int64_t counts, entries, order;

  LeafLayout(uint32_t ranks, uint32_t room) : buckets(buckets_for(ranks)), room(room) {
    counts = reserve<uint32_t>(buckets);
    entries = reserve<uint64_t>(room);
    order = reserve<uint16_t>(room);
  }
};

template <class T, bool kLog>
__global__ void __launch_bounds__(kEntryThreads, kResidentThreads / kEntryThreads)
    rank_leaves(const __grid_constant__ RaceJob job, const LeafLayout layout) {
  const int levels = job.layout.levels;
  const int64_t row = blockIdx.x / job.layout.leaves();
  const uint32_t leaf = blockIdx.x % job.layout.leaves();
  const uint32_t* ends = Cells(job, row, max(levels - 1, 0)).cursors;
  const uint32_t begin = leaf > 0 ? ends[leaf - 1] : 0;
  const uint32_t size = levels > 0 ? ends[leaf] - begin : job.listed(row);
  const uint64_t top_rank = job.header(row).top_rank;
  if (JAXFIX_RARELY(job.listed(row) < job.call.draws)) {
    fill_row<T, kLog>(job, row, leaf);
  } else if (leaf == 0 && threadIdx.x == 0) {
    job.call.faults[row] = Fault::kNone;
  }
  if (size > 0 && begin < job.call.draws) {
    Team<> team;
    const Workspace shared{dynamic_shared<uint8_t>(), 0};
    const Ranking<T, kLog> ranking{job,
                                   row,
                                   top_rank,
                                   leaf << kRaceLeafBits,
                                   layout.buckets,
                                   shared.at<uint32_t>(0, layout.counts)};
    for (uint32_t i = threadIdx.x; i < layout.buckets; i += blockDim.x) ranking.counts[i] = 0;
    team.sync();
    const uint64_t* entries = job.at<uint64_t>(row, job.layout.list) + begin;
    if (JAXFIX_RARELY(size > layout.room)) {
      for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) ranking.count(entries[i]);
      ranking.write_winners(team, entries, job.at<uint32_t>(row, job.layout.spare) + begin, size,
                            begin);
    } else {
      uint64_t* copy = shared.at<uint64_t>(0, layout.entries);
#pragma unroll 4
      for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) {
        ranking.count(copy[i] = __ldg(entries + i));
      }
      ranking.write_winners(team, copy, shared.at<uint16_t>(0, layout.order), size, begin);
    }
  }
}

template <class T, bool kLog>
void race_long_rows(const Context& context, const RaceJob& job) {
  const RaceCall& call = job.call;
  const int64_t runs = ceil_div(call.classes, kRun), blocks = 8 * multiprocessors();
  const int slices = std::clamp<int64_t>(blocks / call.rows, 1, ceil_div(runs, kRaceThreads));
  const Grid sliced{call.rows * slices, kRaceThreads};
  clear(context, call.workspace, call.rows, job.layout.cleared);
  if constexpr (kLog) launch(context, find_top_logit<T>, sliced, job, slices);
  launch(context, count_octaves<T, kLog>, sliced, job, slices);
  launch(context, choose_octave<Octaves<T, kLog>>, {call.rows, kRaceThreads}, job);

  const uint32_t batch = std::min<int64_t>(
      round_up(ceil_div(call.rows * runs, blocks), kRunsAtOnce), kMostRunsInBatch);
  const uint32_t batches = ceil_div(runs, batch);
  launch(context, list_candidates<T, kLog>, {call.rows * batches, kRaceThreads}, job, batches,
         batch);
  partition_candidates(context, job);

  // The forecast is linear within an octave, so a leaf can get several times its share.
  const uint32_t capacity = job.layout.capacity, share = 1 << kRaceLeafBits;
  LeafLayout leaf =
      job.layout.levels > 0 ? LeafLayout(share, 2 * share) : LeafLayout(capacity, capacity);
  if (leaf.bytes > most_shared_bytes()) leaf = LeafLayout(capacity, 2 * share);
  const int threads = std::min<int64_t>(round_up(leaf.buckets, kWarp), kEntryThreads);
  launch(context, rank_leaves<T, kLog>, {call.rows * job.layout.leaves(), threads, leaf.bytes}, job,
         leaf);
}

}  // namespace jaxfix
