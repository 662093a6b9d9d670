// What a race keeps its finishers in. Its cutoff rules out the classes that can no longer win.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/distinct/estimates.h"

namespace jaxfix::cpu {

// Holds the `size` earliest finishers seen, and some later ones.
class Leaders {
 public:
  // Of a field of `classes`.
  Leaders(int64_t size, int64_t classes) : size_(size) {
    finishers_.reserve(std::min(2 * size + kTile, classes));
  }

  void reset() {
    finishers_.clear();
    cutoff_ = kInfinity<float>;
  }

  int64_t size() const { return size_; }

  // Above log2 of any finishing time that could still lead.
  float cutoff() const { return cutoff_; }

  void add(const Finisher* finishers, int64_t count) {
    finishers_.insert(finishers_.end(), finishers, finishers + count);
    if (finishers_.size() >= 2 * size_) trim();
  }

  Finisher* data() { return finishers_.data(); }
  int64_t count() const { return finishers_.size(); }

 private:
  void trim() {
    std::nth_element(finishers_.begin(), finishers_.begin() + (size_ - 1), finishers_.end());
    finishers_.resize(size_);
    cutoff_ = latest_log2_time(finishers_.back().score);
  }

  const size_t size_;
  std::vector<Finisher> finishers_;
  float cutoff_ = kInfinity<float>;
};

}  // namespace jaxfix::cpu
