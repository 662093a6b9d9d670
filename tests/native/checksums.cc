// Prints a checksum of every CPU kernel's results, with no XLA or Python, so that it can be built
// for another processor and run under an emulator.
#include <cinttypes>
#include <cstdio>
#include <vector>

#include "core/ops/multinomial.h"
#include "core/ops/multinomial_counts.h"
#include "core/ops/multinomial_distinct.h"
#include "core/ops/polygamma.h"
#include "core/ops/randperm.h"
#include "core/ops/remainder.h"
#include "core/ops/resample.h"
#include "core/ops/sample_logits.h"
#include "core/ops/table.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {
namespace {

constexpr int64_t kCount = 20011;
constexpr uint32_t kKey[2] = {1, 2};
const Keys kKeys{{kKey, {}}, {kKey, {}}, 2, 0};

template <class T>
void report(const char* name, int variant, const std::vector<T>& values) {
  uint64_t sum = 0;
  for (const T value : values) {
    uint64_t bits = 0;
    if (widen(value) == widen(value)) memcpy(&bits, &value, sizeof(T));  // NaN payloads may differ.
    sum = (sum ^ bits) * 0x100000001b3 + (sum >> 32);
  }
  std::printf("%s/%d/%zu %016" PRIx64 "\n", name, variant, sizeof(T), sum);
}

uint64_t random_word(uint64_t i) { return word64(kKeys.stream(0), Purpose::kDraw, i); }

// Random bit patterns, between values of ordinary size.
template <class T>
std::vector<T> inputs(uint64_t seed, bool patterns) {
  std::vector<T> values(kCount);
  for (int64_t i = 0; i < kCount; ++i) {
    const uint64_t word = random_word(seed * kCount + i);
    memcpy(&values[i], &word, sizeof(T));
    if constexpr (kIsFloat<T>) {
      if (!patterns || i % 2) values[i] = narrow<T>(static_cast<int32_t>(word) * 0x1p-27);
    }
  }
  return values;
}

template <class T>
void report_elementwise(DType dtype) {
  const int variant = static_cast<int>(dtype);
  const std::vector<T> x = inputs<T>(0, true), y = inputs<T>(1, true);
  std::vector<T> first(kCount), second(kCount);
  remainder({}, {Division::kDivmod,
                 dtype,
                 kCount,
                 {x.data(), {}},
                 {y.data(), {}},
                 first.data(),
                 second.data()});
  report("floor_divide", variant, first);
  report("remainder", variant, second);
  if constexpr (kIsFloat<T>) {
    digamma({}, {dtype, kCount, x.data(), first.data()});
    report("digamma", variant, first);
    std::vector<int32_t> orders(kCount);
    for (int64_t i = 0; i < kCount; ++i) orders[i] = 1 + i / 1000;
    polygamma({}, {dtype, kCount, {orders.data(), {}}, {x.data(), {}}, first.data()});
    report("polygamma", variant, first);
  }
}

template <class T>
void report_sampling(DType dtype, bool log) {
  std::vector<T> values = inputs<T>(2, false);
  for (T& value : values) value = log ? value : narrow<T>(abs(widen(value)));
  std::vector<int32_t> out(999);
  Fault fault;
  const Operand weights{values.data(), {}};
  const Indices indices{out.data(), false};
  const int variant = 2 * static_cast<int>(dtype) + log;
  multinomial_distinct({}, {{dtype, log, 1, kCount, weights}, {999, kKeys, indices, &fault}, {}});
  report("multinomial_distinct", variant, out);

  SampleCall call{};
  call.dtype = dtype, call.log = log, call.classes = kCount, call.draws = 999;
  call.distributions = call.sharers = 1;
  call.weights = weights, call.keys = kKeys, call.out = indices, call.faults = &fault;
  for (int method = 0; method <= static_cast<int>(Method::kMultinomial); ++method) {
    call.method = static_cast<Method>(method);
    multinomial({}, call);
    report("multinomial", 10 * variant + method, out);
  }
  if (!log) return;
  const float temperature = 3, top_p = 0.9f;
  std::vector<float> logprob(1);
  call.method = Method::kIndependent, call.draws = 1, call.filters = kHasTopP;
  call.temperature.data = &temperature, call.top_p.data = &top_p, call.logprobs = logprob.data();
  multinomial({}, call);
  report("sample_logits", variant, logprob);
}

void report_counts_and_tables() {
  std::vector<float> values = inputs<float>(3, false);
  for (float& value : values) value = abs(value);
  WeightRows rows{DType::kF32, false, 1, kCount, {values.data(), {}}};
  std::vector<int64_t> out(kCount);
  const Indices indices{out.data(), true};
  Fault fault;
  for (const int64_t n : {kCount, int64_t{1} << 53}) {
    multinomial_counts({}, {rows, DType::kS64, {&n, {}}, n, kKeys, indices, &fault, {}});
    report("multinomial_counts", n > kCount, out);
  }
  const int64_t count = ceil_div(kCount, kTile);
  std::vector<uint64_t> run_ends(count * kTileRuns), tile_ends(count);
  std::vector<TileRecord> tiles(count);
  uint32_t scale[2];
  for (const bool log : {false, true}) {
    rows.log = log;
    table_build({}, {rows, {run_ends.data(), tiles.data(), tile_ends.data(), scale}});
    report("table_build", log, run_ends);
    const TableRows table{
        rows, {run_ends.data(), {}}, {tiles.data(), {}}, {tile_ends.data(), {}}, {scale, {}}};
    table_sample({}, {table, {kCount, kKeys, indices, &fault}});
    report("table_sample", log, out);
  }
}

void report_all() {
  for (int code = 0; code <= static_cast<int>(DType::kU64); ++code) {
    const DType dtype = static_cast<DType>(code);
    dispatch_real(dtype, [&](auto element) {
      using T = decltype(element);
      report_elementwise<T>(dtype);
      if constexpr (kIsFloat<T>) {
        for (const bool log : {false, true}) report_sampling<T>(dtype, log);
      }
    });
  }
  std::vector<int64_t> out(kCount);
  for (const int64_t n : {kCount, int64_t{3} << 61}) {
    const UniformCall call{1, n, kCount, kKeys, {out.data(), true}, {}};
    randperm({}, call);
    report("randperm", n > kCount, out);
    randint({}, call);
    report("randint", n > kCount, out);
  }
  report_counts_and_tables();
}

}  // namespace
}  // namespace jaxfix::cpu

int main() {
  const jaxfix::cpu::KeepSubnormals keep;
  jaxfix::cpu::report_all();
}
