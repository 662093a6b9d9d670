#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"

namespace jaxfix {

// For one result row.
struct TrialLayout : Layout {
  TrialLayout(int64_t classes, int filters) {
    if (may_have_trials(filters) && classes > kMostClassesWithoutTrials) reserve<int32_t>(kTrials);
  }
};

inline Signature sample_logits_signature() {
  const auto sums = [](const Sizes& sizes) {
    return sample_scratch_bytes(sizes, 1, Method::kIndependent, sizes.at("filters"));
  };
  const auto trials = [](const Sizes& sizes) {
    return TrialLayout(sizes.at("classes"), sizes.at("filters")).bytes;
  };
  return {"sample_logits",
          with_settings({key_port(), position_port(), weights_port("logits")}),
          {{"drawn", indices()}, faults_port(), Port{"logprob", {DType::kF32}}.optional()},
          {{"filters"}},
          {{"sums", sums, distribution_operands("logits")}, {"own", trials}}};
}

inline SampleCall read_sample_logits(const Arguments& arguments) {
  const Shape distributions = arguments.rows_of("sums");
  SampleCall call = read_sample(
      arguments, read_settings(arguments, read_logits(arguments, distributions), distributions));
  call.logprobs = arguments.result<float>("logprob");
  call.row_workspace = arguments.scratch("own");
  return call;
}

JAXFIX_DECLARE_OP(sample_logits, SampleCall);
JAXFIX_TARGET(sample_logits_signature(), read_sample_logits, sample_logits);

}  // namespace jaxfix
