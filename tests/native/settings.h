// The shapes and settings of the decoding ops' cases. There are too many combinations to try, so
// each case draws its settings at random, row by row.
#pragma once

#include "tests/native/calls.h"
#include "tests/native/checker.h"

namespace jaxfix::testing {

inline constexpr int64_t kVocabularies[] = {
    1, 2, 7, 33, 513, 1001, 4096, 4097, 12289, 50257, 250002, (1 << 19) + 1, (1 << 21) + 7};
inline constexpr int64_t kBatches[] = {1, 3, 23, 140};

// Odd in number, so that each meets both values of what alternates.
inline constexpr std::pair<const char*, int> kFilterSets[] = {
    {"top_p", kHasTopP},
    {"top_k,top_p", kHasTopK | kHasTopP},
    {"always_top_k,top_p", kAlwaysTopK | kHasTopK | kHasTopP},
    {"top_k,top_p,min_p", kHasTopK | kHasTopP | kHasMinP},
    {"min_p", kHasMinP},
    {"top_k", kHasTopK},
    {"none", 0},
    {"top_p,min_p", kHasTopP | kHasMinP},
    {"always_top_k", kAlwaysTopK | kHasTopK},
    {"top_k,min_p", kHasTopK | kHasMinP},
    {"always_top_k,top_p,min_p", kAlwaysTopK | kHasTopK | kHasTopP | kHasMinP}};

struct RandomSettings {
  std::vector<float> temperature, top_p, min_p;
  std::vector<int32_t> top_k;

  RandomSettings(Random& random, const DrawShape& shape, int filters) {
    constexpr float kInf = kInfinity<float>, kNan = kNaN<float>;
    const auto classes = static_cast<int32_t>(shape.classes);
    for (int64_t row = 0; row < shape.distributions; ++row) {
      temperature.push_back(random.below(4) > 0
                                ? random.one_of({1.f, 1.f, 0.7f, 0.1f, 2.f})
                                : random.one_of({0.f, 1e-42f, 1e-3f, 100.f, 3e38f, kInf}));
      const int32_t k = random.one_of({1, 2, 20, 50, 50, 64, 257, 1000, 1025, 5000, 40000,
                                       classes / 2, classes - 1, classes, 0, 0, 0, -1});
      top_k.push_back(filters & kAlwaysTopK && (k < 1 || k >= classes) ? min(50, classes - 1) : k);
      top_p.push_back(random.one_of(
          {0.f, 1e-30f, 0.01f, 0.3f, 0.5f, 0.8f, 0.9f, 0.9f, 0.95f, 0.999f, 0.99999994f, 1.f}));
      min_p.push_back(random.one_of({0.f, 0.f, 1e-30f, 1e-6f, 1e-3f, 0.05f, 0.5f, 1.f}));
      if (random.below(25) > 0) continue;
      float* bad = random.one_of({&temperature.back(), &top_p.back(), &min_p.back()});
      *bad = random.one_of({-0.5f, kNan, bad == &temperature.back() ? -kInf : 1.5f});
    }
  }

  SettingArrays arrays() const {
    return {{DType::kF32, temperature},
            {DType::kS32, top_k},
            {DType::kF32, top_p},
            {DType::kF32, min_p}};
  }

  std::string describe(int64_t row, int filters) const {
    return text(" temperature=", temperature[row],
                filters & kHasTopK ? text(" top_k=", top_k[row]) : "",
                filters & kHasTopP ? text(" top_p=", top_p[row]) : "",
                filters & kHasMinP ? text(" min_p=", min_p[row]) : "");
  }
};

}  // namespace jaxfix::testing
