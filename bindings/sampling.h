// What the targets that draw from weights or logits have in common.
#pragma once

#include "bindings/buffers.h"
#include "core/sampling/draws.h"

namespace jaxfix {

inline WeightRows read_weights(const Shape& distributions, AnyInput weights, bool log) {
  const int64_t classes = core_size(weights);
  require(classes > 0 && classes <= INT32_MAX, "1 to 2^31 - 1 classes");
  return {dtype_of(weights), log, row_count(distributions), classes,
          read_operand(distributions, weights, classes)};
}

inline Draws read_draws(Input<ffi::U32> keys, Input<ffi::U32> positions, AnyOutput out,
                        Output<ffi::U8> faults) {
  const Shape rows = batch_shape(*out);
  require(core_size(*out) > 0, "at least one draw");
  return {core_size(*out), read_keys(rows, keys, positions), read_indices(out),
          static_cast<Fault*>(read_result(rows, faults))};
}

// The workspace has a row for each distribution, so its shape tells which rows share one.
inline SampleCall read_sample(Input<ffi::U32> keys, Input<ffi::U32> positions, AnyInput weights,
                              AnyOutput out, Output<ffi::U8> faults, Output<ffi::U8> workspace,
                              bool log) {
  const Shape rows = batch_shape(*out), distributions = batch_shape(*workspace);
  SampleCall call{};
  static_cast<WeightRows&>(call) = read_weights(distributions, weights, log);
  static_cast<Draws&>(call) = read_draws(keys, positions, out, faults);
  call.distribution_rows = map_rows(distributions, rows);
  Shape sharers = rows;
  for (size_t axis = 0; axis < rows.size(); ++axis) {
    require(distributions[axis] == 1 || distributions[axis] == rows[axis],
            "a row per distribution");
    if (distributions[axis] != 1) sharers[axis] = 1;
  }
  call.sharer_rows = map_rows(sharers, rows);
  call.sharers = row_count(sharers);
  call.workspace = read_workspace(distributions, workspace);
  return call;
}

inline bool has_rows(const SampleCall& call) { return call.distributions > 0 && call.sharers > 0; }

}  // namespace jaxfix
