#include "core/ops/resample.h"

#include "bindings/sampling.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void resample(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
              AnyInput weights, AnyOutput out, Output<ffi::U8> faults, Output<ffi::U8> workspace,
              Output<ffi::U8> row_workspace, bool log, int64_t method) {
  SampleCall call = read_sample(keys, positions, weights, out, faults, workspace, log);
  require(method >= static_cast<int>(Method::kSystematic) &&
              method <= static_cast<int>(Method::kMultinomial),
          "a resampling method");
  require(call.draws <= INT32_MAX, "at most 2^31 - 1 draws");
  call.method = static_cast<Method>(method);
  call.row_workspace = read_workspace(batch_shape(*out), row_workspace);
  if (has_rows(call)) backend::resample(context, call);
}

const Target<resample> kResample("jaxfix_resample", "log", "method");

// Programs give this target a ResidualLayout, and the one above twice as much.
void resample_residual(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                       AnyInput weights, AnyOutput out, Output<ffi::U8> faults,
                       Output<ffi::U8> workspace, Output<ffi::U8> row_workspace, bool log) {
  resample(context, keys, positions, weights, out, faults, workspace, row_workspace, log,
           static_cast<int>(Method::kResidual));
}

const Target<resample_residual> kResampleResidual("jaxfix_resample_residual", "log");

}  // namespace
}  // namespace jaxfix
