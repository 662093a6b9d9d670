#pragma once

#include "core/ops/kept_set.h"

namespace jaxfix {

// Looks tokens up in rows whose kept sets are known. Everything is by result row.
struct TokenLogprobsCall : WeightRows {
  int64_t tokens_per_row;
  Operand temperature;
  Operand levels;  // With `words`, as a KeptSetCall leaves them.
  Operand words;
  Operand tokens;  // int32
  float* logprobs;
};

template <class T>
JAXFIX_INLINE float token_logprob(const TokenLogprobsCall& call, int64_t row, int64_t i) {
  using Real = Wide<T>;
  using C = KeptSetCall;
  const Real* levels = call.levels.as<Real>() + call.levels.rows(row) * C::kLevels;
  const uint32_t* words = call.words.as<uint32_t>() + call.words.rows(row) * C::kWords;
  const int32_t token = call.tokens.as<int32_t>()[call.tokens.rows(row) * call.tokens_per_row + i];
  const Cutoff<Real> cutoff{levels[C::kFloor], words[C::kLast]};
  if (token < 0 || token >= call.classes || cutoff.floor != cutoff.floor) return kNaN<float>;
  const Real logit = call.view<Masked<T>>(row)[token];
  if (!cutoff.keeps(logit, token)) return -kInfinity<float>;
  return log_probability(
      logit, levels[C::kTop],
      bit_cast<double>(join_words(words[C::kLogTotalLow], words[C::kLogTotalHigh])),
      call.temperature.as<float>()[call.temperature.rows(row)]);
}

inline Signature token_logprobs_signature() {
  return {"token_logprobs",
          {weights_port("logits"),
           {"temperature", {DType::kF32}},
           levels_port(),
           words_port(),
           {"tokens", {DType::kS32}, {"count"}},
           mask_port()},
          {{"logprobs", {DType::kF32}, {"count"}}}};
}

inline TokenLogprobsCall read_token_logprobs(const Arguments& arguments) {
  require_wide_levels(arguments);
  return {read_logits(arguments, arguments.rows()),
          arguments["count"],
          arguments.operand("temperature"),
          arguments.operand("levels"),
          arguments.operand("words"),
          arguments.operand("tokens"),
          arguments.result<float>("logprobs")};
}

JAXFIX_DECLARE_OP(token_logprobs, TokenLogprobsCall);
JAXFIX_TARGET(token_logprobs_signature(), read_token_logprobs, token_logprobs);

}  // namespace jaxfix
