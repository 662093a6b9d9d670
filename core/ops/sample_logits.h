#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"

namespace jaxfix {

// For one result row.
struct TrialLayout : Layout {
  TrialLayout(int64_t classes, int filters) {
    if (may_have_trials(filters) && classes > kMostClassesWithoutTrials) reserve<int32_t>(kTrials);
  }
};

JAXFIX_DECLARE_OP(sample_logits, SampleCall);

}  // namespace jaxfix
