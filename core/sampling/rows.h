// Rows of weights or logits, and the draws that are wanted from them.
#pragma once

#include "core/base/buffers.h"
#include "core/base/dtypes.h"
#include "core/random/keys.h"

namespace jaxfix {

// Why a row's draws are invalid.
enum class Fault : uint8_t {
  kNone,
  kNaN,
  kNegative,
  kInfinite,
  kNoMass,
  kTooFewClasses,
  kTemperature,
  kTopP = 8,
  kMinP,
  kDraftToken,
  kCountTotal,
  kStaleSums,
};

inline constexpr int kMaskWordBits = 32;

// How every kernel reads a row. A class that the mask leaves out is -inf, whatever is stored there.
template <class T>
struct RowView {
  const T* stored;
  const uint32_t* mask;  // Or null.

  JAXFIX_INLINE bool has_mask() const { return kIsMasked<T> && mask; }

  // The low `count` bits say which of the classes from `first` are allowed. All must be in the row.
  JAXFIX_INLINE uint32_t allowed_from(uint32_t first, uint32_t count) const {
    if (!has_mask()) return UINT32_MAX;
    const uint32_t last = first + count - 1;
    return join_words(mask[first / kMaskWordBits], mask[last / kMaskWordBits]) >>
           first % kMaskWordBits;
  }

  JAXFIX_INLINE bool allows(uint32_t i) const { return allowed_from(i, 1) & 1; }

  JAXFIX_INLINE Wide<T> operator[](uint32_t i) const {
    const Wide<T> x = widen(stored[i]);
    return allows(i) ? x : -kInfinity<Wide<T>>;
  }
};

// A distribution is one row of weights, or with `log` of logits.
struct WeightRows {
  DType dtype;
  bool log;
  int64_t distributions;
  int64_t classes;
  Operand weights;
  Operand mask = {};   // Only the decoding ops take one.
  int64_t unread = 0;  // Values that are stored after each row's classes.
  int64_t mask_words = 0;

  template <class T>
  JAXFIX_INLINE RowView<T> view(int64_t distribution) const {
    RowView<T> row{weights.as<T>() + weights.rows(distribution) * (classes + unread), nullptr};
    if (kIsMasked<T> && mask.data)
      row.mask = mask.as<uint32_t>() + mask.rows(distribution) * mask_words;
    return row;
  }
};

inline Port weights_port(Name name) { return {name, floats(), {"classes"}}; }
inline Port mask_port() { return Port{"mask", {DType::kU32}, {"mask_words"}}.optional(); }

// The operand `name`, placed under the `distributions`. Its last axis has the classes.
inline WeightRows read_weights(const Arguments& arguments, Name name, Shape distributions,
                               bool log) {
  const Array& array = arguments.array(name);
  const int64_t classes = array.shape[array.shape.rank - 1];
  require(classes > 0 && classes <= INT32_MAX, "1 to 2^31 - 1 classes");
  return {array.dtype, log, distributions.count(), classes, arguments.operand(name, distributions)};
}

// The same for logits, with their mask if there is one.
inline WeightRows read_logits(const Arguments& arguments, Shape distributions) {
  WeightRows rows = read_weights(arguments, "logits", distributions, true);
  if (!arguments.has("mask")) return rows;
  rows.mask = arguments.operand("mask", distributions);
  rows.mask_words = arguments["mask_words"];
  require(rows.mask_words == ceil_div(rows.classes, kMaskWordBits), "a mask bit for each class");
  return rows;
}

// By result row.
struct Draws {
  int64_t draws;
  Keys keys;
  Indices out;
  Fault* faults;
};

inline Port draws_port() { return {"drawn", indices(), {"draws"}}; }

inline Draws read_draws(const Arguments& arguments) {
  const Array& drawn = arguments.array("drawn");
  const int64_t draws = drawn.shape[drawn.shape.rank - 1];
  require(draws > 0, "at least one draw");
  return {draws, read_keys(arguments), arguments.indices("drawn"),
          arguments.result<Fault>("faults")};
}

// A run is so many neighbouring classes, which one GPU thread takes.
inline constexpr int kRun = 16;

// A GPU has no workspace for a row up to this long: one block handles it, in shared memory.
inline constexpr int kShortRow = 4096;

// A long scan is cut into at most this many chunks, each with a sum.
JAXFIX_INLINE int64_t scan_chunks(int64_t length) {
  return min<int64_t>(ceil_div(length, 1024), 1024);
}

}  // namespace jaxfix
