// The stages that turn rows into the intervals of core/sampling/masses.h, and what each leaves in
// the workspace. A stage whose launch the plan left out does nothing.
#pragma once

#include "cuda/platform/context.h"
#include "cuda/platform/per_row.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

// What each row keeps. With no `values`, every class is kept.
struct Cutoffs {
  PerRow<Cutoff<double>> values;

  template <class Scale, class Real = typename Scale::Real>
  JAXFIX_INLINE Cutoff<Real> of(int64_t distribution) const {
    if (Scale::kLog && JAXFIX_RARELY(values)) return values.of(distribution)->template as<Real>();
    return {};
  }
};

// Each tile's top, and its mass on its own scale.
struct TileMasses {
  PerRow<TileRecord> records;
};

// Each row's cutoff, and the masses and the summary of what it keeps. A row with a fault has only
// its summary.
struct KeptRows {
  Cutoffs cutoffs;
  TileMasses masses;
  PerRow<RowSummary> summaries;
};

// Each tile's end on the row's scale, and each row's summary. Where the plan has no scan, the
// records are still masses, and the blocks that read them scan a copy: see scanned_row.
struct TileEnds {
  PerRow<TileRecord> records;
  PerRow<RowSummary> summaries;
  bool scanned;
};

// Each class's end on the row's scale. A row with a fault has none.
struct ClassEnds {
  PerRow<uint64_t> ends;
  PerRow<RowSummary> summaries;
  uint32_t classes;
};

// The same with each class's own mass.
struct ClassMasses {
  PerRow<uint64_t> masses;
  PerRow<RowSummary> summaries;
  uint32_t classes;
};

// With a guide, if one was asked for: see end_table.cuh.
struct GuidedEnds : ClassEnds {
  PerRow<uint32_t> guide;
  uint32_t edges;
};

// A pass `with_single_draw_words` also makes `words`.
TileMasses summarize_tiles(const Context& context, const TilePass& pass, const FilteredRows& rows,
                           PerRow<TileRecord> records, const WordsToMake& words = {});

TileEnds scan_tiles(const Context& context, const Grid& grid, const FilteredRows& rows,
                    const TileMasses& masses, PerRow<RowSummary> summaries);

// For these two, `tiles` must have been scanned.
GuidedEnds write_class_ends(const Context& context, const TilePass& pass, const FilteredRows& rows,
                            const Cutoffs& cutoffs, const TileEnds& tiles, PerRow<uint64_t> ends,
                            PerRow<uint32_t> guide = {}, uint32_t edges = 0);

ClassMasses write_class_masses(const Context& context, const TilePass& pass,
                               const FilteredRows& rows, const TileEnds& tiles,
                               PerRow<uint64_t> masses);

}  // namespace jaxfix::cuda
