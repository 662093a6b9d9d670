// A block holds the whole of a short row in its list, so the row needs no survey.
#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"

namespace jaxfix::cuda {

namespace {

template <class Real>
__device__ __forceinline__ Boundary<Real> select_boundary(ListedLogits<Real>& list,
                                                          const Settings& settings, Real top,
                                                          int classes) {
  Boundary<Real> boundary{-kLargest<Real>};
  const bool counts =
      settings.top_k > 0 &&
      settings.has_top_k(total_kept(list, boundary, boundary.floor, [](Real) { return 1; }));
  if (counts && list.select_few(settings, boundary.floor, top, boundary)) return boundary;
  const NucleusMass<Real> mass(top, settings.temperature);
  int members = classes;
#pragma unroll 1
  for (int by_mass = !counts; by_mass <= settings.has_top_p();
       ++by_mass, members = settings.top_k) {
    Selection<Real> selection{by_mass == 1,   mass, settings,
                              boundary.floor, top,  by_mass ? 0u : settings.top_k};
    if (boundary.ties != kEveryTie)  // The window has ties that top-k has cut.
      selection.left = settings.top_p_budget(total_kept(list, boundary, boundary.floor, mass));
    boundary = list.select(selection, selection.likely_low(classes), members);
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
  Bits<Real> top_rank = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < classes; i += blockDim.x) {
    top_rank = max(top_rank, Scale::rank(values[i] = logits[i]));
  }
  RowSummary summary{block.maximum(top_rank)};
  summary.fault = settings.fault<Scale>(summary.top_rank);
  const Real top = Scale::value(summary.top_rank);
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
  dispatch_float(rows.dtype, [&](auto element) {
    launch(context, filter_short_row<decltype(element)>, plan.search, plan.memory, out, rows);
  });
}

}  // namespace jaxfix::cuda
