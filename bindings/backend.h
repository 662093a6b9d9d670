// What differs between the CPU's FFI handlers and CUDA's. Both are compiled from the same files.
#pragma once

#include <new>

#include "bindings/overrides.h"
#include "xla/ffi/api/ffi.h"

#ifdef JAXFIX_CUDA
#include "cuda/platform/context.h"
#else
#include "cpu/platform/context.h"
#endif

namespace jaxfix {

namespace ffi = xla::ffi;

#ifdef JAXFIX_CUDA
namespace backend = cuda;
using Executor = ffi::PlatformStream<cudaStream_t>;
using ExecutorValue = cudaStream_t;
inline constexpr std::initializer_list<ffi::Traits> kTraits = {ffi::Traits::kCmdBufferCompatible};

template <class Body>
void with_context(cudaStream_t stream, Body body) {
  body(cuda::Context{stream, overridden(cuda::current_device())});
}

inline void copy_bytes(cudaStream_t stream, void* to, const void* from, size_t bytes) {
  cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}
#else
namespace backend = cpu;
using Executor = ffi::ThreadPool;
using ExecutorValue = ffi::ThreadPool;
inline constexpr std::initializer_list<ffi::Traits> kTraits = {};

template <class Body>
void with_context(ffi::ThreadPool pool, Body body) {
  const cpu::KeepSubnormals keep;
  body(cpu::Context{std::max<int64_t>(1, pool.num_threads()),
                    [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); },
                    current_overrides()});
}

inline void copy_bytes(ffi::ThreadPool, void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
}
#endif

// XLA aliases such a pair, unless it has partitioned the call.
inline void carry_over(ExecutorValue executor, const ffi::AnyBuffer& from,
                       const ffi::AnyBuffer& to) {
  if (from.size_bytes() != to.size_bytes()) throw std::invalid_argument("expected equal sizes");
  if (from.untyped_data() != to.untyped_data() && to.size_bytes() > 0)
    copy_bytes(executor, to.untyped_data(), from.untyped_data(), to.size_bytes());
}

template <class T>
T value_of(ffi::ErrorOr<T> found) {
  if (found.has_error()) throw std::invalid_argument(found.error().message());
  return std::move(*found);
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

}  // namespace jaxfix
