#pragma once

#include "core/ops/sample_logits.h"
#include "core/sampling/gumbel.h"

namespace jaxfix {

inline Signature sample_gumbel_signature() {
  Signature signature = sample_logits_signature();
  signature.name = "sample_gumbel";
  signature.scratch[0].row_bytes = kept_scratch().row_bytes;
  signature.scratch[1].row_bytes = [](const Sizes&) { return int64_t{0}; };
  return signature;
}

// One draw for each result row.
JAXFIX_DECLARE_OP(sample_gumbel, SampleCall);
JAXFIX_TARGET(sample_gumbel_signature(), read_sample_logits, sample_gumbel);

}  // namespace jaxfix
