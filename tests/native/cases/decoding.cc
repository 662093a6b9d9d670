// The cases of sample_logits with its default `ties` and `method`.
#include "tests/native/rows.h"
#include "tests/native/settings.h"

namespace jaxfix::testing {
namespace {

// Fewer for larger batches, and for the dtypes that models seldom use.
int rounds_for(DType dtype, int64_t rows, int64_t classes) {
  const bool usual = dtype == DType::kF32 || dtype == DType::kBF16;
  const int64_t elements = rows * classes, budget = usual ? 50'000'000 : 12'000'000;
  if (elements > budget) return 0;
  const int most = (classes > 4096 && rows <= 3 ? 4 : 2) * std::size(kFilterSets) / (usual ? 1 : 2);
  return std::clamp<int64_t>(budget / elements, 4, most);
}

void check_round(const Checker& checker, const RowKinds& kinds, DrawShape shape, int round,
                 int turn) {
  Random random(turn);
  const char* filter_names = kFilterSets[round % std::size(kFilterSets)].first;
  const int given = kFilterSets[round % std::size(kFilterSets)].second;
  const int filters = shape.classes > 1 ? given : given & ~kAlwaysTopK;
  const bool logprobs = round % 2;
  const int64_t many = shape.distributions <= 3 ? random.one_of({300, 5000}) : 5;
  if (shape.sharers == 1 && round >= 3 && random.below(4) == 0) {
    shape.sharers = random.one_of<int64_t>({2, 9, many});
  }
  shape.wide = random.below(4) == 0;
  const Array logits = kinds.batch(shape.distributions, turn);
  const RandomSettings settings(random, shape, filters);
  const SettingArrays arrays = settings.arrays();
  const KeyArrays keys(shape.rows(), turn);
  const MaskArray mask(shape.distributions, shape.classes, turn);

  Case which{text("sample_logits ", name_of(logits.dtype()), " rows=", shape.distributions,
                  " classes=", shape.classes, " keys=", shape.sharers, " filters=", filter_names,
                  logprobs ? " logprobs" : "", mask.name(), " case=", turn),
             max(logits.count(), shape.rows()), [&](int64_t row) {
               row %= shape.distributions;
               return RowKinds::name(turn + row) + settings.describe(row, filters);
             }};
  checker.check(which, JAXFIX_EITHER(sample_logits), [&](Memory& memory) {
    SampleCall call = decoding_call(memory, shape, logits, keys, arrays, filters, logprobs);
    mask.put(memory, call);
    return call;
  });
}

void usual(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : kFloats) {
    for (const int64_t classes : kVocabularies) {
      const RowKinds kinds(dtype, classes, true);
      // So many keys that threads share them.
      if (classes == 4097) check_round(checker, kinds, {3, classes, 1, 12001}, 0, 0);
      for (const int64_t rows : kBatches) {
        for (int round = 0; round < rounds_for(dtype, rows, classes); ++round) {
          check_round(checker, kinds, {rows, classes}, round, ++turn);
        }
      }
    }
  }
}

void at_limits(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : {DType::kBF16, DType::kF64}) {
    for (DrawShape shape : edge_shapes({1, 50, 5000})) {
      const RowKinds kinds(dtype, shape.classes, true);
      for (const int round : {0, 3, 4, 6, 8}) {
        for (const int64_t keys : {1, 9000}) {
          shape.sharers = keys;
          check_round(checker, kinds, shape, round, ++turn);
        }
      }
    }
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
