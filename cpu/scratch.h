// Memory that grows on demand and, unlike a vector's, is not cleared.
#pragma once

#include <cstdint>
#include <memory>

namespace jaxfix {

template <class T>
class Scratch {
 public:
  T* reserve(int64_t count) {
    if (count > capacity_) {
      data_.reset(new T[count]);
      capacity_ = count;
    }
    return data_.get();
  }

  T* data() const { return data_.get(); }

 private:
  std::unique_ptr<T[]> data_;
  int64_t capacity_ = 0;
};

}  // namespace jaxfix
