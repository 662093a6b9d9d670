#include "core/ops/multinomial.h"

#include "bindings/sampling.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void multinomial(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                 AnyInput weights, AnyOutput out, Output<ffi::U8> faults, Output<ffi::U8> workspace,
                 bool log) {
  const SampleCall call = read_sample(keys, positions, weights, out, faults, workspace, log);
  if (has_rows(call)) backend::multinomial(context, call);
}

const Target<multinomial> kMultinomial("jaxfix_multinomial", "log");

}  // namespace
}  // namespace jaxfix
