// Rows of logits and of weights, good and bad.
#pragma once

#include "tests/native/arrays.h"

namespace jaxfix::testing {

// One row of each kind, from which batches are copied.
class RowKinds {
 public:
  static int count();
  static const char* name(int64_t kind);
  static bool is_bad(int64_t kind);  // As logits.

  RowKinds(DType dtype, int64_t classes, bool log);

  // Takes the kinds in turn, from `first`. It must not outlive this object.
  Array batch(int64_t rows, int64_t first) const;

  // Of the given kinds.
  Array batch(std::vector<int64_t> kinds) const;

 private:
  std::vector<Array> rows_;
};

}  // namespace jaxfix::testing
