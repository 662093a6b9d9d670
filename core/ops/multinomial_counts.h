#pragma once

#include "core/base/op.h"
#include "core/counts/tiers.h"

namespace jaxfix {

inline Signature multinomial_counts_signature() {
  return {"multinomial_counts",
          {key_port(),
           position_port(),
           weights_port("weights"),
           {"n", {DType::kS32, DType::kS64, DType::kF32, DType::kF64}}},
          {{"counts", indices(), {"classes"}}, faults_port()},
          {{"most_total"}},
          {{"tiers", [](const Sizes& sizes) { return Tiers(sizes.at("classes")).bytes; }}}};
}

inline CountsCall read_multinomial_counts(const Arguments& arguments) {
  const Indices counts = arguments.indices("counts");
  require(arguments["most_total"] <= (counts.wide ? int64_t{1} << 53 : INT32_MAX),
          "an n that counts hold");
  return {read_weights(arguments, "weights", arguments.rows(), false),
          arguments.dtype("n"),
          arguments.operand("n"),
          arguments["most_total"],
          read_keys(arguments),
          counts,
          arguments.result<Fault>("faults"),
          arguments.scratch("tiers")};
}

JAXFIX_DECLARE_OP(multinomial_counts, CountsCall);
JAXFIX_TARGET(multinomial_counts_signature(), read_multinomial_counts, multinomial_counts);

}  // namespace jaxfix
