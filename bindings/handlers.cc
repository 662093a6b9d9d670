// The FFI targets, compiled once for the CPU and once for CUDA.
//
// Exported programs call these by name, so a target's operands, attributes and results never
// change. A different signature is a new target.
#include "bindings/handlers.h"

#include <new>

#include "bindings/buffers.h"
#include "core/ops/multinomial.h"
#include "core/ops/multinomial_distinct.h"
#include "core/ops/polygamma.h"
#include "core/ops/randperm.h"
#include "core/ops/remainder.h"
#include "core/ops/resample.h"
#include "core/ops/sample_logits.h"

#ifdef JAXFIX_CUDA
#include "cuda/platform/context.h"
#else
#include "cpu/platform/context.h"
#endif

namespace jaxfix {
namespace {

#ifdef JAXFIX_CUDA
using namespace cuda;
#else
using namespace cpu;
#endif

template <void (*kFunction)(const Context&, const UnaryCall&)>
void unary_target(const Context& context, Buffer x, Result out) {
  const Shape shape = batch_shape(x);
  const DType dtype = dtype_of(x);
  const UnaryCall call{dtype, row_count(shape), read_operand(shape, x, dtype, 1).data,
                       read_result(shape, *out, dtype, 1)};
  if (call.count > 0) kFunction(context, call);
}

void polygamma_target(const Context& context, Buffer order, Buffer x, Result out) {
  const Shape shape = batch_shape(*out);
  const DType dtype = dtype_of(x);
  const PolygammaCall call{dtype, row_count(shape), read_operand(shape, order, DType::kS32, 1),
                           read_operand(shape, x, dtype, 1), read_result(shape, *out, dtype, 1)};
  if (call.count > 0) polygamma(context, call);
}

void divide(const Context& context, Division division, const Buffer& x, const Buffer& y,
            const Buffer* quotient, const Buffer* remainder_out) {
  const Shape shape = batch_shape(quotient ? *quotient : *remainder_out);
  const DType dtype = dtype_of(x);
  const RemainderCall call{division,
                           dtype,
                           row_count(shape),
                           read_operand(shape, x, dtype, 1),
                           read_operand(shape, y, dtype, 1),
                           quotient ? read_result(shape, *quotient, dtype, 1) : nullptr,
                           remainder_out ? read_result(shape, *remainder_out, dtype, 1) : nullptr};
  if (call.count > 0) remainder(context, call);
}

template <Division kDivision>
void remainder_target(const Context& context, Buffer x, Buffer y, Result out) {
  divide(context, kDivision, x, y, nullptr, &*out);
}

template <Division kDivision>
void quotient_target(const Context& context, Buffer x, Buffer y, Result out) {
  divide(context, kDivision, x, y, &*out, nullptr);
}

void divmod_target(const Context& context, Buffer x, Buffer y, Result quotient, Result rest) {
  divide(context, Division::kDivmod, x, y, &*quotient, &*rest);
}

// Fills in what draws with and without replacement have in common.
template <class Call>
Call read_weighted(const Shape& weight_rows, const Buffer& keys, const Buffer& positions,
                   const Buffer& weights, const Buffer& out, const Buffer& faults, bool log) {
  const Shape rows = batch_shape(out);
  Call call{};
  call.dtype = dtype_of(weights);
  call.log = log;
  call.classes = core_size(weights);
  call.draws = core_size(out);
  require(call.classes > 0 && call.classes <= INT32_MAX, "1 to 2^31 - 1 classes");
  require(call.draws > 0, "at least one draw");
  call.weights = read_operand(weight_rows, weights, call.dtype, call.classes);
  call.keys = read_keys(rows, keys, positions);
  call.out = read_indices(out);
  call.faults = static_cast<Fault*>(read_result(rows, faults, DType::kU8, 1));
  return call;
}

// The workspace has a row for each distribution, so its shape tells which rows share one.
SampleCall read_sample(const Buffer& keys, const Buffer& positions, const Buffer& weights,
                       const Buffer& out, const Buffer& faults, const Buffer& workspace, bool log) {
  const Shape rows = batch_shape(out), distributions = batch_shape(workspace);
  auto call = read_weighted<SampleCall>(distributions, keys, positions, weights, out, faults, log);
  call.distribution_rows = map_rows(distributions, rows);
  Shape sharers = rows;
  for (size_t axis = 0; axis < rows.size(); ++axis) {
    require(distributions[axis] == 1 || distributions[axis] == rows[axis],
            "a row per distribution");
    if (distributions[axis] != 1) sharers[axis] = 1;
  }
  call.sharer_rows = map_rows(sharers, rows);
  call.distributions = row_count(distributions);
  call.sharers = row_count(sharers);
  call.workspace = read_workspace(distributions, workspace);
  return call;
}

void sample(const Context& context, const SampleCall& call) {
  if (call.distributions > 0 && call.sharers > 0) multinomial(context, call);
}

void multinomial_target(const Context& context, Buffer keys, Buffer positions, Buffer weights,
                        Result out, Result faults, Result workspace, bool log) {
  sample(context, read_sample(keys, positions, weights, *out, *faults, *workspace, log));
}

void resample_target(const Context& context, Buffer keys, Buffer positions, Buffer weights,
                     Result out, Result faults, Result workspace, Result row_workspace, bool log,
                     int64_t method) {
  SampleCall call = read_sample(keys, positions, weights, *out, *faults, *workspace, log);
  require(method >= static_cast<int>(Method::kSystematic) &&
              method <= static_cast<int>(Method::kMultinomial),
          "a resampling method");
  require(call.draws <= INT32_MAX, "at most 2^31 - 1 draws");
  call.method = static_cast<Method>(method);
  call.row_workspace = read_workspace(batch_shape(*out), *row_workspace);
  sample(context, call);
}

// Without `logprob`, that result is left unwritten.
void sample_logits_target(const Context& context, Buffer keys, Buffer positions, Buffer logits,
                          Buffer temperature, Buffer top_k, Buffer top_p, Buffer min_p, Result out,
                          Result faults, Result logprobs, Result workspace, Result trials,
                          int64_t filters, bool logprob) {
  SampleCall call = read_sample(keys, positions, logits, *out, *faults, *workspace, true);
  require(call.draws == 1, "one draw");
  const Shape distributions = batch_shape(*workspace);
  call.temperature = read_operand(distributions, temperature, DType::kF32, 1);
  call.top_k = read_operand(distributions, top_k, DType::kS32, 1);
  call.top_p = read_operand(distributions, top_p, DType::kF32, 1);
  call.min_p = read_operand(distributions, min_p, DType::kF32, 1);
  call.filters = static_cast<int>(filters);
  call.row_workspace = read_workspace(batch_shape(*out), *trials);
  if (logprob) {
    call.logprobs = static_cast<float*>(read_result(batch_shape(*out), *logprobs, DType::kF32, 1));
  }
  sample(context, call);
}

void multinomial_distinct_target(const Context& context, Buffer keys, Buffer positions,
                                 Buffer weights, Result out, Result faults, Result workspace,
                                 bool log) {
  const Shape rows = batch_shape(*out);
  auto call = read_weighted<RaceCall>(rows, keys, positions, weights, *out, *faults, log);
  require(call.draws <= call.classes, "no more draws than classes");
  call.distributions = row_count(rows);
  call.workspace = read_workspace(rows, *workspace);
  if (call.distributions > 0) multinomial_distinct(context, call);
}

UniformCall read_uniform(const Buffer& keys, const Buffer& positions, const Buffer& out,
                         int64_t n) {
  const Shape rows = batch_shape(out);
  const UniformCall call{row_count(rows),   n, core_size(out), read_keys(rows, keys, positions),
                         read_indices(out), {}};
  require(n > 0 && (call.out.wide || n - 1 <= UINT32_MAX), "a positive n that the result holds");
  require(call.draws > 0, "at least one draw");
  return call;
}

void randperm_target(const Context& context, Buffer keys, Buffer positions, Result out,
                     Result workspace, int64_t n) {
  UniformCall call = read_uniform(keys, positions, *out, n);
  require(call.draws <= n && call.draws - 1 <= INT32_MAX, "at most n and at most 2^31 draws");
  call.workspace = read_workspace(batch_shape(*out), *workspace);
  if (call.rows > 0) randperm(context, call);
}

void randint_target(const Context& context, Buffer keys, Buffer positions, Result out, int64_t n) {
  const UniformCall call = read_uniform(keys, positions, *out, n);
  if (call.rows > 0) randint(context, call);
}

template <class Body>
ffi::Error report_errors(Body body) {
  try {
    body();
    return ffi::Error::Success();
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(std::string("jaxfix: ") + error.what());
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "jaxfix: Out of memory for scratch");
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string("jaxfix: ") + error.what());
  }
}

