// The weight of a resampled particle: its row's total over the number of draws.
#pragma once

#include "core/base/op.h"
#include "core/sampling/filters.h"

namespace jaxfix {

struct MeanWeightCall : FilteredRows {
  int64_t draws;
  void* out;            // Of the weights' wide type. A logarithm if they are.
  Workspace workspace;  // A KeptLayout.
};

// An empty row has no weight, and any other bad row NaN.
template <class Scale, class Real = typename Scale::Real>
JAXFIX_INLINE void store_mean_weight(const MeanWeightCall& call, int64_t row,
                                     const RowSummary& summary) {
  Real& out = static_cast<Real*>(call.out)[row];
  const Real top = Scale::value(summary.ordered_top);
  if (summary.fault != Fault::kNone) {
    out = summary.fault == Fault::kNoMass ? top : kNaN<Real>;
    return;
  }
  const double mean = to_double(summary.total) * power_of_two<double>(summary.shift - kMassBits) /
                      static_cast<double>(call.draws);
  out = static_cast<Real>(Scale::kLog ? top + natural_log(mean)
                                      : PowerOfTwo<double>(exponent_of(top)).times(mean));
}

inline Signature mean_weight_signature() {
  return {"mean_weight",
          {weights_port("weights")},
          {{"mean", {DType::kF32, DType::kF64}}},
          {{"log", true}, {"draws"}},
          {{"sums", kept_scratch().row_bytes}}};
}

inline MeanWeightCall read_mean_weight(const Arguments& arguments) {
  require((arguments.dtype("mean") == DType::kF64) == (arguments.dtype("weights") == DType::kF64),
          "a mean of the weights' wide type");
  require(arguments["draws"] > 0, "at least one draw");
  return {{read_weights(arguments, "weights", arguments.rows(), arguments["log"]), {}, {}, {}, {}},
          arguments["draws"],
          arguments.result("mean"),
          arguments.scratch("sums")};
}

JAXFIX_DECLARE_OP(mean_weight, MeanWeightCall);
JAXFIX_TARGET(mean_weight_signature(), read_mean_weight, mean_weight);

}  // namespace jaxfix
