// The tree of a long row is cut into tiers of small trees, each of which fits in fast memory.
//
// A tier's leaves are the weights, or the roots of the tier below. Those roots are kept in the
// workspace: first their subtotals on the way up, then their counts on the way down.
#pragma once

#include "core/counts/tree.h"

namespace jaxfix {

// `distributions` counts the result's rows: those that share weights share no work.
struct CountsCall : WeightRows {
  DType total_dtype;
  Operand totals;      // Each row's n.
  int64_t most_total;  // At most 2^53.
  Keys keys;
  Indices out;
  Fault* faults;
  Workspace workspace;
};

inline constexpr int kTallestTree = 11;
inline constexpr int kLowerTreeHeight = 9;

struct Tier {
  int base;    // The height of its leaves in the whole tree.
  int height;  // Of each of its trees.
  uint32_t leaves;
  uint32_t trees;  // Both in a row.
  int64_t leaf_offset;
  int64_t root_offset;

  JAXFIX_INLINE bool is_lowest() const { return base == 0; }
  JAXFIX_INLINE bool is_highest() const { return trees == 1; }
};

// From the lowest up, and the layout of a row's workspace.
struct Tiers : Layout {
  int count = 0;
  Tier tier[4] = {};

  explicit Tiers(int64_t classes) {
    int64_t leaves = classes, leaf_offset = 0;
    for (;; ++count) {
      const bool highest = leaves <= 1 << kTallestTree;
      const int height = highest ? bit_length(leaves - 1) : kLowerTreeHeight;
      const int64_t trees = ceil_div(leaves, 1 << height);
      const int64_t root_offset = highest ? 0 : reserve<double>(trees);
      tier[count] = {count * kLowerTreeHeight, height,      uint32_t(leaves),
                     uint32_t(trees),          leaf_offset, root_offset};
      if (highest) break;
      leaves = trees, leaf_offset = root_offset;
    }
    ++count;
  }
};

// Calls `visit` with a value of the type of a tier's leaves.
template <class Visit>
JAXFIX_INLINE void visit_leaf_type(const CountsCall& call, const Tier& tier, Visit visit) {
  if (!tier.is_lowest()) return visit(Subtotal{});
  if (call.dtype == DType::kF32) return visit(float{});
  if (call.dtype == DType::kF64) return visit(double{});
  if (call.dtype == DType::kBF16) return visit(BFloat16{});
  visit(Float16{});
}

// A row's n, or kNoCount unless it is a whole number from 0 to the call's limit.
JAXFIX_COLD double total_of(const CountsCall& call, int64_t row) {
  const int64_t at = call.totals.rows(row);
  if (call.total_dtype == DType::kS32 || call.total_dtype == DType::kS64) {
    const int64_t n = call.total_dtype == DType::kS32 ? call.totals.as<int32_t>()[at]
                                                      : call.totals.as<int64_t>()[at];
    return n >= 0 && n <= call.most_total ? static_cast<double>(n) : kNoCount;
  }
  const double n =
      call.total_dtype == DType::kF32 ? call.totals.as<float>()[at] : call.totals.as<double>()[at];
  return n >= 0 && n <= static_cast<double>(call.most_total) && n == floor(n) ? abs(n) : kNoCount;
}

// One tree of a tier. They are numbered through all the rows.
struct Tree {
  int64_t row;
  uint32_t index;  // In its row.
  int leaves;      // 0 past the last tree.

  Tree() = default;

  JAXFIX_INLINE Tree(const CountsCall& call, const Tier& tier, int64_t number) : Tree{} {
    if (number >= call.distributions * tier.trees) return;
    row = tier.is_highest() ? number : number / tier.trees;
    index = static_cast<uint32_t>(number - row * tier.trees);
    leaves = min(tier.leaves - first_leaf(tier), 1u << tier.height);
  }

  JAXFIX_INLINE uint32_t first_leaf(const Tier& tier) const { return index << tier.height; }

  template <class Leaf>
  JAXFIX_INLINE const Leaf* first_of(const CountsCall& call, const Tier& tier) const {
    if constexpr (std::is_same_v<Leaf, Subtotal>) {
      return call.workspace.at<Subtotal>(row, tier.leaf_offset) + first_leaf(tier);
    } else {
      return call.view<Leaf>(row).stored + first_leaf(tier);
    }
  }

  JAXFIX_INLINE double& root(const CountsCall& call, const Tier& tier) const {
    return call.workspace.at<Subtotal>(row, tier.root_offset)[index].value;
  }

  // The count to split. In the highest tier, this judges the row and writes its fault.
  JAXFIX_INLINE double take_count(const CountsCall& call, const Tier& tier, Subtotal sum) const {
    if (leaves == 0) return 0;
    if (!tier.is_highest()) return root(call, tier);
    const double n = total_of(call, row);
    const Fault of_weights = n == 0 && sum.value == 0 ? Fault::kNone : sum.fault();
    const Fault fault = n == kNoCount ? Fault::kCountTotal : of_weights;
    call.faults[row] = fault;
    return fault == Fault::kNone ? n : kNoCount;
  }

  JAXFIX_INLINE void store(const CountsCall& call, const Tier& tier, int leaf, double count) const {
    const int64_t at = int64_t{first_leaf(tier)} + leaf;
    if (tier.is_lowest()) {
      call.out.store(row * call.classes + at, static_cast<int64_t>(count));
    } else {
      call.workspace.at<Subtotal>(row, tier.leaf_offset)[at].value = count;
    }
  }
};

}  // namespace jaxfix
