// Rows of weights or logits, and the draws that are wanted from them.
#pragma once

#include "core/base/buffers.h"
#include "core/base/dtypes.h"
#include "core/random/keys.h"

namespace jaxfix {

// Why a row's draws are invalid.
enum class Fault : uint8_t {
  kNone,
  kNaN,
  kNegative,
  kInfinite,
  kNoMass,
  kTooFewClasses,
  kTemperature,
  kTopP = 8,
  kMinP,
  kDraftToken,
  kCountTotal,
};

// A distribution is one row of weights, or with `log` of logits.
struct WeightRows {
  DType dtype;
  bool log;
  int64_t distributions;
  int64_t classes;
  Operand weights;

  template <class T>
  JAXFIX_INLINE const T* weights_of(int64_t distribution) const {
    return weights.as<T>() + weights.rows(distribution) * classes;
  }
};

// By result row.
struct Draws {
  int64_t draws;
  Keys keys;
  Indices out;
  Fault* faults;
};

// A run is so many neighbouring classes, which one GPU thread takes.
inline constexpr int kRun = 16;

// A GPU has no workspace for a row up to this long: one block handles it, in shared memory.
inline constexpr int kShortRow = 4096;

// A long scan is cut into at most this many chunks, each with a sum.
JAXFIX_INLINE int64_t scan_chunks(int64_t length) {
  return min<int64_t>(ceil_div(length, 1024), 1024);
}

}  // namespace jaxfix
