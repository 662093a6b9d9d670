// Checks XLA buffers and reads them into the structs of core/ops/.
//
// Every buffer of a call has the same number of batch axes, and then one core axis. An operand is
// broadcast along a batch axis whose size differs from the result's: it holds one row there, or on
// a mesh a few copies of it. Sizes come from the buffers alone, so shards and symbolic shapes need
// nothing more.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "core/base/buffers.h"
#include "core/base/dtypes.h"
#include "core/random/keys.h"
#include "xla/ffi/api/ffi.h"

namespace jaxfix {

namespace ffi = xla::ffi;

// A target's parameters. XLA checks the dtype of those that name one.
using AnyInput = ffi::AnyBuffer;
using AnyOutput = ffi::Result<ffi::AnyBuffer>;
template <ffi::DataType kDType>
using Input = ffi::Buffer<kDType>;
template <ffi::DataType kDType>
using Output = ffi::ResultBuffer<kDType>;

using Shape = std::vector<int64_t>;

inline void require(bool holds, const char* expectation) {
  if (!holds) throw std::invalid_argument(std::string("expected ") + expectation);
}

inline DType dtype_of(const ffi::AnyBuffer& buffer) {
  using X = ffi::DataType;
  constexpr std::pair<X, DType> kDTypes[] = {
      {X::F32, DType::kF32}, {X::F64, DType::kF64}, {X::BF16, DType::kBF16}, {X::F16, DType::kF16},
      {X::S8, DType::kS8},   {X::S16, DType::kS16}, {X::S32, DType::kS32},   {X::S64, DType::kS64},
      {X::U8, DType::kU8},   {X::U16, DType::kU16}, {X::U32, DType::kU32},   {X::U64, DType::kU64},
  };
  for (const auto& [theirs, ours] : kDTypes) {
    if (buffer.element_type() == theirs) return ours;
  }
  throw std::invalid_argument("expected an integer or real floating-point buffer");
}

template <class Buffer>
int64_t core_size(const Buffer& buffer) {
  require(buffer.dimensions().size() > 0, "a core axis");
  return buffer.dimensions().back();
}

template <class Buffer>
Shape batch_shape(const Buffer& buffer) {
  require(buffer.dimensions().size() > 0, "a core axis");
  return Shape(buffer.dimensions().begin(), buffer.dimensions().end() - 1);
}

inline int64_t row_count(const Shape& shape) {
  int64_t rows = 1;
  for (const int64_t size : shape) rows *= size;
  return rows;
}

// Maps a row of `from` to the row of `to` with the same index on the axes that both span.
inline RowMap map_rows(const Shape& from, const Shape& to) {
  require(from.size() == to.size(), "the same number of batch axes in every buffer");
  RowMap map;
  int64_t inner = 1, stride = 1;
  for (size_t axis = from.size(); axis-- > 0; inner *= from[axis], stride *= to[axis]) {
    require(from[axis] == 0 || to[axis] > 0, "a row to read");
    if (from[axis] == 1 || to[axis] != from[axis]) continue;
    RowMap::Run* last = map.run_count > 0 ? &map.runs[map.run_count - 1] : nullptr;
    if (last && last->inner * last->size == inner && last->stride * last->size == stride) {
      last->size *= from[axis];
    } else {
      require(map.run_count < RowMap::kMaxRuns,
              "an operand to span at most 6 separate groups of axes; broadcast it first");
      map.runs[map.run_count++] = {inner, from[axis], stride};
    }
  }
  map.identity =
      inner == 1 || (map.run_count == 1 && map.runs[0].size == inner && map.runs[0].stride == 1);
  return map;
}

// An operand with `size` elements to a row, placed under `rows`.
template <class Buffer>
Operand read_operand(const Shape& rows, const Buffer& buffer, int64_t size = 1) {
  require(core_size(buffer) == size, "another size of core axis");
  return {buffer.untyped_data(), map_rows(rows, batch_shape(buffer))};
}

template <class Buffer>
void* read_result(const Shape& rows, ffi::Result<Buffer> result, int64_t size = 1) {
  require(batch_shape(*result) == rows, "results with equal batch axes");
  require(core_size(*result) == size, "another size of core axis");
  return result->untyped_data();
}

// The one dtype that all the buffers have.
template <class... Buffers>
DType common_dtype(const ffi::AnyBuffer& first, const Buffers&... others) {
  require(((others.element_type() == first.element_type()) && ...), "another operand dtype");
  return dtype_of(first);
}

inline Indices read_indices(AnyOutput result) {
  const DType dtype = dtype_of(*result);
  require(dtype == DType::kS32 || dtype == DType::kS64, "int32 or int64 indices");
  return {result->untyped_data(), dtype == DType::kS64};
}

inline Indices read_indices(const Shape& rows, AnyOutput result, int64_t size) {
  read_result(rows, result, size);
  return read_indices(result);
}

inline Keys read_keys(const Shape& rows, Input<ffi::U32> words, Input<ffi::U32> positions) {
  const int64_t word_count = core_size(words), position_words = core_size(positions);
  require(word_count > 0 && word_count < 256, "keys of 1 to 255 words");
  require(position_words <= 2, "positions of at most 2 words");
  return {read_operand(rows, words, word_count), read_operand(rows, positions, position_words),
          static_cast<int>(word_count), static_cast<int>(position_words)};
}

// The back end checks the size, as it alone knows what it needs.
inline Workspace read_workspace(const Shape& rows, Output<ffi::U8> result) {
  const int64_t bytes = core_size(*result);
  require(bytes % 16 == 0, "a workspace of whole 16-byte words");
  return {static_cast<uint8_t*>(read_result(rows, result, bytes)), bytes};
}

}  // namespace jaxfix
