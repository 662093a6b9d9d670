// A call's arrays and attributes by name, once they have been checked against its signature.
//
// An operand is broadcast along a batch axis whose size differs from the result's: it holds one row
// there, or on a mesh a few copies of it. Sizes come from the arrays alone, so shards and symbolic
// shapes need nothing more.
#pragma once

#include "core/base/buffers.h"
#include "core/base/row_map.h"
#include "core/base/signature.h"

namespace jaxfix {

inline void require(bool holds, const char* expectation) {
  if (!holds) throw std::invalid_argument(std::string("expected ") + expectation);
}

// Sizes that something else owns.
struct Shape {
  const int64_t* sizes = nullptr;
  int rank = 0;

  Shape() = default;
  Shape(const int64_t* sizes, int rank) : sizes(sizes), rank(rank) {}
  Shape(const std::vector<int64_t>& sizes) : Shape(sizes.data(), static_cast<int>(sizes.size())) {}

  int64_t operator[](int axis) const { return sizes[axis]; }
  std::vector<int64_t> copy() const { return {sizes, sizes + rank}; }

  int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }
};

// Maps a row of `from` to the row of `to` with the same index on the axes that both span. With
// `last_is_longer`, `to` spans its last axis though it has more rows there.
RowMap map_rows(Shape from, Shape to, bool last_is_longer = false);

struct Array {
  DType dtype;
  Shape shape;
  void* data;
};

class Arguments {
 public:
  static constexpr int kMostArrays = 20, kMostNumbers = 16;

  // A handler adds these in the signature's order, the results first. Each throws on a mismatch.
  void add_result(const Port& port, const Array& array);
  void add_operand(const Port& port, const Array& array);
  void add_scratch(const ScratchPort& port, const Array& array);
  void add_number(Name name, int64_t value);
  void require_dtypes() const;

  // The batch axes of the results.
  Shape rows() const { return rows_; }
  Shape rows_of(Name name) const { return {array(name).shape.sizes, rows_.rank}; }

  bool has(Name name) const { return find(name) != nullptr; }
  const Array& array(Name name) const;
  DType dtype(Name name) const { return array(name).dtype; }

  // An attribute, or the size of a core axis.
  int64_t operator[](Name name) const;

  // An optional operand or result that was left out has no data.
  Operand operand(Name name) const { return operand(name, rows_); }
  Operand operand(Name name, Shape under) const {
    const Array* found = find(name);
    if (!found) return {};
    return {found->data, map_rows(under, {found->shape.sizes, under.rank})};
  }

  template <class T = void>
  T* result(Name name) const {
    const Array* found = find(name);
    return found ? static_cast<T*>(found->data) : nullptr;
  }

  Indices indices(Name name) const { return {result(name), dtype(name) == DType::kS64}; }

  Workspace scratch(Name name) const {
    return {result<uint8_t>(name), array(name).shape[rows_.rank]};
  }

 private:
  struct NamedArray {
    Name name;
    const Port* port;
    Array array;
  };
  struct Number {
    Name name;
    int64_t value;
  };

  const Array* find(Name name) const;

  Shape rows_;
  int array_count_ = 0, number_count_ = 0;
  NamedArray arrays_[kMostArrays];
  Number numbers_[kMostNumbers];
};

}  // namespace jaxfix
