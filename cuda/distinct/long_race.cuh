// A race among more classes than one block holds: a kernel for each step.
#pragma once

#include "cuda/distinct/race_candidates.cuh"
#include "cuda/distinct/race_ranking.cuh"

namespace jaxfix::cuda {

// Where `slices` blocks split each row.
template <class T, bool kLog>
__device__ __forceinline__ RunShare<T, kLog> sliced_share(const RaceCall& call, uint32_t slices) {
  return {call, blockIdx.x / slices, blockIdx.x % slices * kRaceThreads + threadIdx.x,
          slices * kRaceThreads};
}

__device__ inline void raise_top(Team<>& team, RaceHeader& header, uint64_t top_rank) {
  top_rank = team.maximum(top_rank);
  if (threadIdx.x > 0) return;
  atomicMax(reinterpret_cast<unsigned long long*>(&header.top_rank), top_rank);
}

template <class T>
__global__ void __launch_bounds__(kRaceThreads)
    find_top_logit(const __grid_constant__ RaceJob job, int slices) {
  const auto top = sliced_share<T, true>(job.call, slices).top_rank();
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

  uint16_t* run_octaves = job.at<uint16_t>(row, job.layout.run_octaves);
  const auto top =
      sliced_share<T, kLog>(job.call, slices).count(race, stream, histogram, run_octaves);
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
  const int slices =
      std::clamp<int64_t>(blocks / call.distributions, 1, ceil_div(runs, kRaceThreads));
  const Grid sliced{call.distributions * slices, kRaceThreads};
  clear(context, call.workspace, call.distributions, job.layout.cleared);
  if constexpr (kLog) launch(context, find_top_logit<T>, sliced, job, slices);
  launch(context, count_octaves<T, kLog>, sliced, job, slices);
  launch(context, choose_octave<Octaves<T, kLog>>, {call.distributions, kRaceThreads}, job);
  write_candidates<T, kLog>(context, job);
  partition_candidates(context, job);

  // The forecast is linear within an octave, so a leaf can get several times its share.
  const uint32_t capacity = job.layout.capacity, share = 1 << kRaceLeafBits;
  LeafLayout leaf =
      job.layout.levels > 0 ? LeafLayout(share, 2 * share) : LeafLayout(capacity, capacity);
  if (leaf.bytes > most_shared_bytes()) leaf = LeafLayout(capacity, 2 * share);
  const int threads = std::min<int64_t>(round_up(leaf.buckets, kWarp), kEntryThreads);
  launch(context, rank_leaves<T, kLog>,
         {call.distributions * job.layout.leaves(), threads, leaf.bytes}, job, leaf);
}

}  // namespace jaxfix::cuda
