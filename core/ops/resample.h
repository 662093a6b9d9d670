#pragma once

#include "core/base/op.h"
#include "core/sampling/draws.h"

namespace jaxfix {

// For one distribution, under the residual method.
struct ResidualLayout : Layout {
  int64_t summary = 0, records = 0, masses = 0, copies = 0, chunk_sums = 0;

  explicit ResidualLayout(int64_t classes) {
    summary = reserve<RowSummary>(1);
    records = reserve<TileRecord>(ceil_div(classes, kTile));
    masses = reserve<uint64_t>(classes);
    copies = reserve<uint32_t>(classes);
    chunk_sums = reserve<uint64_t>(scan_chunks(classes));
  }
};

// For one result row.
struct SpacingLayout : Layout {
  int64_t chunk_sums = 0, open_draws = 0;

  JAXFIX_INLINE SpacingLayout(int64_t draws, Method method) {
    if (uses_spacings(method)) chunk_sums = reserve<uint64_t>(scan_chunks(draws + 1));
    if (method == Method::kResidual) open_draws = reserve<uint32_t>(draws);
  }
};

inline Signature resample_signature() {
  const auto sums = [](const Sizes& sizes) {
    const Method method = static_cast<Method>(sizes.at("method"));
    return method == Method::kResidual ? ResidualLayout(sizes.at("classes")).bytes
                                       : sample_scratch_bytes(sizes, sizes.at("draws"), method, 0);
  };
  const auto spacings = [](const Sizes& sizes) {
    return SpacingLayout(sizes.at("draws"), static_cast<Method>(sizes.at("method"))).bytes;
  };
  return {"resample",
          {key_port(), position_port(), weights_port("weights")},
          {draws_port(), faults_port()},
          {{"log", true}, {"method"}},
          {{"sums", sums, {"weights"}}, {"spacings", spacings}}};
}

inline SampleCall read_resample(const Arguments& arguments) {
  SampleCall call = read_weighted_sample(arguments);
  call.method = static_cast<Method>(arguments["method"]);
  call.row_workspace = arguments.scratch("spacings");
  require(call.method >= Method::kSystematic && call.method <= Method::kMultinomial,
          "a resampling method");
  require(call.draws <= INT32_MAX, "at most 2^31 - 1 draws");
  return call;
}

JAXFIX_DECLARE_OP(resample, SampleCall);
JAXFIX_TARGET(resample_signature(), read_resample, resample);

}  // namespace jaxfix
