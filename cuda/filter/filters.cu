// Gives each row of logits its floor, and a long row the tile records of what is left. A lone draw
// follows in the same kernel, which saves a launch.
#include "cuda/draw/lone_draw.cuh"
#include "cuda/filter/floor_search.cuh"
#include "cuda/filter/trials.cuh"

namespace jaxfix::cuda {
namespace {

constexpr int kMaxThreads = 512;

// A row with at most this many tiles to read is left to one block: a cluster's syncs would cost
// more than they save.
constexpr int kFewTiles = 128;

// What the tiles' tops tell of a row. Every block works it out for itself.
template <class T>
class Survey {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

 public:
  // A short row has no records, and a warp for each tile.
  __device__ Survey(const T* logits, int classes, const TileRecord* records)
      : records_(records), tiles_(ceil_div(classes, kTile)) {
    if (records == nullptr) {
      const int first = warp_id() * kTile;
      own_top_ = Run<T, true>::interleaved(logits + first, classes - first).top_rank();
    }
    for_each_top([&](int, uint64_t top) { own_top_ = max<Bits<Real>>(own_top_, top); });
    top_ = block_.maximum(own_top_);
  }

  __device__ uint64_t top_rank() const { return top_; }

  // At least k logits reach the k-th largest of the threads' tops. This is no higher.
  __device__ Real bound_for(uint64_t k) {
    const Real own = Scale::value(own_top_), top = Scale::value(top_);
    const bool finite = own_top_ > Scale::rank(Scale::kAbsent);
    const Bins<Real> bins(top - kUsualLogitSpan, top, Histogram::size());
    const Histogram histogram(dynamic_shared<uint64_t>());
    if (finite) histogram.add(bins(own), 1);
    const int bin = histogram.find(block_, k, [](uint64_t) { return 0; });
    if (bin == Histogram::size()) return -kLargest<Real>;
    return Scale::value(~block_.maximum(finite && bins(own) <= bin ? ~own_top_ : 0));
  }

  // Lists the tiles that reach `bound`, unless they are more than kFewTiles. Returns how many do.
  __device__ int list_reaching(Real bound, uint32_t* list) const {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    for_each_top([&](int tile, uint64_t top) {
      const int at = top >= Scale::rank(bound) ? atomicAdd(&count, 1) : kFewTiles;
      if (at < kFewTiles) list[at] = tile;
    });
    __syncthreads();
    return count;
  }

 private:
  template <class Visit>
  __device__ void for_each_top(Visit visit) const {
#pragma unroll 1
    for (int tile = threadIdx.x; records_ && tile < tiles_; tile += blockDim.x) {
      visit(tile, records_[tile].top_rank);
    }
  }

