// Draws with replacement, which multinomial, resample and sample_logits all make.
#pragma once

#include "core/sampling/filters.h"
#include "core/sampling/resample.h"

namespace jaxfix {

// Result rows that read the same weights and settings share one distribution.
struct SampleCall : FilteredRows, Draws {
  Method method = Method::kIndependent;
  int64_t sharers;
  RowMap distribution_rows;
  RowMap sharer_rows;
  Workspace workspace;  // By distribution.

  // By result row.
  float* logprobs = nullptr;
  Workspace row_workspace;

  JAXFIX_INLINE int64_t row(int64_t distribution, int64_t sharer) const {
    return distribution_rows(distribution) + sharer_rows(sharer);
  }

  // The draws from each distribution.
  JAXFIX_INLINE int64_t lookups() const { return sharers * draws; }
};

// Writes one draw, and the row's fault with its first. `index` is -1 in a row with a fault.
template <class T>
JAXFIX_INLINE void store_draw(const SampleCall& call, int64_t distribution, int64_t row,
                              int64_t draw, int64_t index, const RowSummary& summary,
                              const Settings& settings) {
  call.out.store(row * call.draws + draw, index);
  if (draw > 0) return;
  call.faults[row] = summary.fault;
  if (JAXFIX_RARELY(call.logprobs != nullptr)) {
    call.logprobs[row] = index < 0 ? kNaN<float>
                                   : log_probability(call.view<T>(distribution)[index], summary,
                                                     settings.temperature);
  }
}

// What a long row has room to store the ends of. Each has room for those before it too.
enum class Table { kNone, kRuns, kClasses };

// The random words of a row that makes one draw: that draw's, and then those of any trials.
JAXFIX_INLINE constexpr int single_draw_word_count(int filters) {
  return may_have_trials(filters) ? 1 + kTrials : 1;
}

// For one distribution, from which `lookups` draws are made in all.
struct SampleLayout : Layout {
  bool short_row;
  Table table;
  uint32_t guide_edges;
  int64_t tiles;
  int64_t cutoff = 0, summary = 0, records = 0, ends = 0, guide = 0;
  int64_t single_draw_words = 0;  // 0 if there is no room for them.

  SampleLayout(int64_t classes, int64_t lookups, Method method, int filters,
               int64_t offered = INT64_MAX)
      : short_row(classes <= kShortRow && !uses_spacings(method)),
        table(short_row ? Table::kNone : table_for(classes, lookups, method)),
        // About two classes to an edge, and at most two edges for each lookup.
        guide_edges(
            2 << max(min(bit_length(classes - classes / 32) - 2, bit_length(lookups) - 1), 1)),
        tiles(ceil_div(classes, kTile)) {
    if (filters) cutoff = reserve<Cutoff<double>>(1);
    if (short_row) return;
    summary = reserve<RowSummary>(1);
    records = reserve<TileRecord>(tiles);
    if (table == Table::kRuns) ends = reserve<uint64_t>(tiles * (kTile / kRun));
    if (table == Table::kClasses) {
      ends = reserve<uint64_t>(classes);
      guide = reserve<uint32_t>(guide_edges);
    }
    // For any number of lookups, as a shard may be left with one.
    const int words = single_draw_word_count(filters);
    if (bytes + words * int64_t{sizeof(uint64_t)} <= offered)
      single_draw_words = reserve<uint64_t>(words);
  }

 private:
  // Up to one draw for every four tiles, reading those again costs little more than a table.
  static Table table_for(int64_t classes, int64_t lookups, Method method) {
    if (uses_spacings(method) || lookups > classes / 3) return Table::kClasses;
    return lookups > max<int64_t>(classes / (4 * kTile), 256) ? Table::kRuns : Table::kNone;
  }
};

static_assert(kShortRow <= kMostClassesWithoutTrials);

inline int64_t sample_scratch_bytes(const Sizes& sizes, int64_t draws, Method method, int filters) {
  const int64_t lookups = min(sizes.at("sharers"), INT64_MAX / draws) * draws;
  return SampleLayout(sizes.at("classes"), lookups, method, filters).bytes;
}

// The scratch "sums" has a row for each distribution, so its shape tells which rows share one.
inline SampleCall read_sample(const Arguments& arguments, const FilteredRows& distributions) {
  const Shape rows = arguments.rows(), shared = arguments.rows_of("sums");
  std::vector<int64_t> sharers = rows.copy();
  for (int axis = 0; axis < rows.rank; ++axis) {
    if (shared[axis] != 1) sharers[axis] = 1;
  }
  SampleCall call{};
  static_cast<FilteredRows&>(call) = distributions;
  static_cast<Draws&>(call) = read_draws(arguments);
  call.sharers = Shape(sharers).count();
  call.distribution_rows = map_rows(shared, rows);
  call.sharer_rows = map_rows(sharers, rows);
  call.workspace = arguments.scratch("sums");
  return call;
}

inline SampleCall read_weighted_sample(const Arguments& arguments) {
  FilteredRows rows{};
  static_cast<WeightRows&>(rows) =
      read_weights(arguments, "weights", arguments.rows_of("sums"), arguments["log"]);
  return read_sample(arguments, rows);
}

}  // namespace jaxfix
