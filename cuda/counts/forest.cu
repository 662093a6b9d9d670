// A block's trees in shared memory, with a thread for each node of a level.
#include "cuda/counts/stages.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {

namespace {

__device__ double binomial(const Stream& stream, int height, uint32_t node, double n, double odds) {
  const auto first_accepted = [&](auto attempt) {
#pragma unroll 1
    for (uint32_t i = 0; i < kMostAttempts; ++i) {
      const Words<uint32_t> words = node_words(stream, height, node, i);
      const double k = attempt(open_unit<double>(join_words(words.word[0], words.word[1])),
                               open_unit<double>(join_words(words.word[2], words.word[3])));
      if (k != kRejected) return k;
    }
    return last_resort(n, odds);
  };
  if (has_small_mean(n, odds)) {
    const double none = chance_of_none(n, odds);
    return first_accepted([&](double u, double) { return attempt_by_search(n, odds, none, u); });
  }
  const Hat<double> hat(n, odds);
  return first_accepted([&](double u, double v) { return hat.attempt(u, v); });
}

// With the roots from `count_`, node i has children 2i and 2i + 1. A node holds its subtotal until
// its parent is split, and then its count. The whole block makes every call.
class Forest {
 public:
  __device__ __forceinline__ Forest(const CountsCall& call, const ForestPass& pass)
      : call_(call),
        tier_(pass.tier),
        count_(pass.block_trees),
        leaves_(count_ << tier_.height),
        nodes_(dynamic_shared<double>()),
        trees_(reinterpret_cast<PlantedTree*>(nodes_ + 2 * leaves_)) {}

  __device__ __forceinline__ void sum() {
    visit_leaf_type(call_, tier_, [&](auto leaf) { load<decltype(leaf)>(); });
    for (int width = leaves_ / 2; width >= count_; width /= 2) {
      __syncthreads();
      for_each(width, [&](int i) {
        const double2 children = children_of(width + i);
        nodes_[width + i] = (Subtotal{children.x} + Subtotal{children.y}).value;
      });
    }
    __syncthreads();
  }

  __device__ __forceinline__ void store_subtotals() const {
    for_each(count_, [&](int t) {
      if (trees_[t].leaves > 0) trees_[t].root(call_, tier_) = nodes_[count_ + t];
    });
  }

  __device__ __forceinline__ void split() {
    for_each(count_, [&](int t) {
      trees_[t].stream = call_.keys.stream(trees_[t].row);
      nodes_[count_ + t] = trees_[t].take_count(call_, tier_, {nodes_[count_ + t]});
    });
#pragma unroll 1
    for (int depth = 0; depth < tier_.height; ++depth) {
      __syncthreads();
      for_each(count_ << depth, [&](int i) { split_node(depth, i); });
    }
    __syncthreads();
  }

  __device__ __forceinline__ void store_counts() const {
    for_each(leaves_, [&](int i) {
      const Tree& tree = trees_[i >> tier_.height];
      if (leaf_in_tree(i) < tree.leaves) {
        tree.store(call_, tier_, leaf_in_tree(i), nodes_[leaves_ + i]);
      }
    });
  }

 private:
  template <class Body>
  __device__ __forceinline__ static void for_each(int count, Body body) {
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
  }

  __device__ int leaf_in_tree(int i) const { return i & ((1 << tier_.height) - 1); }
  __device__ double2& children_of(int i) const { return reinterpret_cast<double2*>(nodes_)[i]; }

  template <class Leaf>
  __device__ __forceinline__ void load() {
    for_each(count_, [&](int t) {
      const Tree tree(call_, tier_, int64_t{blockIdx.x} * count_ + t);
      trees_[t] = {tree, {}, tree.first_of<Leaf>(call_, tier_)};
    });
    __syncthreads();
    constexpr int kInFlight = 4;
#pragma unroll 1
    for (int first = threadIdx.x; first < leaves_; first += kInFlight * blockDim.x) {
      Leaf loaded[kInFlight] = {};
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const int i = min<int>(first + j * blockDim.x, leaves_ - 1);
        const PlantedTree& tree = trees_[i >> tier_.height];
        const Leaf* leaf = static_cast<const Leaf*>(tree.first_leaf_address) + leaf_in_tree(i);
        if (leaf_in_tree(i) < tree.leaves) loaded[j] = *leaf;
      }
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const int i = first + j * blockDim.x;
        if (i < leaves_) nodes_[leaves_ + i] = Subtotal::of(loaded[j]).value;
      }
    }
  }

  __device__ __forceinline__ void split_node(int depth, int i) {
    const int at = (count_ << depth) + i, t = i >> depth;
    const double count = nodes_[at];
    double2& children = children_of(at);
    double drawn = 0;
    bool left_is_lighter = false;
    if (count > 0) {
      const Fork fork({children.x}, {children.y});
      const uint32_t node = (trees_[t].index << depth) + (i - (t << depth));
      left_is_lighter = fork.left_is_lighter;
      if (needs_binomial(count, fork.odds)) {
        const Stream stream = trees_[t].stream;
        drawn = binomial(stream, tier_.base + tier_.height - depth, node, count, fork.odds);
      }
    }
    children = {share_of(count, drawn, left_is_lighter), share_of(count, drawn, !left_is_lighter)};
  }

  const CountsCall& call_;
  const Tier& tier_;
  int count_;
  int leaves_;
  double* nodes_;
  PlantedTree* trees_;
};

__global__ void __launch_bounds__(kMostForestThreads)
    sum_forest(const __grid_constant__ ForestPass pass, const __grid_constant__ CountsCall call) {
  Forest forest(call, pass);
  forest.sum();
  forest.store_subtotals();
}

__global__ void __launch_bounds__(kMostForestThreads)
    split_forest(const __grid_constant__ ForestPass pass, const __grid_constant__ CountsCall call) {
  Forest forest(call, pass);
  forest.sum();
  forest.split();
  forest.store_counts();
}

}  // namespace

void sum_trees(const Context& context, const ForestPass& pass, const CountsCall& call) {
  launch(context, sum_forest, pass.grid, pass, call);
}

void split_trees(const Context& context, const ForestPass& pass, const CountsCall& call) {
  launch(context, split_forest, pass.grid, pass, call);
}

}  // namespace jaxfix::cuda
