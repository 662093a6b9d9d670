#include "tests/native/every_kernel/memory.h"

#include <cstdlib>
#include <sstream>

#include "cuda/platform/context.h"

namespace jaxfix::testing {
namespace {

using cuda::check;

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
  void* data = nullptr;
  if (place_ == Place::kGpu) {
    check(cudaMalloc(&data, bytes));
    owned_.emplace_back(data, cudaFree);
  } else {
    data = std::malloc(bytes);
    owned_.emplace_back(data, std::free);
  }
  return static_cast<uint8_t*>(data);
}

const void* Memory::operand(const Array& array, int skew) {
  const int64_t offset = skew * size_of(array.dtype());
  if (place_ == Place::kHost) return array.data();
  uint8_t* data = allocate(offset + array.bytes()) + offset;
  if (place_ == Place::kGpu) {
    check(cudaMemcpy(data, array.data(), array.bytes(), cudaMemcpyHostToDevice));
  }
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
  restore(results_.back());
  return data;
}

void Memory::restore(const Result& result) const {
  if (result.initial == nullptr || place_ == Place::kNowhere) return;
  if (place_ == Place::kGpu) {
    check(cudaMemcpy(result.data, result.initial->data(), result.bytes(), cudaMemcpyHostToDevice));
  } else {
    memcpy(result.data, result.initial->data(), result.bytes());
  }
}

Workspace Memory::workspace(int64_t rows, int64_t row_bytes) {
  if (place_ == Place::kHost || row_bytes == 0) return {};
  return {static_cast<uint8_t*>(intermediate(rows * row_bytes)), row_bytes};
}

void* Memory::intermediate(int64_t bytes) {
  return workspaces_.emplace_back(allocate(bytes), bytes).first;
}

void Memory::fill_with_junk() {
  constexpr int kJunk[] = {0xff, 0x5a, 0x01, 0x7f, 0xc3};
  static int turn = 0;
  const int junk = kJunk[turn++ % std::size(kJunk)];
  for (const auto& [data, bytes] : workspaces_) check(cudaMemset(data, junk, bytes));
  // Neither -1 nor a NaN, which a result may rightly hold.
  for (const Result& result : results_) check(cudaMemset(result.data, 0xa5, result.bytes()));
  for (const Result& result : results_) restore(result);
}

std::optional<Difference> Memory::difference_from(const Memory& host) const {
  std::optional<Difference> first;
  for (size_t i = 0; i < results_.size() && !first; ++i) {
    const Result& result = results_[i];
    std::vector<uint8_t> got(result.bytes());
    check(cudaMemcpy(got.data(), result.data, got.size(), cudaMemcpyDeviceToHost));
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
