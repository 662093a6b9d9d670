#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"

namespace jaxfix {

// For one distribution, under the residual method.
struct ResidualLayout : Layout {
  int64_t summary = 0, records = 0, masses = 0, copies = 0, chunk_sums = 0;

  explicit ResidualLayout(int64_t classes) {
    summary = reserve<RowSummary>(1);
    records = reserve<TileRecord>(ceil_div(classes, kTile));
    masses = reserve<uint64_t>(classes);
    copies = reserve<uint32_t>(classes);
    chunk_sums = reserve<uint64_t>(scan_chunks(classes));
  }
};

// For one result row.
struct SpacingLayout : Layout {
  int64_t chunk_sums = 0, open_draws = 0;

  JAXFIX_INLINE SpacingLayout(int64_t draws, Method method) {
    if (uses_spacings(method)) chunk_sums = reserve<uint64_t>(scan_chunks(draws + 1));
    if (method == Method::kResidual) open_draws = reserve<uint32_t>(draws);
  }
};

JAXFIX_DECLARE_OP(resample, SampleCall);

}  // namespace jaxfix
