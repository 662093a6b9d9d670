// The cases of WeightTable. Each builds one, may update it, and then reads it.
#include "core/ops/table.h"
#include "tests/native/calls.h"
#include "tests/native/checker.h"
#include "tests/native/rows.h"

namespace jaxfix::testing {
namespace {

struct TableShape {
  int64_t rows, classes, updates, draws;
};

// Updates that are compared and hashed, of every tile and of a few, and scans of every length.
constexpr TableShape kShapes[] = {{300, 1, 0, 1},
                                  {23, 17, 40, 33},
                                  {23, 513, 0, 300},
                                  {23, 4099, 3, 50},
                                  {23, 4099, 1024, 50},
                                  {23, 1500, 1025, 9},
                                  {3, 70001, 30, 5000},
                                  {140, 20001, 0, 7},
                                  {4001, 9, 5, 5},
                                  {1, (1 << 21) + 7, 256, 4096},
                                  {1, (1 << 21) + 7, 2000, 256}};
constexpr TableShape kLongRow = {1, 20000003, 256, 4096};

struct TableSteps {
  TableSetCall set;
  TableSampleCall sample;
  TableProbabilityCall probability;
};

template <class Context>
void run_steps(const Context& context, const TableSteps& steps) {
  table_build(context, steps.set);
  if (steps.set.list.count > 0) table_set(context, steps.set);
  table_sample(context, steps.sample);
  table_probability(context, steps.probability);
}

// Some repeat, some are outside the row, and some are where a bad row has its bad value.
Array class_lists(const TableShape& shape, int64_t count, bool wide) {
  return {wide ? DType::kS64 : DType::kS32, shape.rows * count, [=](void* out) {
            Random random(count);
            const int64_t n = shape.classes;
            for (int64_t i = 0; i < shape.rows * count; ++i) {
              const int64_t special = random.one_of<int64_t>({-1, 0, n / 2, n - 1, n});
              Indices{out, wide}.store(i, random.below(4) == 0 ? special : random.below(n));
            }
          }};
}

TableResult new_table(Memory& memory, const WeightRows& rows) {
  const TableWords words(rows.classes, rows.dtype == DType::kF64);
  const auto sums = [&](const char* name, int64_t size) {
    return memory.result(name, DType::kU32, rows.distributions, size);
  };
  return {rows,
          {static_cast<uint64_t*>(sums("run_ends", words.run_ends)),
           static_cast<TileRecord*>(sums("tiles", words.tiles)),
           static_cast<uint64_t*>(sums("tile_ends", words.tile_ends)),
           static_cast<uint32_t*>(sums("scale", words.scale))}};
}

TableRows as_operands(const TableResult& table) {
  const RowSums<uint32_t>& sums = table.first_row;
  const RowMap& map = table.weights.rows;
  return {table, {sums.run_ends, map}, {sums.tiles, map}, {sums.tile_ends, map}, {sums.scale, map}};
}

void check_shape(const Checker& checker, const TableShape& shape, DType dtype, bool log, int turn) {
  const auto [rows, classes, updates, draws] = shape;
  const int first_kind = dtype == DType::kF32 ? 0 : turn;
  const bool wide = turn % 3 == 0;
  const RowKinds kinds(dtype, classes, log), new_kinds(dtype, max<int64_t>(updates, 1), log);
  const Array weights = kinds.batch(rows, first_kind),
              values = new_kinds.batch(rows, first_kind + 1);
  const Array updated = class_lists(shape, values.count() / rows, wide);
  const Array asked = class_lists(shape, draws, wide);
  const KeyArrays keys(rows, turn);
  const Case which{
      text("table ", name_of(dtype), log ? " logits" : " weights", " rows=", rows,
           " classes=", classes, " updates=", updates, " draws=", draws, wide ? " wide" : ""),
      weights.count(), [=](int64_t row) { return RowKinds::name(first_kind + row); }};
  checker.check(which, JAXFIX_EITHER(run_steps), [&](Memory& memory) {
    const int64_t n = shape.rows;
    void* data = memory.updated("weights", weights, n);
    const TableResult table =
        new_table(memory, {dtype, log, n, shape.classes, {data, row_map(n, n)}});
    const Draws drawn{shape.draws, keys.in(memory), indices(memory, n, shape.draws, wide),
                      static_cast<Fault*>(memory.result("faults", DType::kU8, n, shape.draws))};
    return TableSteps{
        {table,
         data,
         {by_row(memory, updated, n), wide, shape.updates},
         by_row(memory, values, n),
         memory.workspace(n, SetLayout(shape.updates).bytes)},
        {as_operands(table), drawn, static_cast<Method>(turn / 3 % 3), shape.draws},
        {as_operands(table),
         {by_row(memory, asked, n), wide, shape.draws},
         static_cast<float*>(memory.result("probabilities", DType::kF32, n, shape.draws))}};
  });
}

void usual(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : kFloats) {
    for (const bool log : {false, true}) {
      for (const TableShape& shape : kShapes) check_shape(checker, shape, dtype, log, ++turn);
      if (dtype == DType::kF32) check_shape(checker, kLongRow, dtype, log, ++turn);
    }
  }
}

void at_limits(const Checker& checker) {
  for (const DrawShape& shape : edge_shapes(kEdgeRows, {1, 256, 1024, 1025, 1 << 20})) {
    check_shape(checker, {shape.distributions, shape.classes, shape.draws, shape.draws},
                DType::kF32, false, 1);
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
