// Prints the checksums that tests/data/checksums.txt pins. Neither may change, and a new op adds
// nothing here.
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <vector>

#include "core/ops/filter_logits.h"
#include "core/ops/multinomial.h"
#include "core/ops/multinomial_counts.h"
#include "core/ops/multinomial_distinct.h"
#include "core/ops/polygamma.h"
#include "core/ops/randperm.h"
#include "core/ops/remainder.h"
#include "core/ops/resample.h"
#include "core/ops/sample_gumbel.h"
#include "core/ops/sample_logits.h"
#include "core/ops/table.h"
#include "core/ops/token_logprobs.h"
#include "core/ops/top_logprobs.h"
#include "core/ops/verify_draft.h"
#include "tests/native/modes.h"

namespace jaxfix::cpu {
namespace {

constexpr int64_t kCount = 20011;
constexpr uint32_t kKey[2] = {1, 2};
const Keys kKeys{{kKey, {}}, {kKey, {}}, 2, 0};

template <class T>
void report(const char* name, int variant, const std::vector<T>& values) {
  const uint64_t sum = testing::add_to_checksum(0, values.data(), values.size());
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
    (call.method == Method::kIndependent ? multinomial : resample)({}, call);
    report("multinomial", 10 * variant + method, out);
  }
  if (!log) return;
  const float temperature = 3, top_p = 0.9f;
  std::vector<float> logprob(1);
  call.method = Method::kIndependent, call.draws = 1, call.filters = kHasTopP;
  call.temperature.data = &temperature, call.top_p.data = &top_p, call.logprobs = logprob.data();
  sample_logits({}, call);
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

// On two rows of logits, each half of the inputs.
template <class T>
void report_decoding(DType dtype) {
  constexpr int64_t kClasses = kCount / 2;
  const int variant = static_cast<int>(dtype);
  const RowMap shared{false};
  const std::vector<T> logits = inputs<T>(3, false);
  const float temperature = 3, top_p = 0.9f;
  FilteredRows rows{};
  rows.dtype = dtype, rows.log = true, rows.distributions = 2, rows.classes = kClasses;
  rows.weights.data = logits.data(), rows.filters = kHasTopP | kFirstTies;
  rows.temperature = {&temperature, shared}, rows.top_p = {&top_p, shared};
  Fault faults[2];

  std::vector<T> filtered(2 * kClasses);
  filter_logits({}, {rows, filtered.data(), faults, {}});
  report("filter_logits", variant, filtered);

  Wide<T> levels[2 * KeptSetCall::kLevels];
  uint32_t words[2 * KeptSetCall::kWords];
  std::vector<int32_t> tokens(2 * kClasses);
  std::vector<float> logprobs(2 * kClasses);
  const Indices out{tokens.data(), false};
  std::iota(tokens.begin(), tokens.end(), 0);
  kept_set({}, {rows, levels, words, faults, {}});
  token_logprobs({}, {rows,
                      kClasses,
                      rows.temperature,
                      {levels, {}},
                      {words, {}},
                      {tokens.data(), shared},
                      logprobs.data()});
  report("token_logprobs", variant, logprobs);

  TopLogprobsCall top{rows, 99, logprobs.data(), out, faults, {}};
  top.filters = 0;
  top_logprobs({}, top);
  report("top_logprobs", variant, tokens);

  const Keys keys{{kKey, shared}, {kKey, shared}, 2, 0};
  SampleCall gumbel{};
  static_cast<FilteredRows&>(gumbel) = rows;
  gumbel.draws = gumbel.sharers = 1, gumbel.keys = keys, gumbel.out = out, gumbel.faults = faults;
  sample_gumbel({}, gumbel);
  report("sample_gumbel", variant, tokens);

  // The draft is the second row's likeliest token, and that row is its model.
  int32_t count, likeliest = tokens[top.count];
  ModelRows target{rows, 2, {}, {}}, draft{rows, 1, {}, {}};
  draft.weights.data = &logits[kClasses];
  verify_draft({}, {1, 1, target, draft, keys, {&likeliest, {}}, out, {&count, false}, faults, {}});
  report("verify_draft", variant, tokens);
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
  for (const DType dtype : {DType::kF16, DType::kBF16, DType::kF32, DType::kF64})
    dispatch_float(dtype, [&](auto element) { report_decoding<decltype(element)>(dtype); });
}

}  // namespace
}  // namespace jaxfix::cpu

bool jaxfix::testing::print_pinned_checksums(const Options&) {
  cpu::report_all();
  return true;
}
