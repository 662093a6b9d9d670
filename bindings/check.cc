#include "bindings/check.h"

#include <cstdio>

#include "bindings/backend.h"
#include "bindings/registry.h"

#ifdef JAXFIX_CUDA
#include "cuda/platform/verdict.h"
#endif

namespace jaxfix {
namespace {

thread_local int64_t passed = 0;

std::string line_of(Name text, int64_t number) {
  for (; number > 0; --number) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return std::string(text.substr(0, text.find('\n')));
}

// `found` is a code, and then an index.
[[noreturn]] void raise(const std::vector<int64_t>& found, Name messages) {
  std::string error = line_of(messages, 0);
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string field = "{" + std::to_string(i) + "}";
    const std::string value = i == 0 ? line_of(messages, found[0]) : std::to_string(found[i]);
    for (size_t at; (at = error.find(field)) != error.npos;) error.replace(at, field.size(), value);
  }
  throw std::invalid_argument(error);
}

void check_on_host(const ffi::AnyBuffer& faults, void* data, Name messages) {
  const auto sizes = faults.dimensions();
  if (faults.element_type() == ffi::U8)
    return raise_first_fault({DType::kU8, {sizes.begin(), int(sizes.size())}, data}, messages);
  require(faults.element_type() == ffi::U32 && faults.element_count() > 0, "a code and an index");
  const auto* found = static_cast<const uint32_t*>(data);
  if (found[0] != 0) raise({found, found + faults.element_count()}, messages);
}

void check(ExecutorValue executor, const ffi::AnyBuffer& faults, Name messages) {
#ifdef JAXFIX_CUDA
  if (!cuda::any_nonzero(executor, faults.untyped_data(), faults.size_bytes())) return;
  std::vector<uint32_t> copy(ceil_div(faults.size_bytes(), sizeof(uint32_t)));
  copy_bytes(executor, copy.data(), faults.untyped_data(), faults.size_bytes());
  cuda::check(cudaStreamSynchronize(executor));
  check_on_host(faults, copy.data(), messages);
#else
  static_cast<void>(executor);
  check_on_host(faults, faults.untyped_data(), messages);
#endif
}

// A device that raises `alone` may leave the others waiting, and its error then never surfaces.
ffi::Error check_and_pass(ExecutorValue executor, ffi::AnyBuffer faults, ffi::RemainingArgs values,
                          ffi::RemainingRets results, Name messages, bool alone) {
  const ffi::Error error = report_errors([&] {
    for (size_t i = 0; i < results.size(); ++i) {
      carry_over(executor, value_of(values.get<ffi::AnyBuffer>(i)),
                 *value_of(results.get<ffi::AnyBuffer>(i)));
    }
    check(executor, faults, messages);
    ++passed;
  });
  if (alone && error.failure()) std::fprintf(stderr, "%s\n", error.message().c_str());
  return error;
}

}  // namespace

int64_t checks_passed() { return passed; }

void raise_first_fault(const Array& faults, Name messages) {
  const auto* codes = static_cast<const uint8_t*>(faults.data);
  const int64_t count = faults.shape.count();
  if (count == 0 || (codes[0] == 0 && memcmp(codes, codes + 1, count - 1) == 0)) return;
  int64_t row = std::find_if(codes, codes + count, [](uint8_t code) { return code != 0; }) - codes;
  std::vector<int64_t> found(1 + faults.shape.rank, codes[row]);
  for (int axis = faults.shape.rank; axis-- > 0; row /= faults.shape[axis])
    found[1 + axis] = row % faults.shape[axis];
  raise(found, messages);
}

// It waits for the GPU, so it does not claim that a CUDA graph can hold it.
XLA_FFI_Error* jaxfix_check(XLA_FFI_CallFrame* frame) {
  static const auto* bound = ffi::Ffi::Bind()
                                 .Ctx<Executor>()
                                 .Arg<ffi::AnyBuffer>()
                                 .RemainingArgs()
                                 .RemainingRets()
                                 .Attr<Name>("messages")
                                 .Attr<bool>("alone")
                                 .To(check_and_pass)
                                 .release();
  return bound->Call(frame);
}

}  // namespace jaxfix
