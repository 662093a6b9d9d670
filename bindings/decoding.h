// What the targets that filter logits have in common.
#pragma once

#include "bindings/sampling.h"

namespace jaxfix {

// The settings' operands, and the bits of Filter.
struct SettingBuffers {
  Input<ffi::F32> temperature;
  Input<ffi::S32> top_k;
  Input<ffi::F32> top_p;
  Input<ffi::F32> min_p;
  int64_t filters;

  void read_into(FilteredRows& rows, const Shape& distributions) const {
    rows.temperature = read_operand(distributions, temperature);
    rows.top_k = read_operand(distributions, top_k);
    rows.top_p = read_operand(distributions, top_p);
    rows.min_p = read_operand(distributions, min_p);
    rows.filters = static_cast<int>(filters);
  }
};

// For a call with a result row for each distribution.
template <class Call>
Call read_logit_rows(AnyInput logits, Output<ffi::U8> faults, Output<ffi::U8> workspace) {
  const Shape rows = batch_shape(*faults);
  Call call{};
  static_cast<WeightRows&>(call) = read_weights(rows, logits, true);
  call.faults = static_cast<Fault*>(read_result(rows, faults));
  call.workspace = read_workspace(rows, workspace);
  return call;
}

inline void require_wide_type(const ffi::AnyBuffer& buffer, DType logits) {
  require(dtype_of(buffer) == (logits == DType::kF64 ? DType::kF64 : DType::kF32),
          "levels of the logits' wide type");
}

}  // namespace jaxfix
