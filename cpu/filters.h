#pragma once

#include "core/filters.h"
#include "cpu/context.h"

namespace jaxfix {

// The least logit that the filters keep. It is finite, or -inf where nothing is to be cut.
template <class T>
Wide<T> filter_floor(const Context& context, const T* logits, int64_t classes,
                     const Settings& settings);

}  // namespace jaxfix
