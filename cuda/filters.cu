// Finds each row's floor for top-k, top-p and min-p, with a team of blocks for each row.
//
// A search alternates two steps. If few logits are left in its window, it lists them and compares
// all pairs. Otherwise a histogram of their measure narrows the window to one bin.
#include <cuda_pipeline_primitives.h>

#include "cuda/multinomial.cuh"
#include "cuda/tiles.cuh"

namespace jaxfix {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kBinsPerWarp = 2 * kWarp;

// A block's histogram, its two lists and, if `cached`, its tiles.
template <class T>
struct SharedLayout : Layout {
  int64_t histogram, own_list, list, cache;

  JAXFIX_INLINE SharedLayout(int threads, int64_t cached_tiles) {
    const int bins = threads / kWarp * kBinsPerWarp;
    histogram = reserve<uint64_t>(bins);
    own_list = reserve<Wide<T>>(bins);
    list = reserve<Wide<T>>(bins);
    cache = reserve<T>(cached_tiles * kTile);
  }

  template <class Item>
  __device__ static Item* at(int64_t offset) {
    return reinterpret_cast<Item*>(dynamic_shared<uint8_t>() + offset);
  }
};

// The tiles of a row that one warp visits.
template <class T>
class WarpTiles {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

 public:
  __device__ WarpTiles(const T* row, int64_t classes, int tiles, int block_tiles)
      : first_(Cluster::block() * block_tiles),
        count_(min(block_tiles, tiles - first_)),
        classes_(classes - int64_t{first_} * kTile),
        values_(row + int64_t{first_} * kTile) {}

  // Later passes then read shared memory. A warp copies only what it will read.
  __device__ void move_to(T* cache) {
    for (int tile = warp_id(); tile < count_; tile += block_warps()) {
      const int begin = tile * kTile, end = static_cast<int>(min<int64_t>(begin + kTile, classes_));
      if (end - begin == kTile && is_pack_aligned(values_)) {
        for (int i = begin + lane_id() * Pack<T>::kSize; i < end; i += kWarp * Pack<T>::kSize) {
          __pipeline_memcpy_async(cache + i, values_ + i, sizeof(Pack<T>));
        }
      } else {
#pragma unroll 16
        for (int i = begin + lane_id(); i < end; i += kWarp) cache[i] = values_[i];
      }
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    values_ = cache;
  }

  // The first pass. Returns the top rank of this lane's logits.
  __device__ Bits<Real> find_tops() {
    Bits<Real> own = 0;
    int turn = 0;
#pragma unroll 2
    for (int tile = warp_id(); tile < count_; tile += block_warps(), ++turn) {
      const Bits<Real> top = load(tile).top_rank(), tile_top = group_max(top);
      own = max(own, top);
      if (turn % kWarp == lane_id()) tile_top_ = max(tile_top_, tile_top);
    }
    return own;
  }

  // Calls visit(tile, run) on the tiles that may reach `floor`, and skip(tile) on the others.
  template <class Visit, class Skip>
  __device__ __forceinline__ void for_each_run(Real floor, Visit visit, Skip skip) const {
    const uint32_t reaching = __ballot_sync(kAllLanes, tile_top_ >= Scale::rank(floor));
    int turn = 0;
    for (int tile = warp_id(); tile < count_; tile += block_warps(), ++turn) {
      reaching >> turn % kWarp & 1 ? visit(first_ + tile, load(tile)) : skip(first_ + tile);
    }
  }

  // Calls visit(x) on the logits in [low, high].
  template <class Visit>
  __device__ __forceinline__ void for_each(Real low, Real high, Visit visit) const {
    const auto each = [&](int, const Run<T, true>& run) {
#pragma unroll
      for (const Real x : run.value) {
        if (x >= low && x <= high) visit(x);
      }
    };
    for_each_run(low, each, [](int) {});
  }

 private:
  __device__ __forceinline__ Run<T, true> load(int tile) const {
    return Run<T, true>::interleaved(values_ + int64_t{tile} * kTile,
                                     classes_ - int64_t{tile} * kTile);
  }

  int first_;
  int count_;
  int64_t classes_;
  const T* values_;
  Bits<Real> tile_top_ = 0;  // Lane i: of this warp's tiles i, i + 32 and so on.
};

// Shared memory has no 64-bit add. Most masses and sums leave the high word alone.
__device__ __forceinline__ void add_shared(uint64_t* sum, uint64_t value) {
  uint32_t* words = reinterpret_cast<uint32_t*>(sum);
  const uint32_t low = static_cast<uint32_t>(value);
  const uint32_t high = (atomicAdd(words, low) + value) >> 32;
  if (high != 0) atomicAdd(words + 1, high);
}

// top-k's measure and budget.
struct ByCount {
  uint64_t k;

