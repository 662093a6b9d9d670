#pragma once

#include "core/base/op.h"
#include "core/counts/tiers.h"

namespace jaxfix {

// The workspace is a Tiers.
JAXFIX_DECLARE_OP(multinomial_counts, CountsCall);

}  // namespace jaxfix
