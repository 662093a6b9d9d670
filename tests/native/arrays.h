// Operands on the host, and seeded random numbers to fill them with.
#pragma once

#include <functional>
#include <vector>

#include "core/base/dtype_names.h"

namespace jaxfix::testing {

inline constexpr DType kFloats[] = {DType::kF32, DType::kBF16, DType::kF16, DType::kF64};
inline constexpr DType kIntegers[] = {DType::kS8, DType::kS16, DType::kS32, DType::kS64,
                                      DType::kU8, DType::kU16, DType::kU32, DType::kU64};

inline int64_t size_of(DType dtype) {
  int64_t size = 0;
  dispatch_real(dtype, [&](auto element) { size = sizeof(element); });
  return size;
}

inline const char* name_of(DType dtype) { return kDTypeNames[static_cast<int>(dtype)]; }

template <class T>
uint64_t add_to_checksum(uint64_t sum, const T* values, int64_t count) {
  for (const T* value = values; value < values + count; ++value) {
    uint64_t bits = 0;
    if (widen(*value) == widen(*value))
      memcpy(&bits, value, sizeof(T));  // NaN payloads may differ.
    sum = (sum ^ bits) * 0x100000001b3 + (sum >> 32);
  }
  return sum;
}

// SplitMix64 (Steele, Lea and Flood, 2014).
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  int64_t below(int64_t n) { return multiply_high(bits(), n); }

  // Nearly normal: the sum of four uniform numbers.
  double normal() {
    const uint64_t x = bits();
    const int64_t sum = (x & 0xffff) + (x >> 16 & 0xffff) + (x >> 32 & 0xffff) + (x >> 48);
    return (sum - 131070) * (1 / 37837.0);
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t state_;
};

// Filled when it is first read, so that a case which is left out costs nothing.
class Array {
 public:
  Array(DType dtype, int64_t count, std::function<void(void*)> fill)
      : dtype_(dtype), count_(count), fill_(std::move(fill)) {}

  template <class T>
  Array(DType dtype, std::vector<T> items)
      : Array(dtype, items.size(),
              [items](void* out) { memcpy(out, items.data(), items.size() * sizeof(T)); }) {}

  DType dtype() const { return dtype_; }
  int64_t count() const { return count_; }
  int64_t bytes() const { return count_ * size_of(dtype_); }

  const uint8_t* data() const {
    if (data_.empty()) {
      data_.resize(bytes());
      fill_(data_.data());
    }
    return data_.data();
  }

 private:
  DType dtype_;
  int64_t count_;
  std::function<void(void*)> fill_;
  mutable std::vector<uint8_t> data_;
};

}  // namespace jaxfix::testing
