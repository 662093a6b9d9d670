// Neighbouring trees of a tier, worked level by level so that even their tops fill the SIMD lanes.
#pragma once

#include "core/counts/tiers.h"
#include "cpu/counts/binomials.h"

namespace jaxfix::cpu {

// The levels lie one after another, the roots first. A node holds its subtotal until its parent is
// split, and then its count.
class Forest {
 public:
  static constexpr int kMostLeaves = 2 << kTallestTree;
  static constexpr int kMostTrees = 256;

  static int capacity(const Tier& tier) { return min(kMostLeaves >> tier.height, kMostTrees); }

  Forest(const CountsCall& call, const Tier& tier) : call_(call), tier_(tier) {}

  // Takes `count` trees from number `first`, and sums their leaves.
  void sum(int64_t first, int count) {
    count_ = count;
    for (int t = 0; t < count; ++t) trees_[t] = Tree(call_, tier_, first + t);
    visit_leaf_type(call_, tier_, [&](auto leaf) { load<decltype(leaf)>(); });
    for (int height = 1; height <= tier_.height; ++height) {
      const double* __restrict children = level(height - 1);
      double* __restrict parents = level(height);
      for (int i = 0, end = width(height); i < end; ++i) {
        parents[i] = (Subtotal{children[2 * i]} + Subtotal{children[2 * i + 1]}).value;
      }
    }
  }

  void store_subtotals() {
    for (int t = 0; t < count_; ++t) trees_[t].root(call_, tier_) = level(tier_.height)[t];
  }

  void split_and_store() {
    double* roots = level(tier_.height);
    for (int t = 0; t < count_; ++t) roots[t] = trees_[t].take_count(call_, tier_, {roots[t]});
    seed();
    for (int height = tier_.height; height > 0; --height) {
      for (int first = 0; first < width(height); first += kBatch) {
        split(height, first, min(kBatch, width(height) - first));
      }
    }
    store_counts();
  }

 private:
  static constexpr int kBatch = BinomialQueue::kCapacity;

  int width(int height) const { return count_ << (tier_.height - height); }
  double* level(int height) { return nodes_ + width(height); }

  template <class Leaf>
  void load() {
    for (int t = 0; t < count_; ++t) {
      const Leaf* __restrict leaves = trees_[t].first_of<Leaf>(call_, tier_);
      double* __restrict nodes = level(0) + (t << tier_.height);
      const int size = trees_[t].leaves;
      for (int i = 0; i < size; ++i) nodes[i] = Subtotal::of(leaves[i]).value;
      std::fill(nodes + size, nodes + (1 << tier_.height), 0.0);
    }
  }

  void seed() {
    for (int first = 0; first < count_; first += kWordLanes) {
      const StreamOf<WordLanes> streams =
          streams_of(call_.keys, [&](int i) { return trees_[min(first + i, count_ - 1)].row; });
      for (int i = 0; i < kWordLanes; ++i) {
        for (int word = 0; word < 4; ++word) {
          streams_[first + i].seed.word[word] = lane(streams.seed.word[word], i);
        }
      }
    }
  }

  // Splits `size` nodes of a level, from `first`.
  void split(int height, int first, int size) {
    const double* __restrict counts = level(height) + first;
    double* __restrict children = level(height - 1) + 2 * first;
    double odds[kBatch], drawn[kBatch];
    int64_t left_is_lighter[kBatch], by_search[kBatch], by_hat[kBatch];
    for (int i = 0; i < size; ++i) {
      const Fork fork({children[2 * i]}, {children[2 * i + 1]});
      const bool needed = needs_binomial(counts[i], fork.odds);
      const bool small = has_small_mean(counts[i], fork.odds);
      odds[i] = fork.odds, drawn[i] = 0, left_is_lighter[i] = fork.left_is_lighter;
      by_search[i] = needed & small, by_hat[i] = needed & !small;
    }
    const int depth = tier_.height - height;
    for (const bool small_means : {true, false}) {
      const int64_t* wanted = small_means ? by_search : by_hat;
      int places[kBatch], count = 0;
      for (int i = 0; i < size; ++i) places[count] = i, count += wanted[i];
      for (int j = 0; j < count; ++j) {
        const int i = places[j], t = (first + i) >> depth;
        const uint32_t node = (trees_[t].index << depth) + ((first + i) - (t << depth));
        queue_.push(i, streams_[t], node, counts[i], odds[i]);
      }
      queue_.draw(small_means, tier_.base + height, drawn);
    }
    for (int i = 0; i < size; ++i) {
      children[2 * i] = share_of(counts[i], drawn[i], left_is_lighter[i]);
      children[2 * i + 1] = share_of(counts[i], drawn[i], !left_is_lighter[i]);
    }
  }

  void store_counts() {
    const CountsCall call = call_;  // Copies, which the stores cannot be thought to change.
    const Tier tier = tier_;
    for (int t = 0; t < count_; ++t) {
      const Tree tree = trees_[t];
      const double* counts = level(0) + (t << tier.height);
      for (int i = 0; i < tree.leaves; ++i) tree.store(call, tier, i, counts[i]);
    }
  }

  const CountsCall& call_;
  const Tier& tier_;
  int count_ = 0;
  Tree trees_[kMostTrees];
  Stream streams_[kMostTrees];
  BinomialQueue queue_;
  alignas(64) double nodes_[2 * kMostLeaves];
};

}  // namespace jaxfix::cpu
