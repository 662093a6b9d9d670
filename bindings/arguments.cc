#include "core/base/arguments.h"

#include <algorithm>

namespace jaxfix {
namespace {

void require_of(Name name, bool holds, const char* expectation) {
  if (!holds) require(false, (expectation + (" in " + std::string(name))).c_str());
}

int core_rank(const Port& port) { return std::max<int>(port.core.size(), 1); }

}  // namespace

RowMap map_rows(Shape from, Shape to, bool last_is_longer) {
  RowMap map;
  int64_t inner = 1, stride = 1;
  for (int axis = from.rank; axis-- > 0; inner *= from[axis], stride *= to[axis]) {
    require(from[axis] == 0 || to[axis] > 0, "a row to read");
    const bool is_longer = last_is_longer && axis == from.rank - 1 && to[axis] > from[axis];
    if (from[axis] == 1 || (to[axis] != from[axis] && !is_longer)) continue;
    RowMap::Group* last = map.group_count > 0 ? &map.groups[map.group_count - 1] : nullptr;
    if (last && last->inner * last->size == inner && last->stride * last->size == stride) {
      last->size *= from[axis];
    } else {
      require(map.group_count < RowMap::kMaxGroups,
              "an operand to span at most 6 separate groups of axes; broadcast it first");
      map.groups[map.group_count++] = {inner, from[axis], stride};
    }
  }
  const RowMap::Group& first = map.groups[0];
  map.identity = inner == 1 || (map.group_count == 1 && first.size == inner && first.stride == 1);
  return map;
}

void Arguments::add_result(const Port& port, const Array& array) {
  if (array_count_ == 0) rows_ = {array.shape.sizes, array.shape.rank - core_rank(port)};
  add_operand(port, array);
  require_of(port.name, std::equal(rows_.sizes, rows_.sizes + rows_.rank, array.shape.sizes),
             "the other results' batch axes");
}

void Arguments::add_operand(const Port& port, const Array& array) {
  require_of(port.name, rows_.rank >= 0 && array.shape.rank == rows_.rank + core_rank(port),
             "another rank");
  for (int i = 0; i < core_rank(port); ++i) {
    const Name axis = port.core.empty() ? "1" : port.core[i];
    const int64_t size = array.shape[rows_.rank + i];
    if (std::isdigit(axis[0])) {
      require_of(port.name, size == axis[0] - '0', "another size of core axis");
    } else {
      add_number(axis, size);
    }
  }
  require(array_count_ < kMostArrays, "fewer arrays");
  arrays_[array_count_++] = {port.name, &port, array};
}

// A plan checks the size, as it alone knows what it needs.
void Arguments::add_scratch(const ScratchPort& port, const Array& array) {
  const Shape shape = array.shape;
  require_of(port.name, shape.rank == rows_.rank + 1 && array.dtype == DType::kU8, "rows of bytes");
  require_of(port.name, shape[rows_.rank] % 16 == 0, "whole 16-byte words");
  for (int axis = 0; axis < rows_.rank; ++axis) {
    require_of(port.name, shape[axis] == rows_[axis] || (shape[axis] == 1 && port.operands.size()),
               "other batch axes");
  }
  require(array_count_ < kMostArrays, "fewer arrays");
  arrays_[array_count_++] = {port.name, nullptr, array};
}

void Arguments::add_number(Name name, int64_t value) {
  for (int i = 0; i < number_count_; ++i) {
    if (numbers_[i].name == name) return require_of(name, numbers_[i].value == value, "one size");
  }
  require(number_count_ < kMostNumbers, "fewer axes and attributes");
  numbers_[number_count_++] = {name, value};
}

void Arguments::require_dtypes() const {
  for (int i = 0; i < array_count_; ++i) {
    const auto& [name, port, own] = arrays_[i];
    if (!port) continue;
    const DTypes& allowed = port->dtypes;
    const bool fits = port->like.empty() ? std::count(allowed.begin(), allowed.end(), own.dtype)
                                         : own.dtype == dtype(port->like);
    require_of(name, fits, "another dtype");
  }
}

const Array* Arguments::find(Name name) const {
  for (int i = 0; i < array_count_; ++i) {
    if (arrays_[i].name == name) return &arrays_[i].array;
  }
  return nullptr;
}

const Array& Arguments::array(Name name) const {
  const Array* found = find(name);
  require_of(name, found, "an array");
  return *found;
}

int64_t Arguments::operator[](Name name) const {
  const Number* end = numbers_ + number_count_;
  const Number* found = std::find_if(numbers_, end, [&](auto& one) { return one.name == name; });
  require_of(name, found != end, "a size or an attribute");
  return found->value;
}

}  // namespace jaxfix
