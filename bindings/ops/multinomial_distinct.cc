#include "core/ops/multinomial_distinct.h"

#include "bindings/sampling.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void multinomial_distinct(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                          AnyInput weights, AnyOutput out, Output<ffi::U8> faults,
                          Output<ffi::U8> workspace, bool log) {
  const Shape rows = batch_shape(*out);
  const RaceCall call{read_weights(rows, weights, log), read_draws(keys, positions, out, faults),
                      read_workspace(rows, workspace)};
  require(call.draws <= call.classes, "no more draws than classes");
  if (call.distributions > 0) backend::multinomial_distinct(context, call);
}

const Target<multinomial_distinct> kMultinomialDistinct("jaxfix_multinomial_distinct", "log");

}  // namespace
}  // namespace jaxfix
