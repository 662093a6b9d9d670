// The cases of multinomial, with and without replacement, and of resample.
#include "core/ops/multinomial.h"
#include "core/ops/multinomial_distinct.h"
#include "tests/native/calls.h"
#include "tests/native/checker.h"
#include "tests/native/rows.h"

namespace jaxfix::testing {
namespace {

// Distributions, classes, draws, and keys that share a distribution.
constexpr DrawShape kWithReplacement[] = {
    {300, 1, 1},           {300, 5, 2},        {23, 16, 1, 3},        {23, 33, 3},
    {3, 33, 50001},        {23, 200, 1},       {23, 1500, 300},       {140, 4096, 16},
    {23, 4099, 1},         {23, 4608, 3},      {23, 4099, 256},       {23, 4099, 1400},
    {3, 4099, 100, 3},     {23, 16387, 1400},  {1, 16387, 500001},    {140, 20001, 300},
    {3, 70001, 1},         {1, (1 << 19) + 1}, {2, (1 << 19) + 1, 2}, {1, (1 << 19) + 1, 3000},
    {1, (1 << 21) + 7, 2}, {8001, 9, 2},       {2, 9, 1, 20001},      {2, 999, 3, 8001}};

constexpr DrawShape kResampled[] = {
    {23, 7, 7},       {23, 2500, 2500, 2},  {3, 2500, 9},
    {23, 4099, 4099}, {3, 9001, 300},       {1, 70001, 70001},
    {23, 600, 9001},  {2, 20001, 20001, 3}, {1, (1 << 19) + 1, 70001}};

constexpr DrawShape kWithoutReplacement[] = {
    {300, 1, 1},      {23, 13, 13},     {23, 64, 5},       {23, 65, 65},   {23, 1001, 900},
    {23, 4096, 4096}, {23, 4099, 9},    {300, 9001, 9},    {23, 16387, 9}, {23, 16387, 16387},
    {23, 40001, 9},   {3, 70001, 2600}, {1, 70001, 20000}, {4001, 9, 3}};

// Blocks that list candidates in several turns, and two levels of partitioning.
constexpr DrawShape kLargeWithoutReplacement[] = {
    {120, 40001, 9000}, {120, 40001, 40001}, {1, (1 << 20) + 1, (1 << 20) + 1}};

// Batches of fewer rows than there are kinds start at another kind each time.
struct Operands {
  DrawShape shape;
  bool log;
  int first_kind;
  RowKinds kinds;
  Array weights;
  KeyArrays keys;

  Operands(const DrawShape& narrow, DType dtype, bool log, int turn)
      : shape(narrow),
        log(log),
        first_kind(dtype == DType::kF32 ? 0 : turn),
        kinds(dtype, shape.classes, log),
        weights(kinds.batch(shape.distributions, first_kind)),
        keys(shape.rows(), turn) {
    shape.wide = turn % 3 == 0;
  }

  Case as_case(const std::string& op) const {
    return {text(op, " ", name_of(weights.dtype()), log ? " logits" : " weights",
                 " rows=", shape.distributions, " classes=", shape.classes, " draws=", shape.draws,
                 " keys=", shape.sharers, shape.wide ? " wide" : ""),
            max(weights.count(), shape.rows() * shape.draws),
            [this](int64_t row) { return RowKinds::name(first_kind + row % shape.distributions); }};
  }
};

void check_with_replacement(const Checker& checker, const Operands& in) {
  checker.check(in.as_case("multinomial"), JAXFIX_EITHER(multinomial), [&](Memory& memory) {
    return sample_call(memory, in.shape, in.weights, in.log, in.keys, Method::kIndependent);
  });
}

void check_resampling(const Checker& checker, const Operands& in) {
  for (const auto& [name, method] : {std::pair{"systematic", Method::kSystematic},
                                     {"stratified", Method::kStratified},
                                     {"residual", Method::kResidual},
                                     {"sorted", Method::kMultinomial}}) {
    checker.check(in.as_case(text("resample_", name)), JAXFIX_EITHER(resample),
                  [&, method = method](Memory& memory) {
                    return sample_call(memory, in.shape, in.weights, in.log, in.keys, method);
                  });
  }
}

void check_without_replacement(const Checker& checker, const Operands& in) {
  checker.check(in.as_case("distinct"), JAXFIX_EITHER(multinomial_distinct), [&](Memory& memory) {
    auto call = weighted_call<DistinctCall>(memory, in.shape, in.weights, in.log, in.keys);
    const DistinctLayout layout(call.classes, call.draws);
    call.workspace = memory.workspace(call.distributions, layout.bytes);
    return call;
  });
}

void usual(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : kFloats) {
    for (const bool log : {false, true}) {
      const auto operands = [&](const DrawShape& shape) {
        return Operands(shape, dtype, log, ++turn);
      };
      for (const auto& shape : kWithReplacement) check_with_replacement(checker, operands(shape));
      for (const auto& shape : kResampled) check_resampling(checker, operands(shape));
      for (const auto& shape : kWithoutReplacement) {
        check_without_replacement(checker, operands(shape));
      }
      if (dtype != DType::kF32) continue;
      for (const auto& shape : kLargeWithoutReplacement) {
        check_without_replacement(checker, operands(shape));
      }
    }
  }
}

void at_limits(const Checker& checker) {
  int turn = 0;
  for (const DrawShape& shape : edge_shapes(kEdgeRows, kEdgeDraws)) {
    for (const DType dtype : {DType::kBF16, DType::kF32}) {
      check_with_replacement(checker, {shape, dtype, false, ++turn});
    }
    if (shape.distributions == 1 || shape.distributions == 133)
      check_resampling(checker, {shape, DType::kF32, false, ++turn});
  }
  for (const DrawShape& shape : edge_shapes({1, 50, 5000}, kEdgeDraws, /*distinct=*/true)) {
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      for (const bool log : {false, true})
        check_without_replacement(checker, {shape, dtype, log, ++turn});
    }
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
