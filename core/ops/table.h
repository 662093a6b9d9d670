#pragma once

#include <array>

#include "core/base/op.h"
#include "core/table/calls.h"

namespace jaxfix {

// `before`, and then a table's sums. Each is as long as TableWords says.
inline std::vector<Port> with_sums(std::vector<Port> before) {
  for (const Name name : {"run_ends", "tiles", "tile_ends", "scale"})
    before.push_back({name, {DType::kU32}, {name}});
  return before;
}

template <class T>
T* aligned_sums(const Arguments& arguments, Name name) {
  void* data = arguments.array(name).data;
  require(reinterpret_cast<uintptr_t>(data) % alignof(T) == 0, "aligned arrays in a table");
  return static_cast<T*>(data);
}

inline TableResult read_table_result(const Arguments& arguments, Name weights,
                                     const std::array<Name, 4>& sums) {
  const WeightRows rows = read_weights(arguments, weights, arguments.rows(), arguments["log"]);
  const TableWords words(rows.classes, rows.dtype == DType::kF64);
  require(arguments["run_ends"] == words.run_ends && arguments["tiles"] == words.tiles &&
              arguments["tile_ends"] == words.tile_ends && arguments["scale"] == words.scale,
          "sums that fit the weights");
  return {rows,
          {aligned_sums<uint64_t>(arguments, sums[0]), aligned_sums<TileRecord>(arguments, sums[1]),
           aligned_sums<uint64_t>(arguments, sums[2]), aligned_sums<uint32_t>(arguments, sums[3])}};
}

inline Signature table_build_signature() {
  return {"table_build", {weights_port("weights")}, with_sums({}), {{"log", true}}};
}

inline TableResult read_table_build(const Arguments& arguments) {
  return read_table_result(arguments, "weights", {"run_ends", "tiles", "tile_ends", "scale"});
}

inline TableRows read_table(const Arguments& arguments) {
  return {read_table_build(arguments), arguments.operand("run_ends"), arguments.operand("tiles"),
          arguments.operand("tile_ends"), arguments.operand("scale")};
}

inline Port class_list_port() { return {"indices", indices(), {"count"}}; }

inline ClassList read_class_list(const Arguments& arguments) {
  require(arguments["count"] <= INT32_MAX, "at most 2^31 - 1 indices in a row");
  return {arguments.operand("indices"), arguments.dtype("indices") == DType::kS64,
          arguments["count"]};
}

inline Signature table_sample_signature() {
  return {"table_sample",
          with_sums({key_port(), position_port(), weights_port("weights")}),
          {draws_port(), {"faults", {DType::kU8}, {"reports"}}},
          {{"log", true}, {"method"}}};
}

inline TableSampleCall read_table_sample(const Arguments& arguments) {
  const TableSampleCall call{read_table(arguments), read_draws(arguments),
                             static_cast<Method>(arguments["method"]), arguments["reports"]};
  require(call.method >= Method::kIndependent && call.method <= Method::kStratified,
          "a method that places each draw by itself");
  require(call.method == Method::kIndependent || call.draws <= INT32_MAX,
          "at most 2^31 - 1 strata");
  require(call.reports == 1 || call.reports == call.draws, "a fault a draw");
  return call;
}

inline Signature table_set_signature() {
  Signature signature{
      "table_set",
      with_sums({class_list_port(), like("weights", "values", {"count"}), weights_port("weights")}),
      {},
      {{"log", true}},
      {{"own", [](const Sizes& sizes) { return SetLayout(sizes.at("count")).bytes; }}}};
  const Port* leaf = &signature.operands[2];
  for (const Name name : {"new_weights", "new_run_ends", "new_tiles", "new_tile_ends", "new_scale"})
    signature.results.push_back(in_place(*leaf++, name));
  return signature;
}

inline TableSetCall read_table_set(const Arguments& arguments) {
  return {read_table_result(arguments, "new_weights",
                            {"new_run_ends", "new_tiles", "new_tile_ends", "new_scale"}),
          arguments.result("new_weights"), read_class_list(arguments), arguments.operand("values"),
          arguments.scratch("own")};
}

inline Signature table_probability_signature() {
  return {"table_probability",
          with_sums({class_list_port(), weights_port("weights")}),
          {{"probabilities", {DType::kF32}, {"count"}}},
          {{"log", true}}};
}

inline TableProbabilityCall read_table_probability(const Arguments& arguments) {
  return {read_table(arguments), read_class_list(arguments),
          arguments.result<float>("probabilities")};
}

JAXFIX_DECLARE_OP(table_build, TableResult);
JAXFIX_DECLARE_OP(table_sample, TableSampleCall);
JAXFIX_DECLARE_OP(table_set, TableSetCall);
JAXFIX_DECLARE_OP(table_probability, TableProbabilityCall);
JAXFIX_TARGET(table_build_signature(), read_table_build, table_build);
JAXFIX_TARGET(table_sample_signature(), read_table_sample, table_sample);
JAXFIX_TARGET(table_set_signature(), read_table_set, table_set);
JAXFIX_TARGET(table_probability_signature(), read_table_probability, table_probability);

}  // namespace jaxfix