#ifdef JAXFIX_CUDA
using Executor = ffi::PlatformStream<cudaStream_t>;

template <auto kTarget, class... Arguments>
ffi::Error execute(cudaStream_t stream, Arguments... arguments) {
  return report_errors([&] { kTarget(Context{stream, current_device()}, arguments...); });
}
#else
using Executor = ffi::ThreadPool;

template <auto kTarget, class... Arguments>
ffi::Error execute(ffi::ThreadPool pool, Arguments... arguments) {
  return report_errors([&] {
    const KeepSubnormals keep;
    const Context context{std::max<int64_t>(1, pool.num_threads()),
                          [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); }};
    kTarget(context, arguments...);
  });
}
#endif

template <int kOperands, int kResults, class Binding>
auto add_buffers(Binding&& binding) {
  if constexpr (kOperands > 0) {
    return add_buffers<kOperands - 1, kResults>(std::move(binding).template Arg<Buffer>());
  } else if constexpr (kResults > 1) {
    return add_buffers<0, kResults - 1>(std::move(binding).template Ret<Buffer>());
  } else {
    return std::move(binding).template Ret<Buffer>();
  }
}

template <int kOperands, int kResults>
auto buffers() {
  return add_buffers<kOperands, kResults>(ffi::Ffi::Bind().Ctx<Executor>());
}

