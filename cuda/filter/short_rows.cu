// A block holds the whole of a short row in its list, so the row needs no survey.
#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"

namespace jaxfix::cuda {

namespace {

// top-p's selection, among the classes that `kept` leaves.
template <class Real>
__device__ __forceinline__ Selection<Real> cut_by_mass(ListedLogits<Real>& list,
                                                       const Settings& settings,
                                                       const Boundary<Real>& kept, Real top) {
  const NucleusMass<Real> mass(top, settings.temperature);
  uint64_t budget = 0;  // The selection finds it, unless the window has ties that top-k has cut.
  if (kept.ties != kEveryTie)
    budget = settings.top_p_budget(total_kept(list, kept, kept.floor, mass));
  return {/*by_mass=*/true, mass, settings, kept.floor, top, budget};
}

// No budget is estimated here, so no step is retried.
template <class Real>
__device__ __forceinline__ Boundary<Real> select_boundary(ListedLogits<Real>& list,
                                                          const Settings& settings, Real top,
                                                          int classes) {
  Boundary<Real> boundary{-kLargest<Real>};
  const bool has_top_k =
      settings.top_k > 0 &&
      settings.has_top_k(total_kept(list, boundary, boundary.floor, [](Real) { return 1; }));
  if (has_top_k && list.select_few(settings, boundary.floor, top, boundary)) return boundary;
  int members = classes;
  FilterStep step = first_step(has_top_k, settings.has_top_p());
#pragma unroll 1
  while (step != FilterStep::kDone) {
    const Selection<Real> selection = step == FilterStep::kCutByCount
                                          ? cut_by_count(settings, boundary.floor, top)
                                          : cut_by_mass(list, settings, boundary, top);
    boundary = list.select(selection, selection.likely_low(classes), members);
    members = settings.top_k;
    step = step_after(step, settings.has_top_p());
  }
  return boundary;
}

// A block for each row, with a warp for each tile.
template <class T>
__global__ void __launch_bounds__(kShortRow / kRun)
    filter_short_row(const __grid_constant__ SearchLayout memory, const KeptRows out,
                     const __grid_constant__ FilteredRows rows) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const Settings settings(rows, blockIdx.x);
  const RowView<T> logits = rows.view<T>(blockIdx.x);
  const int classes = static_cast<int>(rows.classes);
  Real* values = shared_at<Real>(memory.values);
  Block block;
  Bits<Real> ordered_top = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < classes; i += blockDim.x) {
    ordered_top = max(ordered_top, Scale::ordered_bits(values[i] = logits[i]));
  }
  RowSummary summary{block.maximum(ordered_top)};
  summary.fault = settings.fault<Scale>(summary.ordered_top);
  const Real top = Scale::value(summary.ordered_top);
  Cutoff<Real> cutoff;
  if (summary.fault == Fault::kNone && (settings.greedy() || has_filters(settings, classes))) {
    ListedLogits<Real> list(block, memory, classes);
    const Boundary<Real> boundary =
        settings.greedy()
            ? Boundary<Real>{top, 1}
            : with_min_p(select_boundary(list, settings, top, classes), settings, top);
    cutoff.floor = boundary.floor;
    if (boundary.ties != kEveryTie) {
      cutoff.last = nth_tie(block, classes, boundary.ties,
                            [&](uint32_t i) { return values[i] == boundary.floor; });
    }
  }
  if (threadIdx.x == 0) *out.cutoffs.values.of(blockIdx.x) = cutoff.template as<double>();
  if (!out.summaries) return;

  Run<T, true> run;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const int at = warp_id() * kTile + i * kWarp + lane_id();
    run.value[i] = at < classes ? cutoff.apply(values[at], at) : Scale::kAbsent;
  }
  const TileRecord record = run.summarize(settings.temperature);
  if (lane_id() == 0) out.masses.records.of(blockIdx.x)[warp_id()] = record;
  const RowScale<Scale> scale(summary, settings.temperature);
  summary.total = block.scan_warps(scale.mass(record)).total;
  if (threadIdx.x == 0) *out.summaries.of(blockIdx.x) = summary;
}

}  // namespace

void filter_short_rows(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                       const KeptRows& out) {
  dispatch_logits(rows, [&](auto element) {
    launch(context, filter_short_row<decltype(element)>, plan.search, plan.memory, out, rows);
  });
}

}  // namespace jaxfix::cuda
