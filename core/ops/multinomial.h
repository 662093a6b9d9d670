#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"

namespace jaxfix {

inline Signature multinomial_signature() {
  const auto sums = [](const Sizes& sizes) {
    return sample_scratch_bytes(sizes, sizes.at("draws"), Method::kIndependent, 0);
  };
  return {"multinomial",
          {key_port(), position_port(), weights_port("weights")},
          {draws_port(), faults_port()},
          {{"log", true}},
          {{"sums", sums, {"weights"}}}};
}

// Independent draws with replacement.
JAXFIX_DECLARE_OP(multinomial, SampleCall);
JAXFIX_TARGET(multinomial_signature(), read_weighted_sample, multinomial);

}  // namespace jaxfix
