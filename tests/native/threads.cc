// Runs every CPU route on several threads, with no XLA or Python, for the thread sanitizer to
// watch. With --race it makes a race of its own, to show that the sanitizer would see one.
#include <chrono>
#include <iostream>
#include <mutex>
#include <numeric>
#include <thread>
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
#include "cpu/platform/context.h"

namespace jaxfix::cpu {
namespace {

constexpr int kThreads = 4;
constexpr int64_t kLong = 4 * kGrain + 7;  // Every loop over so many has several ranges.
constexpr const char* kThreadRoutes[] = {"cpu.threads.across_rows", "cpu.threads.nested",
                                         "cpu.threads.within_row"};

std::mutex routes_mutex;
std::set<std::string> offered, taken;
int failures = 0;

void record(const char* name, bool is_taken) {
  const std::lock_guard lock(routes_mutex);
  offered.insert(name);
  if (is_taken) taken.insert(name);
}

// Each task has a new thread, as a pool's queue would order tasks and so hide their races.
Context threaded(std::set<std::string, std::less<>> forced = {}) {
  return {kThreads,
          [](std::function<void()> task) { std::thread(std::move(task)).detach(); },
          {std::move(forced), {}, record}};
}

// Zeroed room for a call's results, which stays in place as more is taken.
struct Results {
  std::vector<std::vector<uint8_t>> buffers;

