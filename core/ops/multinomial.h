#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"

namespace jaxfix {

// Independent draws with replacement. The workspace is a SampleLayout.
JAXFIX_DECLARE_OP(multinomial, SampleCall);

}  // namespace jaxfix
