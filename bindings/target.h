// Makes an FFI target of a function. Each file of bindings/ops/ is compiled once for the CPU and
// once for CUDA, and `backend` is that namespace.
//
// Exported programs call targets by name, so a target's operands, attributes and results never
// change. A different signature is a new target.
#pragma once

#include <new>

#include "bindings/buffers.h"
#include "bindings/overrides.h"
#include "bindings/registry.h"

#ifdef JAXFIX_CUDA
#include "cuda/platform/context.h"
#else
#include "cpu/platform/context.h"
#endif

namespace jaxfix {

#ifdef JAXFIX_CUDA
namespace backend = cuda;
#else
namespace backend = cpu;
#endif

using backend::Context;

namespace detail {

#ifdef JAXFIX_CUDA
using Executor = ffi::PlatformStream<cudaStream_t>;
inline constexpr std::initializer_list<ffi::Traits> kTraits = {ffi::Traits::kCmdBufferCompatible};

template <class Body>
void with_context(cudaStream_t stream, Body body) {
  body(Context{stream, overridden(cuda::current_device())});
}
#else
using Executor = ffi::ThreadPool;
inline constexpr std::initializer_list<ffi::Traits> kTraits = {};

template <class Body>
void with_context(ffi::ThreadPool pool, Body body) {
  const cpu::KeepSubnormals keep;
  body(Context{std::max<int64_t>(1, pool.num_threads()),
               [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); },
               current_overrides()});
}
#endif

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

template <class Buffer, class Binding>
auto bind_buffer(Binding&& binding, Buffer*) {
  return std::move(binding).template Arg<Buffer>();
}

template <class Buffer, class Binding>
auto bind_buffer(Binding&& binding, ffi::Result<Buffer>*) {
  return std::move(binding).template Ret<Buffer>();
}

// Binds parameters by their types. XLA's own inference cannot name a plain attribute.
template <class Binding, class First, class... Rest>
auto bind_parameters(Binding&& binding, const char* const* attributes, First*, Rest*... rest) {
  constexpr bool kAttribute = std::is_arithmetic_v<First>;
  const auto bind_first = [&] {
    if constexpr (kAttribute) {
      return std::move(binding).template Attr<First>(*attributes);
    } else {
      return bind_buffer(binding, static_cast<First*>(nullptr));
    }
  };
  if constexpr (sizeof...(Rest) == 0) {
    return bind_first();
  } else {
    return bind_parameters(bind_first(), attributes + kAttribute, rest...);
  }
}

// XLA takes a plain function, so each target keeps its handler in a static of its own.
template <auto kFunction, size_t kAttributes, class... Parameters>
XLA_FFI_Handler* make_handler(void (*)(const Context&, Parameters...),
                              const std::array<const char*, kAttributes>& attributes) {
  static_assert((std::is_arithmetic_v<Parameters> + ...) == kAttributes, "name each attribute");
  const auto run = [](auto executor, Parameters... arguments) {
    return report_errors([&] {
      with_context(executor, [&](const Context& context) { kFunction(context, arguments...); });
    });
  };
  static const auto* bound = bind_parameters(ffi::Ffi::Bind().Ctx<Executor>(), attributes.data(),
                                             static_cast<Parameters*>(nullptr)...)
                                 .To(run, kTraits)
                                 .release();
  return [](XLA_FFI_CallFrame* frame) { return bound->Call(frame); };
}

}  // namespace detail

// Registers kFunction(context, inputs..., outputs..., attributes...). Its parameters' types are
// the target's signature, and `attributes` are the names of the last ones.
template <auto kFunction>
struct Target {
  template <class... Names>
  explicit Target(const char* name, Names... attributes) {
    const std::array<const char*, sizeof...(Names)> names{attributes...};
    handlers()[name] = reinterpret_cast<void*>(detail::make_handler<kFunction>(kFunction, names));
  }
};

}  // namespace jaxfix