  template <class T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(buffers.emplace_back(count * sizeof(T)).data());
  }
};

// `run(context, results)` must give the same results however threads share its rows.
template <class Run>
void check(const std::string& name, Run run) {
  Results alone;
  run(Context{}, alone);
  for (const char* route : kThreadRoutes) {
    Results shared;
    run(threaded({route}), shared);
    if (shared.buffers == alone.buffers) continue;
    std::cout << name << " differs by " << route << "\n";
    ++failures;
  }
}

const RowMap kConstant{false};

RowMap strided(int64_t size, int64_t stride) { return {false, 1, {{1, size, stride}}}; }

// One key, and a position for each of up to kLong rows.
Keys keys() {
  static const uint32_t key[2] = {1, 2};
  static const std::vector<uint32_t> positions = [] {
    std::vector<uint32_t> all(kLong);
    for (int64_t i = 0; i < kLong; ++i) all[i] = i;
    return all;
  }();
  return {{key, kConstant}, {positions.data(), {}}, 2, 1};
}

// From 0 to 8.
std::vector<float> random_values(int64_t count) {
  const Stream stream = keys().stream(0);
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = word64(stream, Purpose::kDraw, i) * 0x1p-61f;
  return values;
}

struct Shape {
  int64_t rows, classes, draws, sharers = 1;
};

// Checks `op` on a call of this shape, which `finish(call, results)` completes.
template <class Call, class Finish>
void check_weighted(const std::string& name, void (*op)(const Context&, const Call&), Shape shape,
                    Finish finish) {
  const std::vector<float> weights = random_values(shape.rows * shape.classes);
  const std::string sizes = std::to_string(shape.rows) + "x" + std::to_string(shape.classes);
  check(name + " " + sizes, [&](const Context& context, Results& results) {
    const int64_t rows = shape.rows * shape.sharers;
    Call call{};
    call.dtype = DType::kF32;
    call.distributions = shape.rows;
    call.classes = shape.classes;
    call.weights = {weights.data(), {}};
    call.draws = shape.draws;
    call.keys = keys();
    call.out = {results.take<int32_t>(rows * shape.draws), false};
    call.faults = results.take<Fault>(rows);
    if constexpr (std::is_same_v<Call, SampleCall>) {
      call.sharers = shape.sharers;
      call.sharer_rows = strided(shape.sharers, shape.rows);
    }
    finish(call, results);
    op(context, call);
  });
}

void check_draws() {
  const auto as_is = [](auto&, Results&) {};
  for (const Shape shape : {Shape{kLong / 8, 9, 2}, Shape{2, 9, 1, kLong / 2}, Shape{3, kLong, 400},
                            Shape{3, kLong, kLong / 2}, Shape{2, 999, 3, kLong / 8}}) {
    check_weighted("multinomial", multinomial, shape, as_is);
  }
  for (const Shape shape : {Shape{kLong / 32, 9, 3}, Shape{3, kLong, 50}, Shape{2, kLong, kLong}}) {
    check_weighted("multinomial_distinct", multinomial_distinct, shape, as_is);
  }
  for (const Method method :
       {Method::kSystematic, Method::kStratified, Method::kResidual, Method::kMultinomial}) {
    check_weighted("resample", resample, {2, kLong / 2, kLong / 2, 3},
                   [=](SampleCall& call, Results&) { call.method = method; });
  }
}

// For up to 6 rows.
void set_filters(FilteredRows& rows, int ties) {
  static const float temperature = 0.8f, top_p = 0.9f, min_p = 0.01f;
  static const int32_t top_ks[] = {0, 50, 3000, 0, 1, 50};
  rows.log = true;
  rows.filters = kHasTopK | kHasTopP | kHasMinP | ties;
  rows.temperature = {&temperature, kConstant};
  rows.top_k = {top_ks, {}};
  rows.top_p = {&top_p, kConstant};
  rows.min_p = {&min_p, kConstant};
}

void check_decoding() {
  for (const bool logprobs : {false, true}) {
    const auto finish = [=](SampleCall& call, Results& results) {
      set_filters(call, logprobs ? kFirstTies : 0);
      if (logprobs) call.logprobs = results.take<float>(call.distributions * call.sharers);
    };
    for (const Shape shape : {Shape{3, kLong, 1}, Shape{3, 5000, 1, 9000}})
      check_weighted("sample_logits", sample_logits, shape, finish);
    for (const Shape shape : {Shape{3, kLong, 1}, Shape{3, 5000, 1, 40}})
      check_weighted("sample_gumbel", sample_gumbel, shape, finish);
  }
}

void check_counts() {
  static const int32_t n = 1000000;
  for (const Shape shape : {Shape{kLong / 4, 4, 0}, Shape{3, 2 * kLong, 0}}) {
    const std::vector<float> weights = random_values(shape.rows * shape.classes);
    const WeightRows rows{DType::kF32, false, shape.rows, shape.classes, {weights.data(), {}}};
    check("multinomial_counts", [&](const Context& context, Results& results) {
      const Indices out{results.take<int32_t>(weights.size()), false};
      Fault* faults = results.take<Fault>(shape.rows);
      multinomial_counts(context, {rows, DType::kS32, {&n, kConstant}, n, keys(), out, faults, {}});
    });
  }
}

// Builds a table, sets the classes that it draws, and reads their probabilities.
void use_a_table(const Context& context, Results& results, const Shape& shape) {
  const int64_t n = shape.rows;
  const std::vector<float> values = random_values(n * shape.classes);
  float* weights = results.take<float>(values.size());
  std::copy(values.begin(), values.end(), weights);
  const WeightRows rows{DType::kF32, false, n, shape.classes, {weights, {}}};
  const int64_t tiles = n * ceil_div(shape.classes, kTile);
  const RowSums<uint32_t> sums{results.take<uint64_t>(tiles * kTileRuns),
                               results.take<TileRecord>(tiles), results.take<uint64_t>(tiles),
                               results.take<uint32_t>(2 * n)};
  const TableRows table{
      rows, {sums.run_ends, {}}, {sums.tiles, {}}, {sums.tile_ends, {}}, {sums.scale, {}}};
  int32_t* drawn = results.take<int32_t>(n * shape.draws);
  const ClassList list{{drawn, {}}, false, shape.draws};
  table_build(context, {rows, sums});
  table_sample(context, {table, {shape.draws, keys(), {drawn, false}, results.take<Fault>(n)}});
  table_set(context, {{rows, sums}, weights, list, {values.data(), {}}, {}});
  table_probability(context, {table, list, results.take<float>(n * shape.draws)});
}

void check_tables() {
  for (const Shape shape : {Shape{kLong / 64, 9, 5}, Shape{3, kLong, kLong / 16}}) {
    check("table",
          [=](const Context& context, Results& results) { use_a_table(context, results, shape); });
  }
}

FilteredRows filtered_rows(const std::vector<float>& logits) {
  FilteredRows rows{};
  rows.dtype = DType::kF32;
  rows.distributions = logits.size() / kLong;
  rows.classes = kLong;
  rows.weights = {logits.data(), {}};
  set_filters(rows, kFirstTies);
  return rows;
}

void check_scores() {
  const std::vector<float> logits = random_values(3 * kLong);
  const FilteredRows rows = filtered_rows(logits);
  std::vector<int32_t> tokens(kLong);
  std::iota(tokens.begin(), tokens.end(), 0);
  check("scores", [&](const Context& context, Results& results) {
    const auto floats = [&](int64_t each) { return results.take<float>(3 * each); };
    const auto faults = [&] { return results.take<Fault>(3); };
    filter_logits(context, {rows, floats(kLong), faults(), {}});
    const KeptSetCall kept{rows,
                           floats(KeptSetCall::kLevels),
                           results.take<uint32_t>(3 * KeptSetCall::kWords),
                           faults(),
                           {}};
    kept_set(context, kept);
    token_logprobs(context, {rows.dtype,
                             3,
                             kLong,
                             kLong,
                             rows.weights,
                             rows.temperature,
                             {kept.levels, {}},
                             {kept.words, {}},
                             {tokens.data(), kConstant},
                             floats(kLong)});
    TopLogprobsCall top{rows, 20, floats(20), {results.take<int32_t>(3 * 20), false}, faults(), {}};
    top.filters = 0;
    top_logprobs(context, top);
  });
}

// Three requests of one draft each.
void check_speculation() {
  const std::vector<float> logits = random_values(6 * kLong);
  const int32_t drafts[] = {1, 2, -1};
  ModelRows target{filtered_rows(logits), 2, {}, {}}, draft = target;
  draft.positions = 1;
  check("verify_draft", [&](const Context& context, Results& results) {
    const auto out = [&](int64_t count) { return Indices{results.take<int32_t>(count), false}; };
    verify_draft(
        context,
        {3, 1, target, draft, keys(), {drafts, {}}, out(6), out(3), results.take<Fault>(3), {}});
  });
}

void check_shuffles() {
  constexpr int64_t kTwoLevels = (int64_t{kLeaf} << kMaxDigitBits) + 1;
  for (const Shape shape : {Shape{kLong / 8, 9, 9}, Shape{3, kLong, kLong},
                            Shape{1, kTwoLevels, kTwoLevels}, Shape{3, 9 * kLong, kLong}}) {
    check("randperm and randint", [=](const Context& context, Results& results) {
      const auto out = [&] { return Indices{results.take<int32_t>(shape.rows * shape.draws), 0}; };
      randperm(context, {shape.rows, shape.classes, shape.draws, keys(), out(), {}});
      randint(context, {shape.rows, shape.classes, shape.draws, keys(), out(), {}});
    });
  }
}

void check_elementwise() {
  const std::vector<float> x = random_values(2 * kLong);
  std::vector<int32_t> orders(kLong);
  for (int64_t i = 0; i < kLong; ++i) orders[i] = i % 3;
  check("elementwise", [&](const Context& context, Results& results) {
    const auto out = [&] { return results.take<float>(kLong); };
    const Operand first{x.data(), {}};
    for (const RowMap& map : {kConstant, strided(kLong, 1)}) {
      remainder(context,
                {Division::kDivmod, DType::kF32, kLong, first, {&x[kLong], map}, out(), out()});
    }
    digamma(context, {DType::kF32, kLong, x.data(), out()});
    polygamma(context, {DType::kF32, kLong, {orders.data(), {}}, first, out()});
  });
  // A 16-bit function makes its table on first use, which must be on several threads.
  std::vector<uint16_t> halves(kLong);
  trigamma(threaded(), {DType::kBF16, kLong, x.data(), halves.data()});
}

void race() {
  static volatile int64_t last;
  parallel_for(threaded(), kThreads, 1, [](int64_t begin, int64_t) {
    last = begin;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
  std::cout << last << "\n";
}

int check_all() {
  check_draws();
  check_decoding();
  check_counts();
  check_tables();
  check_scores();
  check_speculation();
  check_shuffles();
  check_elementwise();
  for (const std::string& route : offered) {
    if (taken.count(route)) continue;
    std::cout << "no case takes " << route << "\n";
    ++failures;
  }
  std::cout << taken.size() << " routes, " << failures << " failures\n";
  return failures > 0;
}

}  // namespace
}  // namespace jaxfix::cpu

int main(int count, char** arguments) {
  const jaxfix::cpu::KeepSubnormals keep;
  if (count == 1) return jaxfix::cpu::check_all();
  if (arguments[1] != std::string("--race")) return 2;
  jaxfix::cpu::race();
}
