#pragma once

#include "core/sampling/filters.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

// The least logit that the filters keep. It is finite, or -inf where nothing is to be cut.
template <class T>
Wide<T> filter_floor(const Context& context, const T* logits, int64_t classes,
                     const Settings& settings);

}  // namespace jaxfix::cpu
