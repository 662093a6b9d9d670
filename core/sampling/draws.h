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
                                   : log_probability(widen(call.weights_of<T>(distribution)[index]),
                                                     summary, settings.temperature);
  }
}

// What a long row has room to store the ends of. Each has room for those before it too.
enum class Table { kNone, kRuns, kClasses };

// For one distribution, from which `lookups` draws are made in all.
struct SampleLayout : Layout {
  bool short_row;
  Table table;
  uint32_t guide_edges;
  int64_t tiles;
  int64_t cutoff = 0, summary = 0, records = 0, ends = 0, guide = 0;
  int64_t lone_words = 0;  // For a GPU's one draw, which stores no summary of an unfiltered row.

  SampleLayout(int64_t classes, int64_t lookups, Method method, bool filtered)
      : short_row(classes <= kShortRow && !uses_spacings(method)),
        table(short_row ? Table::kNone : table_for(classes, lookups, method)),
        // About two classes to an edge, and at most two edges for each lookup.
        guide_edges(
            2 << max(min(bit_length(classes - classes / 32) - 2, bit_length(lookups) - 1), 1)),
        tiles(ceil_div(classes, kTile)) {
    // A long row's cutoff is followed by more room than is used, which is part of the stored size.
    if (filtered) cutoff = reserve<Cutoff<double>>(short_row ? 1 : 5);
    if (short_row) return;
    summary = reserve<RowSummary>(1);
    lone_words = filtered ? cutoff + sizeof(Cutoff<double>) : summary;
    records = reserve<TileRecord>(tiles);
    if (table == Table::kRuns) ends = reserve<uint64_t>(tiles * (kTile / kRun));
    if (table != Table::kClasses) return;
    ends = reserve<uint64_t>(classes);
    guide = reserve<uint32_t>(guide_edges);
    if (method != Method::kResidual) return;
    // The size that programs have stored for this method. It covers a ResidualLayout.
    reserve<uint32_t>(classes);
    reserve<uint64_t>(classes);
    reserve<uint64_t>(scan_chunks(classes));
  }

 private:
  // Up to one draw for every four tiles, reading those again costs little more than a table.
  static Table table_for(int64_t classes, int64_t lookups, Method method) {
    if (uses_spacings(method) || lookups > classes / 3) return Table::kClasses;
    return lookups > max<int64_t>(classes / (4 * kTile), 256) ? Table::kRuns : Table::kNone;
  }
};

static_assert(kShortRow <= kMostClassesWithoutTrials);

}  // namespace jaxfix
