#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"
#include "cuda/rows/tile_pass.cuh"

namespace jaxfix::cuda {

namespace {

template <class T>
__global__ void __launch_bounds__(kPassThreads, kResidentPassBlocks<T>)
    write_survey(const TilePass pass, PerRow<TileRecord> out,
                 const __grid_constant__ FilteredRows rows) {
  release_next_launch();
  const int64_t distribution = row_of_block(pass);
  const Settings settings(rows, distribution);
  const bool bounds = is_surveyed_for_bounds(settings, rows.classes);
  const Slope<Wide<T>> slope(settings.temperature);
  TileRecord* records = out.of(distribution);
  for_each_run<true>(pass, rows.weights_of<T>(distribution), rows.classes,
                     [&](int tile, const Run<T, true>& run) {
                       const TileRecord record = bounds ? survey_bounds(run) : run.summarize(slope);
                       if (lane_id() == 0) records[tile] = record;
                     });
}

// A block for each row, which lists all of it.
template <class T>
__global__ void __launch_bounds__(kShortRow / kRun)
    filter_short_rows(const __grid_constant__ SearchLayout memory, const Floors out,
                      const __grid_constant__ FilteredRows rows) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const Settings settings(rows, blockIdx.x);
  const T* logits = rows.weights_of<T>(blockIdx.x);
  const int classes = static_cast<int>(rows.classes);
  Block block;
  Bits<Real> top_rank = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < classes; i += blockDim.x) {
    top_rank = max(top_rank, Scale::rank(shared_at<Real>(memory.values)[i] = widen(logits[i])));
  }
  top_rank = block.maximum(top_rank);
  const Real top = Scale::value(top_rank);
  Real floor = Scale::kAbsent;
  if (settings.fault<Scale>(top_rank) == Fault::kNone && cuts_any(settings, classes)) {
    ListedLogits<Real> list(block, memory, classes);
    uint32_t finite = 0;
    list.for_each(floor, [&](Real x) { finite += x > Scale::kAbsent; });
    const bool counts = settings.has_top_k(block.sum(finite));
    int members = classes;
    floor = -kLargest<Real>;
#pragma unroll 1
    for (int by_mass = !counts; by_mass <= settings.has_top_p();
         ++by_mass, members = settings.top_k) {
      const Selection<Real> selection{by_mass == 1, {top, settings.temperature},  settings, floor,
                                      top,          by_mass ? 0u : settings.top_k};
      floor = list.select(selection, selection.likely_low(classes), members);
    }
    floor = max(floor, settings.min_p_floor(top));
  }
  if (threadIdx.x == 0) *out.values.of(blockIdx.x) = floor;
}

// A cluster for each row.
template <class T>
__global__ void __launch_bounds__(kFilterThreads, kResidentFilterBlocks<T>)
    filter_long_rows(const __grid_constant__ SearchLayout memory, const KeptRows out,
                     const __grid_constant__ FilteredRows rows) {
  using Scale = LogitScale<Wide<T>>;
  const int64_t distribution = cluster_id();
  const Settings settings(rows, distribution);
  TileRecord* records = out.masses.records.of(distribution);
  Cluster team;
  Block block;
  LongRow<T> row(team, rows.weights_of<T>(distribution), rows.classes, records, memory);
  await_earlier_launch();
  const uint64_t top_rank = row.top_rank(block);
  Wide<T> floor = Scale::kAbsent;
  if (settings.fault<Scale>(top_rank) == Fault::kNone && cuts_any(settings, rows.classes)) {
    const auto kept = find_kept_set(block, row, settings, Scale::value(top_rank));
    weigh_kept_set(row, kept, Scale::value(top_rank), settings.temperature, records);
    floor = kept.floor;
  }
  if (team.block() > 0) return;
  const auto for_each = [&](auto visit) {
    row.for_each_record([&](int tile) { visit(records[tile]); });
  };
  RowSummary summary =
      survey_records<Scale>(block, settings, rows.classes > kUnshiftedClasses, for_each);
  const RowScale<Scale> scale(summary, settings.temperature);
  for_each([&](const TileRecord& record) { summary.total += scale.mass(record); });
  summary.total = block.sum(summary.total);
  if (threadIdx.x > 0) return;
  *out.floors.values.of(distribution) = floor;
  *out.summaries.of(distribution) = summary;
}

}  // namespace

TileSurvey survey_tiles(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        PerRow<TileRecord> records) {
  dispatch_float(rows.dtype, [&](auto element) {
    launch(context, write_survey<decltype(element)>, plan.survey.grid, plan.survey, records, rows);
  });
  return {records};
}

KeptRows find_kept_sets(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        const TileSurvey& survey, PerRow<double> floors,
                        PerRow<RowSummary> summaries) {
  const KeptRows kept{{floors}, {survey.records}, summaries};
  dispatch_float(rows.dtype, [&](auto element) {
    using T = decltype(element);
    if (plan.survey.grid)
      return launch(context, filter_long_rows<T>, plan.search, plan.memory, kept, rows);
    launch(context, filter_short_rows<T>, plan.search, plan.memory, kept.floors, rows);
  });
  return kept;
}

}  // namespace jaxfix::cuda
