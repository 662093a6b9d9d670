// Memory that grows on demand and, unlike a vector's, is not cleared.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>

namespace jaxfix::cpu {

// Faults on small pages take a third of a large job's time. This is only advice, and may be
// refused.
inline void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  size_t room = bytes;
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, data, room)) {
    madvise(data, room / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

template <class T>
class Scratch {
 public:
  T* reserve(int64_t count) {
    if (count > capacity_) {
      data_.reset(new T[count]);
      capacity_ = count;
      ask_for_huge_pages(data_.get(), count * sizeof(T));
    }
    return data_.get();
  }

  T* data() const { return data_.get(); }

 private:
  std::unique_ptr<T[]> data_;
  int64_t capacity_ = 0;
};

}  // namespace jaxfix::cpu