  template <class Real>
  __device__ uint64_t operator()(Real) const {
    return 1;
  }
  __device__ uint64_t budget(uint64_t) const { return k; }
};

template <class Real>
struct ByMass : NucleusMass<Real> {
  const Settings& settings;

  __device__ uint64_t budget(uint64_t total) const { return settings.top_p_budget(total); }
};

template <class T>
class FloorSearch {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  using Shared = SharedLayout<T>;

 public:
  __device__ FloorSearch(Cluster& team, const WarpTiles<T>& tiles, const Shared& shared, Real top)
      : team_(team),
        tiles_(tiles),
        top_(top),
        bin_count_(block_warps() * kBinsPerWarp),
        // Comparing all pairs of more would cost more than a histogram.
        list_limit_(min(bin_count_, max(16 * team.warps(), kWarp))),
        histogram_(Shared::template at<uint64_t>(shared.histogram)),
        own_list_(Shared::template at<Real>(shared.own_list)),
        list_(Shared::template at<Real>(shared.list)) {}

  __device__ Real floor() const { return floor_; }

  // Raises the floor to a value that at least k logits reach: if each warp names the j-th largest
  // of its lanes' tops, then k / j of those names vouch for k.
  __device__ void bound_top_k(Bits<Real> lane_top, int k) {
    const int j = static_cast<int>(min<int64_t>(ceil_div(2 * int64_t{k}, team_.warps()), kWarp));
    if (k > j * team_.warps()) return;
    for (int i = 1; i < j; ++i) {
      const uint32_t tops = __ballot_sync(kAllLanes, group_max(lane_top) == lane_top);
      if (lane_id() == __ffs(tops) - 1) lane_top = 0;
    }
    const uint64_t* named = team_.exchange(max(group_max(lane_top), Scale::rank(floor_)));
    const auto name = [&](int i) { return Scale::value(named[i]); };
    floor_ = least_kept(team_.warps(), name, [](int) { return uint64_t{1}; }, ceil_div(k, j));
  }

  // Raises the floor to the least logit that `measure` keeps. With `reach` above -inf, the search
  // starts with a histogram down to there.
  template <class Measure>
  __device__ __forceinline__ void apply(const Measure& measure, Real reach) {
    Real low = floor_, high = top_;
    uint64_t budget = 0;  // What the logits above the window leave of it; 0 until known.
    if (!list_is_whole_) {
      bool narrowing = reach > Scale::kAbsent;
      Bins<Real> bins(narrowing ? max(reach, low) : high, high, bin_count_);
      for (;; narrowing = true) {
        const int bin = narrowing ? find_bin(measure, low, high, bins, budget) : -1;
        if (bin == bin_count_) return;
        const auto for_each_in_bin = [&](auto visit) {
          tiles_.for_each(low, high, [&](Real x) {
            if (bin < 0 || bins(x) == bin) visit(x);
          });
        };
        if (gather(for_each_in_bin)) break;
        Real least = high, most = low;
        for_each_in_bin([&](Real x) { least = min(least, x), most = max(most, x); });
        low = Scale::value(~team_.maximum(~uint64_t{Scale::rank(least)}));
        high = Scale::value(team_.maximum(Scale::rank(most)));
        if (low == high) {
          floor_ = low;
          return;
        }
        bins = Bins<Real>(low, high, bin_count_);
      }
      list_is_whole_ = !narrowing;
    }

    uint64_t* amounts = histogram_;
    for (int i = threadIdx.x; i < listed_; i += blockDim.x) {
      amounts[i] = list_[i] >= floor_ ? measure(list_[i]) : 0;
    }
    __syncthreads();
    if (budget == 0) {
      uint64_t total = 0;
      for (int i = lane_id(); i < listed_; i += kWarp) total += amounts[i];
      budget = measure.budget(warp_sum(total));
    }
    const auto value = [&](int i) { return list_[i]; };
    floor_ = max(floor_, least_kept(listed_, value, [&](int i) { return amounts[i]; }, budget));
  }

