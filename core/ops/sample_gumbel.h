#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"
#include "core/sampling/gumbel.h"

namespace jaxfix {

// For one result row: room for blocks to agree on a Finish.
struct FinishLayout : Layout {
  explicit FinishLayout(int64_t classes) {
    if (classes > kShortRow) reserve<Finish>(2);
  }
};

// One draw for each result row. The workspaces are a KeptLayout and a FinishLayout.
JAXFIX_DECLARE_OP(sample_gumbel, SampleCall);

}  // namespace jaxfix
