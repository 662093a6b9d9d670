#pragma once

#include "core/base/op.h"
#include "core/sampling/filters.h"

namespace jaxfix {

// Each row's `count` first classes by logit, then by index. Filters change only their scores.
struct TopLogprobsCall : FilteredRows {
  int64_t count;  // From 0 to the class count.
  float* logprobs;
  Indices tokens;
  Fault* faults;
  Workspace workspace;  // A KeptLayout.
};

template <class Real>
JAXFIX_INLINE bool ranks_before(Real x, uint32_t index, Real other, uint32_t other_index) {
  return x > other || (x == other && index < other_index);
}

// Writes the class at `rank` in a row's ranking. `summary` is of what `cutoff` keeps. With a
// fault, `index` and `logit` are not used.
template <class Real>
JAXFIX_INLINE void store_ranked(const TopLogprobsCall& call, int64_t row, int64_t rank,
                                uint32_t index, Real logit, const RowSummary& summary,
                                float temperature, const Cutoff<Real>& cutoff = {}) {
  const bool good = summary.fault == Fault::kNone;
  const bool kept =
      temperature == 0 ? rank == 0 : logit > -kInfinity<Real> && cutoff.keeps(logit, index);
  call.tokens.store(row * call.count + rank, good ? int64_t{index} : -1);
  call.logprobs[row * call.count + rank] = !good  ? kNaN<float>
                                           : kept ? log_probability(logit, summary, temperature)
                                                  : -kInfinity<float>;
}

inline Signature top_logprobs_signature() {
  return {"top_logprobs",
          with_settings({weights_port("logits")}, /*first_optional=*/1),
          {{"logprobs", {DType::kF32}, {"count"}}, {"tokens", indices(), {"count"}}, faults_port()},
          {{"filters"}},
          {kept_scratch()}};
}

inline TopLogprobsCall read_top_logprobs(const Arguments& arguments) {
  require(arguments["count"] <= arguments["classes"], "no more tokens than classes");
  return {read_filtered_rows(arguments),       arguments["count"],
          arguments.result<float>("logprobs"), arguments.indices("tokens"),
          arguments.result<Fault>("faults"),   arguments.scratch("kept")};
}

JAXFIX_DECLARE_OP(top_logprobs, TopLogprobsCall);
JAXFIX_TARGET(top_logprobs_signature(), read_top_logprobs, top_logprobs);

}  // namespace jaxfix
