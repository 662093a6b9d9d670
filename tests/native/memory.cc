#include "tests/native/memory.h"

#include <cstdlib>
#include <sstream>
#include <utility>

#ifdef JAXFIX_CUDA
#include "cuda/platform/context.h"
#endif

namespace jaxfix::testing {
namespace {

template <class T>
void compare(const T* got, const T* expected, int64_t rows, int64_t length, const char* name,
             std::optional<Difference>& first) {
  std::ostringstream text;
  text.precision(sizeof(T) == 8 ? 17 : 9);
  int64_t first_row = 0, wrong_rows = 0;
  for (int64_t i = 0; i < rows * length; ++i) {
    const auto a = widen(got[i]), b = widen(expected[i]);
    if (memcmp(got + i, expected + i, sizeof(T)) == 0 || (a != a && b != b)) continue;
    if (wrong_rows++ == 0) {
      first_row = i / length;
      text << name << "[" << first_row << ", " << i % length << "] is " << +a << ", not " << +b;
    }
    i = (i / length + 1) * length - 1;
  }
  text << " (" << wrong_rows << " of " << rows << " rows differ)";
  if (wrong_rows > 0) first = Difference{first_row, text.str()};
}

}  // namespace

uint8_t* Memory::allocate(int64_t bytes) {
  if (bytes == 0) return nullptr;
  if (place_ == Place::kNowhere) {
    return reinterpret_cast<uint8_t*>(
        std::exchange(unused_address_, unused_address_ + round_up(bytes, 256)));
  }
#ifdef JAXFIX_CUDA
  if (place_ == Place::kGpu) {
    void* data = nullptr;
    cuda::check(cudaMalloc(&data, bytes));
    return static_cast<uint8_t*>(owned_.emplace_back(data, cudaFree).get());
  }
#endif
  return static_cast<uint8_t*>(owned_.emplace_back(std::malloc(bytes), std::free).get());
}

void Memory::copy(void* to, const void* from, int64_t bytes) const {
  if (bytes == 0) return;
  if (place_ == Place::kHost) memcpy(to, from, bytes);
#ifdef JAXFIX_CUDA
  if (place_ == Place::kGpu) cuda::check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
#endif
}

void Memory::set(void* data, int value, int64_t bytes) const {
  if (bytes == 0) return;
  if (place_ == Place::kHost) memset(data, value, bytes);
#ifdef JAXFIX_CUDA
  if (place_ == Place::kGpu) cuda::check(cudaMemset(data, value, bytes));
#endif
}

const void* Memory::operand(const Array& array, int skew) {
  const int64_t offset = skew * size_of(array.dtype());
  if (place_ == Place::kHost) return array.data();
  uint8_t* data = allocate(offset + array.bytes()) + offset;
  if (place_ == Place::kGpu) copy(data, array.data(), array.bytes());
  return data;
}

void* Memory::result(const char* name, DType dtype, int64_t rows, int64_t length, int skew) {
  const int64_t offset = skew * size_of(dtype);
  Result& result = results_.emplace_back(Result{name, dtype, rows, length, nullptr});
  return result.data = allocate(offset + result.bytes()) + offset;
}

void* Memory::updated(const char* name, const Array& initial, int64_t rows) {
  void* data = result(name, initial.dtype(), rows, initial.count() / rows);
  results_.back().initial = &initial;
  if (place_ != Place::kNowhere) restore_updated();
  return data;
}

void Memory::restore_updated() const {
  for (const Result& result : results_) {
    if (result.initial) copy(result.data, result.initial->data(), result.bytes());
  }
}

Workspace Memory::workspace(int64_t rows, int64_t row_bytes) {
  if (place_ == Place::kHost || row_bytes == 0) return {};
  return {static_cast<uint8_t*>(intermediate(rows * row_bytes)), row_bytes};
}

void* Memory::intermediate(int64_t bytes) {
  return workspaces_.emplace_back(allocate(bytes), bytes).first;
}

void Memory::fill_with_junk() const {
  constexpr int kJunk[] = {0xff, 0x5a, 0x01, 0x7f, 0xc3};
  static int turn = 0;
  const int junk = kJunk[turn++ % std::size(kJunk)];
  for (const auto& [data, bytes] : workspaces_) set(data, junk, bytes);
  // Neither -1 nor a NaN, which a result may rightly hold.
  for (const Result& result : results_) set(result.data, 0xa5, result.bytes());
  restore_updated();
}

uint64_t Memory::checksum() const {
  uint64_t sum = 0;
  for (const Result& result : results_) {
    dispatch_real(result.dtype, [&](auto element) {
      const auto* values = reinterpret_cast<const decltype(element)*>(result.data);
      sum = add_to_checksum(sum, values, result.rows * result.length);
    });
  }
  return sum;
}

std::optional<Difference> Memory::difference_from(const Memory& host) const {
  std::optional<Difference> first;
  for (size_t i = 0; i < results_.size() && !first; ++i) {
    const Result& result = results_[i];
    std::vector<uint8_t> got(result.bytes());
    copy(got.data(), result.data, got.size());
    if (memcmp(got.data(), host.results_[i].data, got.size()) == 0) continue;
    dispatch_real(result.dtype, [&](auto element) {
      using Items = const decltype(element)*;
      compare(reinterpret_cast<Items>(got.data()), reinterpret_cast<Items>(host.results_[i].data),
              result.rows, result.length, result.name, first);
    });
  }
  return first;
}

}  // namespace jaxfix::testing