 private:
  // The least value whose strictly larger ones amount to less than `budget`. A warp tries each.
  template <class Value, class Amount>
  __device__ __forceinline__ Real least_kept(int count, Value value, Amount amount,
                                             uint64_t budget) {
    Real least = top_;
    for (int i = team_.warp(); i < count; i += team_.warps()) {
      const Real x = value(i);
      if (x >= least) continue;
      uint64_t above = 0;
      for (int other = lane_id(); other < count; other += kWarp) {
        if (value(other) > x) above += amount(other);
      }
      if (warp_sum(above) < budget) least = x;
    }
    return Scale::value(~team_.maximum(~uint64_t{Scale::rank(least)}));
  }

  // The bin in which the budget runs out, or the bin count if it never does. Takes the measure of
  // the bins above from the budget.
  template <class Measure>
  __device__ __forceinline__ int find_bin(const Measure& measure, Real low, Real high,
                                          const Bins<Real>& bins, uint64_t& budget) {
    for (int i = threadIdx.x; i < bin_count_; i += blockDim.x) histogram_[i] = 0;
    __syncthreads();
    tiles_.for_each(low, high, [&](Real x) { add_shared(histogram_ + bins(x), measure(x)); });
    __syncthreads();

    // First among the groups of bins, one to a warp, and then within one group.
    const uint64_t* pair = histogram_ + 2 * threadIdx.x;
    const uint64_t* group_sums = team_.exchange(warp_sum(pair[0] + pair[1]));
    __shared__ int found_bin;
    __shared__ uint64_t found_budget;
    if (warp_id() == 0) {
      uint64_t sum = 0;
      for (int block = 0; block < team_.blocks() && lane_id() < block_warps(); ++block) {
        sum += group_sums[block * block_warps() + lane_id()];
      }
      uint64_t left = budget > 0 ? budget : measure.budget(warp_sum(sum));
      int bin = bin_count_;
      const int group = spend(sum, left);
      if (group < kWarp) {
        uint64_t even = 0, odd = 0;
#pragma unroll
        for (int block = 0; block < kMaxClusterBlocks; ++block) {
          if (block >= team_.blocks()) break;
          pair = team_.in_block(histogram_, block) + group * kBinsPerWarp + 2 * lane_id();
          even += pair[0], odd += pair[1];
        }
        const int lane = spend(even + odd, left);
        even = __shfl_sync(kAllLanes, even, lane);
        bin = group * kBinsPerWarp + 2 * lane + (even < left);
        if (even < left) left -= even;
      }
      if (lane_id() == 0) found_bin = bin, found_budget = left;
    }
    __syncthreads();
    budget = found_budget;
    return found_bin;
  }

  // The first lane at which the lanes' amounts reach `left`, or 32. Takes those before from it.
  __device__ static int spend(uint64_t amount, uint64_t& left) {
    const uint64_t through = group_scan(amount);
    const int lane = __popc(__ballot_sync(kAllLanes, through < left));
    left -= __shfl_sync(kAllLanes, through - amount, lane % kWarp);
    return lane;
  }

  // Gives every block the list of the logits that `for_each` visits, unless they are too many.
  // The team must sync once more before the next call, and before any block ends.
  template <class ForEach>
  __device__ __forceinline__ bool gather(ForEach for_each) {
    __shared__ int own_count;
    if (threadIdx.x == 0) own_count = 0;
    __syncthreads();
    bool room = true;
    for_each([&](Real x) {
      if (!room) return;
      const int at = atomicAdd(&own_count, 1);
      room = at < list_limit_;
      if (room) own_list_[at] = x;
    });
    team_.sync();
    const int count = lane_id() < team_.blocks() ? *team_.in_block(&own_count, lane_id()) : 0;
    const int end = group_scan(count, kMaxClusterBlocks);
    listed_ = __shfl_sync(kAllLanes, end, kMaxClusterBlocks - 1);
    if (listed_ > list_limit_) return false;
    for (int block = warp_id(); block < team_.blocks(); block += block_warps()) {
      const int size = __shfl_sync(kAllLanes, count, block);
      Real* to = list_ + __shfl_sync(kAllLanes, end, block) - size;
      const Real* from = team_.in_block(own_list_, block);
      for (int i = lane_id(); i < size; i += kWarp) to[i] = from[i];
    }
    __syncthreads();
    return true;
  }

