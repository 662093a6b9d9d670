// A top-k by least score, in one pass. Its cutoff rules out the classes that can no longer win.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/distinct/estimates.h"

namespace jaxfix::cpu {

// Holds the `size` least scores seen, and some higher ones.
class TopK {
 public:
  // Among so many `classes`.
  TopK(int64_t size, int64_t classes) : size_(size) {
    scored_.reserve(std::min(2 * size + kTile, classes));
  }

  void reset() {
    scored_.clear();
    cutoff_ = kInfinity<float>;
  }

  int64_t size() const { return size_; }

  // Above log2 of any score that could still win.
  float cutoff() const { return cutoff_; }

  void add(const ScoredClass* scored, int64_t count) {
    scored_.insert(scored_.end(), scored, scored + count);
    if (scored_.size() >= 2 * size_) trim();
  }

  ScoredClass* data() { return scored_.data(); }
  int64_t count() const { return scored_.size(); }

 private:
  void trim() {
    std::nth_element(scored_.begin(), scored_.begin() + (size_ - 1), scored_.end());
    scored_.resize(size_);
    cutoff_ = log2_score_above(scored_.back().score);
  }

  const size_t size_;
  std::vector<ScoredClass> scored_;
  float cutoff_ = kInfinity<float>;
};

}  // namespace jaxfix::cpu
