#include "cuda/speculation/models.cuh"
#include "cuda/speculation/stages.h"

namespace jaxfix::cuda {

namespace {

struct Classes {
  uint32_t first;
  uint32_t end;
};

__device__ Classes chunk_of(int64_t classes, uint32_t chunks, int chunk) {
  const int64_t length =
      int64_t{kTile} * ((static_cast<uint32_t>(ceil_div(classes, kTile)) - 1) / chunks + 1);
  return {uint32_t(chunk * length), uint32_t(min(classes, (chunk + 1) * length))};
}

// The whole block calls these.
template <int kCount>
__device__ __forceinline__ uint64_t residual_total(Block& block, const Residual& residual,
                                                   Classes range) {
  uint64_t sum = 0, masses[kCount];
#pragma unroll 1
  for (uint32_t first = range.first + threadIdx.x * kCount; first < range.end;
       first += blockDim.x * kCount)
    sum += residual.masses(first, range.end, masses);
  return block.sum(sum);
}

// `point` must be below the range's total.
__device__ __forceinline__ uint32_t class_under(Block& block, const Residual& residual,
                                                Classes range, uint64_t point) {
  uint32_t passed = 0;
#pragma unroll 1
  for (uint32_t turn = range.first; turn < range.end; turn += blockDim.x * kSearchedByThread) {
    uint64_t masses[kSearchedByThread];
    auto [before, total] =
        block.scan(residual.masses(turn + threadIdx.x * kSearchedByThread, range.end, masses));
#pragma unroll
    for (const uint64_t mass : masses) passed += (before += mass) <= point;
    if (point < total) break;
    point -= total;
  }
  return range.first + block.sum(passed);
}

// The whole block calls this, and it syncs.
__device__ __forceinline__ Judgement judge_in_block(const Speculation& job, int64_t request) {
  __shared__ Judgement judgement;
  if (warp_id() == 0) {
    const Judgement found = judge(job, request);
    if (lane_id() == 0) judgement = found;
  }
  __syncthreads();
  return judgement;
}

// Each of a request's `slices` blocks judges it, which spares a launch, and takes chunks in turn.
__global__ void __launch_bounds__(kResidualThreads, kResidualBlocks)
    sum_chunks(const __grid_constant__ Speculation job, const ResidualSums out, uint32_t slices) {
  const uint32_t request = blockIdx.x / slices;
  release_next_launch();
  await_earlier_launch();
  const Judgement judgement = judge_in_block(job, request);
  if (blockIdx.x % slices == 0 && threadIdx.x == 0) *out.judgements.of(request) = judgement;
  if (judgement.fault != Fault::kNone) return;
  Block block;
  const Residual residual(job, request, judgement);
  const auto classes_of = [&](uint32_t chunk) {
    return chunk_of(job.call.target.classes, out.count, chunk);
  };
  residual.fetch(classes_of(blockIdx.x % slices).first + threadIdx.x * kRun);
#pragma unroll 1
  for (uint32_t chunk = blockIdx.x % slices; chunk < out.count; chunk += slices) {
    if (chunk + slices < out.count)
      residual.fetch(classes_of(chunk + slices).first + threadIdx.x * kRun);
    const uint64_t total = residual_total<kRun>(block, residual, classes_of(chunk));
    if (threadIdx.x == 0) out.values.of(request)[chunk] = total;
  }
}

__device__ __forceinline__ uint32_t draw_last_token(const Speculation& job, int64_t request,
                                                    const Judgement& judgement,
                                                    const Stream& stream,
                                                    const ResidualSums& sums) {
  Block block;
  const uint64_t own = threadIdx.x < sums.count ? sums.values.of(request)[threadIdx.x] : 0;
  Residual residual(job, request, judgement);
  auto [before, total] = block.scan(own);
  Classes range{0, uint32_t(job.call.target.classes)};
  const bool by_chunks = total > 0;
#pragma unroll 1
  while (total == 0 && (total = residual_total<kSearchedByThread>(block, residual, range)) == 0)
    residual.taken = Taken::kNothing;  // The target alone always has mass.
  uint64_t point = residual_point(stream, judgement, total);
  if (by_chunks) {
    const bool passed = before + own <= point;
    range = chunk_of(range.end, sums.count, __syncthreads_count(passed));
    point -= block.sum(passed ? own : 0);
  }
  return class_under(block, residual, range, point);
}

// A block for each request.
__global__ void __launch_bounds__(kMostSearchThreads)
    finish_requests(const __grid_constant__ Speculation job, const ResidualSums sums) {
  const int64_t request = blockIdx.x;
  const Stream stream = job.call.keys.stream(request);
  await_earlier_launch();
  const Judgement judgement =
      sums.count > 0 ? *sums.judgements.of(request) : judge_in_block(job, request);
  const int64_t token = judgement.fault == Fault::kNone
                            ? int64_t{draw_last_token(job, request, judgement, stream, sums)}
                            : -1;
  for (int64_t position = threadIdx.x; position <= job.call.most_drafts; position += blockDim.x)
    store_verified(job.call, request, position, judgement, token);
}

}  // namespace

ResidualSums sum_residuals(const Context& context, const Grid& grid, const Speculation& job,
                           ResidualSums room) {
  launch(context, sum_chunks, grid, job, room, uint32_t(grid.blocks / job.call.requests));
  return room;
}

void draw_last_tokens(const Context& context, const Grid& grid, const Speculation& job,
                      const ResidualSums& sums) {
  launch(context, finish_requests, grid, job, sums);
}

}  // namespace jaxfix::cuda
