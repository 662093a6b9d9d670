#pragma once

#include "core/base/op.h"
#include "core/sampling/entropy.h"
#include "core/sampling/filters.h"

namespace jaxfix {

// Each row's kept set and normaliser, for token_logprobs and its derivatives.
struct KeptSetCall : FilteredRows {
  void* levels;     // kLevels of the logits' wide type for each row. NaN in a row with a fault.
  uint32_t* words;  // kWords for each row.
  Fault* faults;
  Workspace workspace;  // A KeptSetLayout.
  float* entropies = nullptr;

  enum Level { kFloor, kTop, kRoundedLogTotal, kLevels };
  enum Word { kLast, kLogTotalLow, kLogTotalHigh, kWords };
};

template <class Real>
JAXFIX_INLINE void store_kept_set(const KeptSetCall& call, int64_t row, const Cutoff<Real>& cutoff,
                                  const RowSummary& summary) {
  using C = KeptSetCall;
  const bool good = summary.fault == Fault::kNone;
  const double exact = good ? log_total(summary) : 0;
  Real* levels = static_cast<Real*>(call.levels) + row * C::kLevels;
  uint32_t* words = call.words + row * C::kWords;
  // One form for each kept set: -inf is never kept, and zero has no sign.
  const Cutoff<Real> finite = cutoff.at_least(-kLargest<Real>);
  levels[C::kFloor] = good ? finite.floor + 0 : kNaN<Real>;
  levels[C::kTop] = good ? LogitScale<Real>::value(summary.ordered_top) : kNaN<Real>;
  levels[C::kRoundedLogTotal] = good ? static_cast<Real>(exact) : kNaN<Real>;
  words[C::kLast] = good ? finite.last : 0;
  words[C::kLogTotalLow] = static_cast<uint32_t>(to_bits(exact));
  words[C::kLogTotalHigh] = static_cast<uint32_t>(to_bits(exact) >> 32);
  call.faults[row] = summary.fault;
}

struct KeptSetLayout : KeptLayout {
  int64_t depth_sums;

  KeptSetLayout(int64_t classes, bool entropy)
      : KeptLayout(classes),
        depth_sums(reserve<uint64_t>(entropy ? ceil_div(classes, kTile) : 0)) {}
};

inline Port levels_port() { return {"levels", {DType::kF32, DType::kF64}, {"3"}}; }
inline Port words_port() { return {"words", {DType::kU32}, {"3"}}; }

inline void require_wide_levels(const Arguments& arguments) {
  require((arguments.dtype("levels") == DType::kF64) == (arguments.dtype("logits") == DType::kF64),
          "levels of the logits' wide type");
}

inline Signature kept_set_signature() {
  const auto kept = [](const Sizes& sizes) {
    return KeptSetLayout(sizes.at("classes"), sizes.at("entropy")).bytes;
  };
  return {"kept_set",
          with_settings({weights_port("logits")}),
          {levels_port(), words_port(), faults_port(), Port{"entropy", {DType::kF32}}.optional()},
          {{"filters"}},
          {{"kept", kept}}};
}

inline KeptSetCall read_kept_set(const Arguments& arguments) {
  require_wide_levels(arguments);
  return {read_filtered_rows(arguments),       arguments.result("levels"),
          arguments.result<uint32_t>("words"), arguments.result<Fault>("faults"),
          arguments.scratch("kept"),           arguments.result<float>("entropy")};
}

JAXFIX_DECLARE_OP(kept_set, KeptSetCall);
JAXFIX_TARGET(kept_set_signature(), read_kept_set, kept_set);

}  // namespace jaxfix
