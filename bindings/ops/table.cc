#include "core/ops/table.h"

#include "bindings/sampling.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

using Sums = Input<ffi::U32>;
using NewSums = Output<ffi::U32>;

template <class T, class Void>
T* aligned(Void* data) {
  require(reinterpret_cast<uintptr_t>(data) % alignof(T) == 0, "aligned arrays in a table");
  return static_cast<T*>(data);
}

TableRows read_table(const Shape& rows, AnyInput weights, Sums run_ends, Sums tiles, Sums tile_ends,
                     Sums scale, bool log) {
  const WeightRows values = read_weights(rows, weights, log);
  const TableWords words(values.classes, values.dtype == DType::kF64);
  aligned<uint64_t>(run_ends.untyped_data());
  aligned<TileRecord>(tiles.untyped_data());
  aligned<uint64_t>(tile_ends.untyped_data());
  return {values, read_operand(rows, run_ends, words.run_ends),
          read_operand(rows, tiles, words.tiles), read_operand(rows, tile_ends, words.tile_ends),
          read_operand(rows, scale, words.scale)};
}

TableResult read_new_table(AnyInput weights, NewSums run_ends, NewSums tiles, NewSums tile_ends,
                           NewSums scale, bool log) {
  const Shape rows = batch_shape(*scale);
  const WeightRows values = read_weights(rows, weights, log);
  const TableWords words(values.classes, values.dtype == DType::kF64);
  return {values,
          {aligned<uint64_t>(read_result(rows, run_ends, words.run_ends)),
           aligned<TileRecord>(read_result(rows, tiles, words.tiles)),
           aligned<uint64_t>(read_result(rows, tile_ends, words.tile_ends)),
           aligned<uint32_t>(read_result(rows, scale, words.scale))}};
}

ClassList read_list(const Shape& rows, AnyInput indices) {
  const DType dtype = dtype_of(indices);
  const int64_t count = core_size(indices);
  require(dtype == DType::kS32 || dtype == DType::kS64, "int32 or int64 indices");
  require(count <= INT32_MAX, "at most 2^31 - 1 indices in a row");
  return {read_operand(rows, indices, count), dtype == DType::kS64, count};
}

void table_build(const Context& context, AnyInput weights, NewSums run_ends, NewSums tiles,
                 NewSums tile_ends, NewSums scale, bool log) {
  const TableResult call = read_new_table(weights, run_ends, tiles, tile_ends, scale, log);
  if (call.distributions > 0) backend::table_build(context, call);
}

void table_sample(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                  AnyInput weights, Sums run_ends, Sums tiles, Sums tile_ends, Sums scale,
                  AnyOutput out, Output<ffi::U8> faults, bool log) {
  const TableSampleCall call{
      read_table(batch_shape(*out), weights, run_ends, tiles, tile_ends, scale, log),
      read_draws(keys, positions, out, faults)};
  if (call.distributions > 0) backend::table_sample(context, call);
}

// Each of the table's arrays is aliased to its result, unless XLA has partitioned the call.
void table_set(const Context& context, AnyInput indices, AnyInput values, AnyInput weights,
               Sums run_ends, Sums tiles, Sums tile_ends, Sums scale, AnyOutput new_weights,
               NewSums new_run_ends, NewSums new_tiles, NewSums new_tile_ends, NewSums new_scale,
               Output<ffi::U8> workspace, bool log) {
  const Shape rows = batch_shape(*new_scale);
  const TableSetCall call{
      read_new_table(*new_weights, new_run_ends, new_tiles, new_tile_ends, new_scale, log),
      read_result(rows, new_weights, core_size(weights)), read_list(rows, indices),
      read_operand(rows, values, core_size(indices)), read_workspace(rows, workspace)};
  common_dtype(weights, values, *new_weights);
  if (call.distributions == 0) return;
  const auto bring = [&](const auto& array, auto& result) {
    const TableCopyCall copy{array.untyped_data(), result->untyped_data(), result->size_bytes()};
    require(array.size_bytes() == copy.bytes, "a table with the rows of its result");
    if (copy.from != copy.to) backend::table_copy(context, copy);
  };
  bring(weights, new_weights);
  bring(run_ends, new_run_ends);
  bring(tiles, new_tiles);
  bring(tile_ends, new_tile_ends);
  bring(scale, new_scale);
  if (call.list.count > 0) backend::table_set(context, call);
}

void table_probability(const Context& context, AnyInput indices, AnyInput weights, Sums run_ends,
                       Sums tiles, Sums tile_ends, Sums scale, Output<ffi::F32> out, bool log) {
  const Shape rows = batch_shape(*out);
  const TableProbabilityCall call{read_table(rows, weights, run_ends, tiles, tile_ends, scale, log),
                                  read_list(rows, indices),
                                  static_cast<float*>(read_result(rows, out, core_size(indices)))};
  if (call.distributions > 0 && call.list.count > 0) backend::table_probability(context, call);
}

const Target<table_build> kBuild("jaxfix_table_build", "log");
const Target<table_sample> kSample("jaxfix_table_sample", "log");
const Target<table_set> kSet("jaxfix_table_set", "log");
const Target<table_probability> kProbability("jaxfix_table_probability", "log");

}  // namespace
}  // namespace jaxfix
