// Elementwise loops: threads, broadcasting and 16-bit conversion, a cache-sized block at a time.
#pragma once

#include <algorithm>

#include "core/base/dtypes.h"
#include "core/base/row_map.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

inline constexpr int kBlock = 1024;

// Calls body(first, size) on blocks of at most kBlock elements that cover [0, count).
template <class Body>
void for_each_block(const Context& context, int64_t count, Body&& body) {
  parallel_for(context, count, kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kBlock) {
      body(first, static_cast<int>(std::min<int64_t>(kBlock, end - first)));
    }
  });
}

// The elements of an operand that lie under a block of the result, widened and side by side.
template <class T>
class InputBlock {
 public:
  InputBlock(const Operand& operand, int64_t first, int size) {
    const T* source = operand.as<T>();
    const RowMap& map = operand.rows;
    if (map.identity) {
      if constexpr (std::is_same_v<T, Wide<T>>) {
        data_ = source + first;
      } else {
        copy(source + first, 0, size);
      }
    } else if (map.is_constant()) {
      std::fill_n(buffer_, size, widen(*source));
    } else {
      int64_t left = map.stretch() - first % map.stretch();
      for (int done = 0; done < size; left = map.stretch()) {
        const int length = static_cast<int>(std::min<int64_t>(left, size - done));
        const T* start = source + map(first + done);
        if (map.repeats()) {
          std::fill_n(buffer_ + done, length, widen(*start));
        } else {
          copy(start, done, length);
        }
        done += length;
      }
    }
  }

  const Wide<T>* data() const { return data_; }

 private:
  void copy(const T* source, int at, int length) {
    for (int i = 0; i < length; ++i) buffer_[at + i] = widen(source[i]);
  }

  Wide<T> buffer_[kBlock];
  const Wide<T>* data_ = buffer_;
};

// Where to write a block of the result as wide values; they are narrowed at the end of the scope.
// A null `out` is a result that nobody wants.
template <class T>
class OutputBlock {
 public:
  OutputBlock(void* out, int64_t first, int size)
      : out_(out ? static_cast<T*>(out) + first : nullptr), size_(out ? size : 0) {}

  ~OutputBlock() {
    if constexpr (!std::is_same_v<T, Wide<T>>) {
      for (int i = 0; i < size_; ++i) out_[i] = narrow<T>(buffer_[i]);
    }
  }

  Wide<T>* data() {
    if constexpr (std::is_same_v<T, Wide<T>>) {
      return out_;
    } else {
      return buffer_;
    }
  }

 private:
  T* out_;
  int size_;
  Wide<T> buffer_[kBlock];
};

template <class V>
JAXFIX_INLINE V load(const Element<V>* from) {
  V v;
  memcpy(&v, from, sizeof(V));
  return v;
}

template <class V>
JAXFIX_INLINE void store(Element<V>* to, V v) {
  memcpy(to, &v, sizeof(V));
}

// Calls body(i, V{}) for each whole vector in [0, size), then body(i, scalar) for the rest.
template <class V, class Body>
JAXFIX_INLINE void for_each_vector(int size, Body&& body) {
  int i = 0;
  if constexpr (kLaneCount<V> > 1) {
    for (; i + kLaneCount<V> <= size; i += kLaneCount<V>) body(i, V{});
  }
  for (; i < size; ++i) body(i, Element<V>{});
}

}  // namespace jaxfix::cpu