  Cluster block_{true};
  const TileRecord* records_;
  int tiles_;
  Bits<Real> own_top_ = 0;
  Bits<Real> top_;
};

// Gives the records of a block's tiles the mass of their logits from the floor up.
template <class T>
__device__ void cut_tiles(const BlockTiles<T>& tiles, Wide<T> floor, float temperature,
                          TileRecord* records) {
  // Most tiles may be cut whole, so each lane first tests one of the warp's.
#pragma unroll 1
  for (uint32_t first = warp_id(); first < tiles.count; first += blockDim.x) {
    const uint32_t i = first + lane_id() * block_warps(), own = i < tiles.count ? tiles[i] : 0;
    const bool reaches = records[own].top_rank >= LogitScale<Wide<T>>::rank(floor);
    if (i < tiles.count && !reaches) records[own].mass = 0;
    uint32_t lanes = __ballot_sync(kAllLanes, i < tiles.count && reaches);
#pragma unroll 1
    for (; lanes != 0; lanes &= lanes - 1) {
      const uint32_t tile = __shfl_sync(kAllLanes, own, __ffs(lanes) - 1);
      auto run =
          Run<T, true>::interleaved(tiles.logits + tile * kTile, tiles.classes - tile * kTile);
      run.cut_below(floor);
      const uint64_t mass = run.summarize(temperature).mass;
      if (lane_id() == 0) records[tile].mass = mass;
    }
  }
}

// The same for all the row's records, after a search.
template <class T>
__device__ void filter_records(const Cluster& team, const BlockTiles<T>& tiles,
                               const FloorSearch<T>& search, Wide<T> floor, float temperature,
                               TileRecord* records) {
  using Scale = LogitScale<Wide<T>>;
  const int count = ceil_div(tiles.classes, kTile);
  if (search.has_listed_all() || tiles.list) {
#pragma unroll 1
    for (int tile = team.warp() * kWarp + lane_id(); tile < count; tile += team.warps() * kWarp) {
      records[tile].mass = 0;
    }
    team.sync();
  }
  if (!search.has_listed_all()) return cut_tiles(tiles, floor, temperature, records);
  search.for_each_listed([&](uint32_t index, Wide<T> x) {
    if (x < floor) return;
    TileRecord& record = records[index / kTile];
    const Scale scale(Scale::value(record.top_rank), temperature);
    atomicAdd(reinterpret_cast<unsigned long long*>(&record.mass), to_mass(scale.relative(x)));
  });
}

// min-p alone needs no search, so the `blocks` of a long row need not work together.
template <class T>
__global__ void __launch_bounds__(kMaxThreads)
    apply_min_p(const __grid_constant__ SampleJob job, uint32_t blocks) {
  using Scale = LogitScale<Wide<T>>;
  const SampleCall& call = job.call;
  const int64_t distribution = blockIdx.x / blocks;
  const Settings settings(call, distribution);
  const T* logits = call.weights_of<T>(distribution);
  TileRecord* records = job.records(distribution);
  const uint64_t top_rank = Survey<T>(logits, call.classes, records).top_rank();
  const bool cuts = settings.fault<Scale>(top_rank) == Fault::kNone && !settings.greedy();
  const Wide<T> floor = cuts ? settings.min_p_floor(Scale::value(top_rank)) : Scale::kAbsent;
  if (threadIdx.x == 0 && blockIdx.x % blocks == 0) job.filter(distribution).floor = floor;
  if (!cuts || settings.min_p == 0) return;
  const auto tiles = BlockTiles<T>::stretch(logits, call.classes, blockIdx.x % blocks, blocks);
  cut_tiles(tiles, floor, settings.temperature, records);
}

// The whole cluster calls this. The floor that it returns holds in the `chosen` block, which then
// also sees the filtered `records`. A block on its own works on those that it is given, which may
// be a copy; a cluster points them at the workspace.
template <class T>
__device__ __forceinline__ Wide<T> filter_row(const SampleJob& job, int64_t distribution,
                                              const Settings& settings, bool chosen,
                                              TileRecord*& records) {
  using Scale = LogitScale<Wide<T>>;
  const SampleCall& call = job.call;
  const T* logits = call.weights_of<T>(distribution);
  Survey<T> survey(logits, call.classes, records);
  const Wide<T> top = Scale::value(survey.top_rank());
  if (settings.fault<Scale>(survey.top_rank()) != Fault::kNone || settings.greedy()) {
    return Scale::kAbsent;
  }
  const bool has_top_k = settings.has_top_k(call.classes);
  const Wide<T> bound = has_top_k ? survey.bound_for(settings.top_k) : -kLargest<Wide<T>>;

  __shared__ uint32_t list[kFewTiles];
  const uint32_t reaching =
      has_top_k && records ? survey.list_reaching(bound, list) : kFewTiles + 1;
  const bool alone = reaching <= kFewTiles;
  if (alone && !chosen) return Scale::kAbsent;
  __syncthreads();
  Cluster team(alone);
  if (team.blocks() > 1) records = job.records(distribution);
  const auto tiles =
      alone ? BlockTiles<T>{logits, static_cast<uint32_t>(call.classes), list, 0, reaching}
            : BlockTiles<T>::stretch(logits, call.classes, team.block(), team.blocks());
  tiles.prefetch_start();

  FloorSearch<T> search(team, tiles, settings, top, bound);
  const Wide<T> floor = search.find();
  if (records) filter_records(team, tiles, search, floor, settings.temperature, records);
  team.sync();
  return floor;
}

// Two blocks to a multiprocessor must spill registers, which slows a block that has one to itself.
template <class T, int kBlocksAtOnce>
__global__ void __launch_bounds__(kMaxThreads, kBlocksAtOnce)
    filter_rows(const __grid_constant__ SampleJob job, bool weighed) {
  const SampleCall& call = job.call;
  const int64_t distribution = cluster_id();
  const Settings settings(call, distribution);
  // Clusters share multiprocessors rank by rank, so the block that may be left alone varies.
  const bool chosen =
      block_in_cluster() == ((distribution * 0x9e3779b9 >> 16) & (cluster_blocks() - 1));
  const bool leads = chosen && threadIdx.x == 0;
  const int kept = weighed && settings.has_trials(call.classes)
                       ? kept_trial<T>(job, distribution, settings)
                       : -1;
  if (kept >= 0) {
    if (leads) job.settle(distribution, kept);
    return;
  }
  TileRecord* records = job.layout.short_row ? nullptr : job.records(distribution);
  const bool lone = job.is_lone();
  const uint64_t word = lone ? lone_word(job, distribution, Purpose::kDraw, 0) : 0;
  if (lone) {
    // No later kernel reads these records, so they can stay in shared memory.
    auto* copy = dynamic_shared<TileRecord>() +
                 SearchMemory<Wide<T>>::bytes(block_warps()) / sizeof(TileRecord);
#pragma unroll 1
    for (int tile = threadIdx.x; tile < job.layout.tiles; tile += blockDim.x)
      copy[tile] = records[tile];
    records = copy;
    __syncthreads();
  }
  const Wide<T> floor = filter_row<T>(job, distribution, settings, chosen, records);
  if (leads) job.filter(distribution).floor = floor;
  if (!chosen || !lone) return;
  HeldRecords<LogitScale<Wide<T>>, kSelfScannedTiles / kMaxThreads> held(Team<>(), records,
                                                                         job.layout.tiles);
  draw_alone<T, true>(job, distribution, 0, word, held, settings, floor);
}

template <class T>
void launch_filters(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const int64_t tiles = job.layout.tiles, rows = call.distributions;
  if (job.has_only_min_p()) {
    constexpr int kThreads = 256, kMostBlocks = 128;  // Each reads all the row's records.
    const int64_t most = std::min<int64_t>(ceil_div(tiles * kWarp, kThreads), kMostBlocks);
    const uint32_t blocks = std::clamp<int64_t>(4 * multiprocessors() / rows, 1, most);
    return launch(context, apply_min_p<T>, {rows * blocks, kThreads}, job, blocks);
  }
  // Trials can spare a row its floor, unless that is needed anyway or would serve many keys.
  const bool weighed = (call.filters & (kHasTopP | kHasTopK)) == kHasTopP && !call.logprobs &&
                       call.sharers * call.draws == 1 && !job.layout.short_row &&
                       call.classes <= kUnshiftedClasses;
  if (weighed) {
    const TilePass pass(rows, tiles, 4);
    launch(context, weigh_trials<T>, pass.grid(rows), job, pass);
  }
  // The largest clusters that let every row start at once.
  const int warps = job.layout.short_row ? tiles : kMaxThreads / kWarp;
  const int most_blocks = max_team_blocks(filter_rows<T, 2>), sms = multiprocessors();
  // A cluster is dearer to launch, and with top-k on in a usual vocabulary it seldom has work.
  const int room = call.filters & kAlwaysTopK && tiles <= 4 * kFewTiles ? 0 : sms;
  int blocks = 1;
  while (blocks < most_blocks && tiles > blocks * warps && 2 * blocks * rows <= room) blocks *= 2;
  const int64_t copy_bytes = job.is_lone() ? tiles * sizeof(TileRecord) : 0;
  launch(context, blocks == 1 && rows <= sms ? filter_rows<T, 1> : filter_rows<T, 2>,
         {rows * blocks, warps * kWarp, SearchMemory<Wide<T>>::bytes(warps) + copy_bytes, blocks},
         job, weighed);
}

}  // namespace

void apply_filters(const Context& context, const SampleJob& job) {
  dispatch_float(job.call.dtype,
                 [&](auto element) { launch_filters<decltype(element)>(context, job); });
}

}  // namespace jaxfix::cuda
