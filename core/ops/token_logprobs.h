#pragma once

#include "core/ops/kept_set.h"

namespace jaxfix {

// Looks tokens up in rows whose kept sets are known. Everything is by result row.
struct TokenLogprobsCall {
  DType dtype;
  int64_t rows;
  int64_t classes;
  int64_t tokens_per_row;
  Operand logits;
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
  const Real logit = widen(call.logits.as<T>()[call.logits.rows(row) * call.classes + token]);
  if (!cutoff.keeps(logit, token)) return -kInfinity<float>;
  return log_probability(
      logit, levels[C::kTop],
      bit_cast<double>(join_words(words[C::kLogTotalLow], words[C::kLogTotalHigh])),
      call.temperature.as<float>()[call.temperature.rows(row)]);
}

JAXFIX_DECLARE_OP(token_logprobs, TokenLogprobsCall);

}  // namespace jaxfix
