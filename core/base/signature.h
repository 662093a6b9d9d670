// How an op states its operands, results, attributes and scratch. The FFI handler, its checks and
// the Python primitive all come from this.
//
// Every array of a call has the same number of batch axes, and then its core axes. A scalar core is
// one axis of size 1. Exported programs call targets by name and pass arrays by position, so a
// signature grows only by attributes, and by optional operands and results at the end.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtypes.h"

namespace jaxfix {

using Name = std::string_view;
using DTypes = std::vector<DType>;

struct Port {
  Name name;
  DTypes dtypes;                // Python chooses among a result's by its parameter `dtype`.
  std::vector<Name> core = {};  // Axes of one name have one size. A digit is that size.
  Name like = {};               // The operand whose dtype it has.
  bool is_optional = false;     // Python asks for such a result by a parameter of its name.
  bool is_in_place = false;     // A result that starts as, and may be, the operand it is `like`.

  Port optional() const { return {name, dtypes, core, like, true}; }
};

inline Port like(Name operand, Name name, std::vector<Name> core = {}) {
  return {name, {}, std::move(core), operand};
}

inline Port in_place(const Port& operand, Name name) {
  return {name, {}, operand.core, operand.name, false, true};
}

inline DTypes floats() { return {DType::kF16, DType::kBF16, DType::kF32, DType::kF64}; }
inline DTypes indices() { return {DType::kS32, DType::kS64}; }

// Each row's code for what is wrong with it, or 0.
inline Port faults_port() { return {"faults", {DType::kU8}}; }

// An integer or a flag. A call that leaves it out gets 0.
struct Attribute {
  Name name;
  bool is_flag = false;
};

// A call's core axes and Python parameters by name, and its "sharers": see ScratchPort.
using Sizes = std::map<std::string, int64_t, std::less<>>;

// A GPU's scratch. It has a row for each row that the `operands` broadcast to, or with none named
// for each row of the call. So many result rows, its sharers, read one.
struct ScratchPort {
  Name name;
  int64_t (*row_bytes)(const Sizes&);
  std::vector<Name> operands = {};
};

struct Signature {
  Name name;
  std::vector<Port> operands;
  std::vector<Port> results;
  std::vector<Attribute> attributes = {};
  std::vector<ScratchPort> scratch = {};
};

}  // namespace jaxfix
