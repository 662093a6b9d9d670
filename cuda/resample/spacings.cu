// The residual and multinomial resampling methods, which are chains of long scans.
#include "cuda/collectives/thread_group.cuh"
#include "cuda/resample/stages.h"

namespace jaxfix::cuda {

namespace {

using Items = uint64_t[kScanItems];

// A Scan is made for one row of its Job. It has a `length`, `load(i, whether i is in the chunk)`,
// `store(first, the chunk's end, the sums through each item from first, the sum of all)`, and room
// for `chunk_sums`. One block takes each chunk.
template <class Scan, bool kStore>
__global__ void __launch_bounds__(kPassThreads, kScanBlocks)
    scan_chunk(const __grid_constant__ typename Scan::Job job, int chunks) {
  Block block;
  const int chunk = blockIdx.x % chunks;
  const Scan scan(job, blockIdx.x / chunks);
  const uint32_t length = scan.length, step = round_up((length + chunks - 1) / chunks, kScanItems);
  const uint32_t begin = chunk * step, end = min(begin + step, length);
  uint64_t start = 0, all = 0;
  if constexpr (kStore) {
    for (int i = threadIdx.x; i < chunks; i += blockDim.x) {
      all += scan.chunk_sums[i];
      start += i < chunk ? scan.chunk_sums[i] : 0;
    }
    start = block.sum(start);
    all = block.sum(all);
  }
#pragma unroll 1
  for (uint32_t turn = begin; turn < end; turn += blockDim.x * kScanItems) {
    // In this form, the compiler sees that neighbours share a block of random words.
    const uint32_t first = (turn / kScanItems + threadIdx.x) * kScanItems;
    Items sums;
    uint64_t own = 0;
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) sums[i] = own += scan.load(first | i, first + i < end);
    if constexpr (kStore) {
      const auto [before, total] = block.scan(own);
#pragma unroll
      for (uint64_t& sum : sums) sum += start + before;
      if (first < end) scan.store(first, end, sums, all);
      start += total;
    } else {
      all += own;
    }
  }
  if constexpr (!kStore) {
    all = block.sum(all);
    if (threadIdx.x == 0) scan.chunk_sums[chunk] = all;
  }
}

template <class Scan>
void scan_rows(const Context& context, const ChunkedScan& plan, const typename Scan::Job& job) {
  launch(context, scan_chunk<Scan, false>, plan.grid, job, plan.chunks);
  launch(context, scan_chunk<Scan, true>, plan.grid, job, plan.chunks);
}

__device__ int64_t open_draws_of(const Residue& residue, int64_t draws, int64_t distribution) {
  if (residue.open.summaries.of(distribution)->fault != Fault::kNone) return 0;
  return draws - (residue.copies ? residue.copies.of(distribution)[residue.open.classes - 1] : 0);
}

struct ShareJob {
  Residue residue;  // Its ends are masses until the second scan stores them.
  int64_t draws;
  PerRow<uint64_t> chunk_sums;
};

// Scans the classes' whole copies or, once that is done, their residual masses.
template <bool kResidual>
struct ShareScan {
  using Job = ShareJob;

  RowSummary row;
  Shares shares;
  int64_t length;
  int64_t open_draws;
  uint64_t *masses, *chunk_sums;
  uint32_t* copies;

  __device__ ShareScan(const Job& job, int64_t distribution)
      : row(*job.residue.open.summaries.of(distribution)),
        shares(job.draws, row.total),
        length(row.fault == Fault::kNone ? job.residue.open.classes : 0),
        open_draws(kResidual ? open_draws_of(job.residue, job.draws, distribution) : 0),
        masses(job.residue.open.ends.of(distribution)),
        chunk_sums(job.chunk_sums.of(distribution)),
        copies(job.residue.copies.of(distribution)) {}

  __device__ uint64_t load(uint32_t i, bool is_inside) const {
    if (!is_inside) return 0;
    const Share share = shares.allotted(masses[i]);
    return kResidual ? share.residual_mass(open_draws, row.total) : share.copies;
  }

  __device__ void store(uint32_t first, uint32_t end, const Items& sums, uint64_t) const {
#pragma unroll
    for (int i = 0; i < kScanItems && first + i < end; ++i) {
      if constexpr (kResidual) {
        masses[first + i] = sums[i];
      } else {
        copies[first + i] = static_cast<uint32_t>(sums[i]);
      }
    }
  }
};

struct SpacingJob : Residue {
  SampleCall call;
};

// One of the distributions x sharers result rows.
struct SpacedRow {
  int64_t distribution;
  int64_t row;
  int64_t open_draws;
  uint64_t* chunk_sums;
  uint32_t* open;  // The classes of the open draws, where they must be merged with copies.