  Cluster& team_;
  const WarpTiles<T>& tiles_;
  const Real top_;
  const int bin_count_;
  const int list_limit_;
  uint64_t* const histogram_;
  Real* const own_list_;
  Real* const list_;
  Real floor_ = -kLargest<Real>;
  int listed_ = 0;
  bool list_is_whole_ = false;  // It holds every logit from the floor up.
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 2)
    find_floors(const __grid_constant__ SampleJob job, int block_tiles, bool cached) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const SampleCall& call = job.call;
  const int64_t distribution = Cluster::id();
  const SharedLayout<T> shared(blockDim.x, 0);
  const Settings settings(call, distribution);
  WarpTiles<T> tiles(call.weights_of<T>(distribution), call.classes, job.layout.tiles, block_tiles);
  if (cached) tiles.move_to(shared.template at<T>(shared.cache));
  const Bits<Real> lane_top = tiles.find_tops();
  Cluster team;
  const uint64_t top_rank = team.maximum(lane_top);

  Real floor = Scale::kAbsent;
  if (settings.fault<Scale>(top_rank) == Fault::kNone && !settings.greedy()) {
    const Real top = Scale::value(top_rank);
    FloorSearch<T> search(team, tiles, shared, top);
    if (settings.has_top_k(call.classes)) {
      search.bound_top_k(lane_top, settings.top_k);
      search.apply(ByCount{static_cast<uint64_t>(settings.top_k)}, Scale::kAbsent);
    }
    if (settings.has_top_p()) {
      const NucleusMass<Real> mass(top, settings.temperature, call.classes, [&](const auto& coarse) {
        uint64_t total = 0;
        tiles.for_each(search.floor(), top, [&](Real x) { total += coarse(x); });
        return team.sum(total);
      });
      search.apply(ByMass<Real>{mass, settings}, settings.top_p_reach(top, call.classes));
    }
    floor = max(search.floor(), settings.min_p_floor(top));
  }

  if (team.warp() == 0 && lane_id() == 0) *job.at<Real>(distribution, job.layout.floor) = floor;
  if (job.layout.short_row) return;
  const auto write = [&](int tile, const TileRecord& record) {
    if (lane_id() == 0) job.records(distribution)[tile] = record;
  };
  tiles.for_each_run(
      floor,
      [&](int tile, Run<T, true> run) {
        run.cut_below(floor);
        write(tile, run.summarize(settings.temperature));
      },
      [&](int tile) { write(tile, {0, Scale::rank(Scale::kAbsent)}); });
}

template <class T>
void launch_filters(const Context& context, const SampleJob& job) {
  const int64_t tiles = job.layout.tiles;
  // Half of what a multiprocessor has, so that one block loads while another searches.
  const int64_t room = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / 2 - (8 << 10);
  const auto fits = [&](int blocks) {
    return SharedLayout<T>(kMaxThreads, ceil_div(tiles, blocks)).bytes <= room;
  };
  const int most_blocks = max_team_blocks(find_floors<T>);
  const int64_t wanted_blocks = 2 * multiprocessors();
  bool cached = fits(most_blocks);
  int blocks = 1;
  while (blocks < most_blocks && tiles > blocks * kMaxThreads / kWarp &&
         (2 * blocks * job.call.distributions <= wanted_blocks || (cached && !fits(blocks)))) {
    blocks *= 2;
  }
  int most_threads = kMaxThreads;
  if (const char* e = getenv("TUNE_BLOCKS")) blocks = atoi(e), cached = fits(blocks);  // TUNE
  if (const char* e = getenv("TUNE_CACHED")) cached = atoi(e);  // TUNE
  if (const char* e = getenv("TUNE_THREADS")) most_threads = atoi(e);  // TUNE
  const int block_tiles = static_cast<int>(ceil_div(tiles, blocks));
  const int threads = static_cast<int>(std::min<int64_t>(int64_t{block_tiles} * kWarp, most_threads));
  const int64_t shared = SharedLayout<T>(threads, cached ? block_tiles : 0).bytes;
  launch(context, find_floors<T>, {job.call.distributions * blocks, threads, shared, blocks}, job,
         block_tiles, cached);
}

}  // namespace

void apply_filters(const Context& context, const SampleJob& job) {
  dispatch_float(job.call.dtype,
                 [&](auto element) { launch_filters<decltype(element)>(context, job); });
}

}  // namespace jaxfix
