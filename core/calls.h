// What a handler hands to a back end: raw pointers and sizes, already checked.
#pragma once

#include "core/dtypes.h"
#include "core/philox.h"
#include "core/row_map.h"

namespace jaxfix {

struct UnaryCall {
  DType dtype;
  int64_t count;
  const void* x;
  void* out;
};

struct PolygammaCall {
  DType dtype;
  int64_t count;
  Operand order;  // int32
  Operand x;
  void* out;
};

// kTruncDivide is the quotient that goes with fmod; only its derivative asks for it.
enum class Division { kRemainder, kFmod, kFloorDivide, kTruncDivide, kDivmod };

struct RemainderCall {
  Division division;
  DType dtype;
  int64_t count;
  Operand dividend;
  Operand divisor;
  void* quotient;
  void* remainder;
};

struct Keys {
  Operand words;      // uint32[..., word_count]
  Operand positions;  // uint32[..., position_words], low word first; missing words are 0
  int word_count;
  int position_words;

  JAXFIX_INLINE const uint32_t* words_of(int64_t row) const {
    return words.as<uint32_t>() + words.rows(row) * word_count;
  }

  JAXFIX_INLINE uint64_t position_of(int64_t row) const {
    const uint32_t* position = positions.as<uint32_t>() + positions.rows(row) * position_words;
    return join_words(position_words > 0 ? position[0] : 0, position_words > 1 ? position[1] : 0);
  }

  JAXFIX_INLINE Stream stream(int64_t row) const {
    const uint32_t* key = words_of(row);
    const uint64_t position = position_of(row);
    return Stream::seeded([key](int i) { return key[i]; }, word_count,
                          static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32));
  }
};

// An int32 or int64 result.
struct Indices {
  void* data;
  bool wide;

  JAXFIX_INLINE void store(int64_t at, int64_t index) const {
    if (wide) {
      static_cast<int64_t*>(data)[at] = index;
    } else {
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(index);
    }
  }
};

// Uninitialised device memory, 16-byte aligned in every row. CPU kernels use the heap instead.
struct Workspace {
  uint8_t* data = nullptr;
  int64_t row_bytes = 0;

  template <class T>
  JAXFIX_INLINE T* at(int64_t row, int64_t offset) const {
    return reinterpret_cast<T*>(data + row * row_bytes + offset);
  }
};

// Why a row's draws are invalid. jaxfix/_faults.py has the message for each.
enum class Fault : uint8_t {
  kNone,
  kNaN,
  kNegative,
  kInfinite,
  kNoMass,
  kTooFewClasses,
  kTemperature,
  kTopK,
  kTopP,
  kMinP,
};

// How draws with replacement are placed. Exported programs store these values.
enum class Method : int32_t { kIndependent, kSystematic, kStratified, kResidual, kSorted };

// Bits for the filters that a call was given. A row's own settings may still turn them off.
// kAlwaysTopK promises that none turns top-k off.
enum Filter : int { kHasTopK = 1, kHasTopP = 2, kHasMinP = 4, kAlwaysTopK = 8 };

JAXFIX_INLINE constexpr bool may_have_trials(int filters) {
  return (filters & (kHasTopP | kAlwaysTopK)) == kHasTopP;
}

// Result rows that read the same weights and settings share one distribution.
struct SampleCall {
  DType dtype;
  bool log;
  Method method = Method::kIndependent;
  int64_t classes;
  int64_t draws;
  int64_t distributions;
  int64_t sharers;
  RowMap distribution_rows;
  RowMap sharer_rows;

  // By distribution. The settings are null, except under sample_logits.
  Operand weights;
  Operand temperature;
  Operand top_k;
  Operand top_p;
  Operand min_p;
  int filters = 0;
  Workspace workspace;

  // By result row.
  Keys keys;
  Indices out;
  Fault* faults;
  float* logprobs = nullptr;
  Workspace row_workspace;

  JAXFIX_INLINE int64_t row(int64_t distribution, int64_t sharer) const {
    return distribution_rows(distribution) + sharer_rows(sharer);
  }

  template <class T>
  JAXFIX_INLINE const T* weights_of(int64_t distribution) const {
    return weights.as<T>() + weights.rows(distribution) * classes;
  }
};

// Draws without replacement. Every result row runs its own race.
struct RaceCall {
  DType dtype;
  bool log;
  int64_t rows;
  int64_t classes;
  int64_t draws;
  Operand weights;
  Keys keys;
  Indices out;
  Fault* faults;
  Workspace workspace;

  template <class T>
  JAXFIX_INLINE const T* weights_of(int64_t row) const {
    return weights.as<T>() + weights.rows(row) * classes;
  }
};

// `draws` integers below n in each row.
struct UniformCall {
  int64_t rows;
  int64_t n;
  int64_t draws;
  Keys keys;
  Indices out;
  Workspace workspace;
};

// Each back end defines Context and these functions. They throw if they cannot run, and never
// because of the values in a buffer. No call is empty.
struct Context;

void multinomial(const Context& context, const SampleCall& call);
void multinomial_distinct(const Context& context, const RaceCall& call);
void randperm(const Context& context, const UniformCall& call);
void randint(const Context& context, const UniformCall& call);
void remainder(const Context& context, const RemainderCall& call);
void digamma(const Context& context, const UnaryCall& call);
void trigamma(const Context& context, const UnaryCall& call);
void polygamma(const Context& context, const PolygammaCall& call);

}  // namespace jaxfix