// XLA takes a plain function, so each target keeps its handler in a static of its own.
template <auto kTarget, class Binding>
void* handler(Binding&& binding) {
  const auto run = [](auto... arguments) { return execute<kTarget>(arguments...); };
#ifdef JAXFIX_CUDA
  static const auto* bound = binding.To(run, {ffi::Traits::kCmdBufferCompatible}).release();
#else
  static const auto* bound = binding.To(run).release();
#endif
  XLA_FFI_Handler* call = [](XLA_FFI_CallFrame* frame) { return bound->Call(frame); };
  return reinterpret_cast<void*>(call);
}

}  // namespace

std::vector<std::pair<const char*, void*>> handlers() {
  return {
      {"jaxfix_multinomial", handler<multinomial_target>(buffers<3, 3>().Attr<bool>("log"))},
      {"jaxfix_multinomial_distinct",
       handler<multinomial_distinct_target>(buffers<3, 3>().Attr<bool>("log"))},
      {"jaxfix_sample_logits", handler<sample_logits_target>(
                                   buffers<7, 5>().Attr<int64_t>("filters").Attr<bool>("logprob"))},
      {"jaxfix_resample",
       handler<resample_target>(buffers<3, 4>().Attr<bool>("log").Attr<int64_t>("method"))},
      {"jaxfix_randperm", handler<randperm_target>(buffers<2, 2>().Attr<int64_t>("n"))},
      {"jaxfix_randint", handler<randint_target>(buffers<2, 1>().Attr<int64_t>("n"))},
      {"jaxfix_remainder", handler<remainder_target<Division::kRemainder>>(buffers<2, 1>())},
      {"jaxfix_fmod", handler<remainder_target<Division::kFmod>>(buffers<2, 1>())},
      {"jaxfix_floor_divide", handler<quotient_target<Division::kFloorDivide>>(buffers<2, 1>())},
      {"jaxfix_trunc_divide", handler<quotient_target<Division::kTruncDivide>>(buffers<2, 1>())},
      {"jaxfix_divmod", handler<divmod_target>(buffers<2, 2>())},
      {"jaxfix_digamma", handler<unary_target<digamma>>(buffers<1, 1>())},
      {"jaxfix_trigamma", handler<unary_target<trigamma>>(buffers<1, 1>())},
      {"jaxfix_polygamma", handler<polygamma_target>(buffers<2, 1>())},
  };
}

}  // namespace jaxfix