  __device__ SpacedRow(const SpacingJob& job, int64_t index)
      : distribution(index / job.call.sharers),
        row(job.call.row(distribution, index % job.call.sharers)),
        open_draws(open_draws_of(job, job.call.draws, distribution)) {
    const SpacingLayout layout(job.call.draws, job.call.method);
    chunk_sums = job.call.row_workspace.at<uint64_t>(row, layout.chunk_sums);
    open = job.call.row_workspace.at<uint32_t>(row, layout.open_draws);
  }
};

struct SpacingScan : SpacedRow {
  using Job = SpacingJob;

  const SpacingJob& job;
  Stream stream;
  int64_t length;

  __device__ SpacingScan(const SpacingJob& job, int64_t index)
      : SpacedRow(job, index),
        job(job),
        stream(job.call.keys.stream(row)),
        length(open_draws + 1) {}

  __device__ uint64_t load(uint32_t i, bool is_inside) const {
    return spacing(word64(stream, Purpose::kSpacing, i), job.call.draws) * is_inside;
  }

  // The searches go in step, so that their cache misses overlap.
  __device__ void store(uint32_t first, uint32_t end, const Items& sums, uint64_t all) const {
    if (first >= open_draws) return;
    const uint64_t* ends = job.open.ends.of(distribution);
    Items points;
    uint32_t drawn[kScanItems] = {}, count = job.open.classes;
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) points[i] = spaced_point(sums[i], all, ends[count - 1]);
#pragma unroll 1
    for (uint32_t half; (half = count / 2) > 0; count -= half) {
#pragma unroll
      for (int i = 0; i < kScanItems; ++i)
        drawn[i] += ends[drawn[i] + half - 1] <= points[i] ? half : 0;
    }
#pragma unroll
    for (int i = 0; i < kScanItems && first + i < min<int64_t>(end, open_draws); ++i) {
      if (job.call.method == Method::kResidual) {
        open[first + i] = drawn[i];
      } else {
        job.call.out.store(row * job.call.draws + first + i, drawn[i]);
      }
    }
  }
};

// Marks bad rows, and merges the open draws with the whole copies.
__global__ void finish_rows(const __grid_constant__ SpacingJob job, int64_t threads) {
  const SampleCall& call = job.call;
  for_each_item(call.distributions * call.sharers, threads, [&](int64_t index, int64_t at) {
    const SpacedRow row(job, index);
    const Fault fault = job.open.summaries.of(row.distribution)->fault;
    const auto store = [&](int64_t drawn) { call.out.store(row.row * call.draws + at, drawn); };
    if (at == 0) call.faults[row.row] = fault;
    if (JAXFIX_RARELY(fault != Fault::kNone)) {
#pragma unroll 1
      for (int64_t i = at; i < call.draws; i += threads)
        call.out.store(row.row * call.draws + i, -1);
      return;
    }
    if (!job.copies) return;
    const uint32_t* copies = job.copies.of(row.distribution);
    // Open draw k lands after the copies of its class and of those before.
    const auto place_of = [&](uint32_t k) { return k + copies[row.open[k]]; };
    const uint32_t k =
        partition_point<uint32_t>(0, row.open_draws, [&](uint32_t i) { return place_of(i) < at; });
    if (k < row.open_draws && place_of(k) == at) return store(row.open[k]);
    store(partition_point<uint32_t>(0, call.classes - 1,
                                    [&](uint32_t i) { return copies[i] <= at - k; }));
  });
}

}  // namespace

Residue take_whole_copies(const Context& context, const ChunkedScan& plan,
                          const ClassMasses& masses, int64_t draws, PerRow<uint32_t> copies,
                          PerRow<uint64_t> chunk_sums) {
  const Residue residue{{masses.masses, masses.summaries, masses.classes}, copies};
  scan_rows<ShareScan<false>>(context, plan, {residue, draws, chunk_sums});
  scan_rows<ShareScan<true>>(context, plan, {residue, draws, chunk_sums});
  return residue;
}

void draw_sorted(const Context& context, const SpacingPlan& plan, const SampleCall& call,
                 const Residue& residue) {
  const SpacingJob job{residue, call};
  scan_rows<SpacingScan>(context, plan.draw, job);
  launch(context, finish_rows, plan.merge, job, plan.merging_threads);
}

}  // namespace jaxfix::cuda
