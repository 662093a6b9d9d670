#include "core/ops/randperm.h"

#include "bindings/target.h"

namespace jaxfix {
namespace {

UniformCall read_uniform(Input<ffi::U32> keys, Input<ffi::U32> positions, AnyOutput out,
                         int64_t n) {
  const Shape rows = batch_shape(*out);
  const UniformCall call{row_count(rows),   n, core_size(*out), read_keys(rows, keys, positions),
                         read_indices(out), {}};
  require(n > 0 && (call.out.wide || n - 1 <= UINT32_MAX), "a positive n that the result holds");
  require(call.draws > 0, "at least one draw");
  return call;
}

void randperm(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
              AnyOutput out, Output<ffi::U8> workspace, int64_t n) {
  UniformCall call = read_uniform(keys, positions, out, n);
  require(call.draws <= n && call.draws - 1 <= INT32_MAX, "at most n and at most 2^31 draws");
  call.workspace = read_workspace(batch_shape(*out), workspace);
  if (call.rows > 0) backend::randperm(context, call);
}

// Each row of `values`, in the order that randperm gives.
void permute(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
             AnyInput values, AnyOutput out, Output<ffi::U8> workspace) {
  const Shape rows = batch_shape(values);
  const int64_t n = core_size(values);
  require(n > kLeaf && n - 1 <= INT32_MAX, "4097 to 2^31 values");
  common_dtype(values, *out);
  require(ffi::ByteWidth(values.element_type()) == sizeof(uint32_t), "32-bit values");
  const UniformCall call{row_count(rows),
                         n,
                         n,
                         read_keys(rows, keys, positions),
                         {read_result(rows, out, n), false},
                         read_workspace(rows, workspace),
                         static_cast<const uint32_t*>(values.untyped_data())};
  if (call.rows > 0) backend::randperm(context, call);
}

void randint(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions, AnyOutput out,
             int64_t n) {
  const UniformCall call = read_uniform(keys, positions, out, n);
  if (call.rows > 0) backend::randint(context, call);
}

const Target<randperm> kRandperm("jaxfix_randperm", "n");
const Target<permute> kPermute("jaxfix_permute");
const Target<randint> kRandint("jaxfix_randint", "n");

}  // namespace
}  // namespace jaxfix
