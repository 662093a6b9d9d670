// Gives each row of logits its floor, and a long row the tile records of what is left.
#include "cuda/floor_search.cuh"
#include "cuda/trials.cuh"

namespace jaxfix {
namespace {

constexpr int kMaxThreads = 512;

// A row with at most this many tiles to read is left to one block: a cluster's syncs would cost
// more than they save.
constexpr int kFewTiles = 128;

// What the tiles' tops tell of a row. Every block works it out for itself.
template <class T>
struct Survey {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

  Bits<Real> own_top = 0;  // Over this thread's share of the row.
  Bits<Real> top;
  Real bound = -kLargest<Real>;
  int tiles_to_read;

  __device__ Survey(Cluster& block, const LogitRow<T>& row) : tiles_to_read(row.tiles) {
    if (row.records == nullptr) {
      own_top = row.load(warp_id()).top_rank();
    } else {
#pragma unroll 1
      for (int tile = threadIdx.x; tile < row.tiles; tile += blockDim.x) {
        own_top = max<Bits<Real>>(own_top, row.records[tile].top_rank);
      }
    }
    top = block.maximum(own_top);
  }

  // At least k logits reach the k-th largest of the threads' tops.
  __device__ void bound_top_k(Cluster& block, const LogitRow<T>& row, uint64_t k) {
    const Real own = Scale::value(own_top), highest = Scale::value(top);
    const bool finite = own_top > Scale::rank(Scale::kAbsent);
    const Bins<Real> bins(highest - kUsualLogitSpan, highest, Histogram::size());
    const Histogram histogram(dynamic_shared<uint64_t>());
    if (finite) histogram.add(bins(own), 1);
    const int bin = histogram.find(block, k, [](uint64_t) { return 0; });
    if (bin == Histogram::size()) return;
    const bool counted = finite && bins(own) <= bin;
    bound = Scale::value(~block.maximum(counted ? ~own_top : 0));
    tiles_to_read = __syncthreads_count(counted);
  }
};

template <class T>
__device__ void filter_records(const Cluster& team, const LogitRow<T>& row, Wide<T> floor,
                               float temperature, const FloorSearch<T>& search) {
  using Scale = LogitScale<Wide<T>>;
#pragma unroll 1
  for (int tile = team.warp() * kWarp + lane_id(); tile < row.tiles; tile += team.warps() * kWarp) {
    if (search.has_listed_all() || row.records[tile].top_rank < Scale::rank(floor)) {
      row.records[tile].mass = 0;
    }
  }
  if (search.has_listed_all()) {
    team.sync();
    search.for_each_listed([&](uint32_t index, Wide<T> x) {
      if (x < floor) return;
      TileRecord& record = row.records[index / kTile];
      const Scale scale(Scale::value(record.top_rank), temperature);
      atomicAdd(reinterpret_cast<unsigned long long*>(&record.mass), to_mass(scale.relative(x)));
    });
    return;
  }
  row.for_each_run(team, floor, [&](int tile, Run<T, true> run) {
    run.cut_below(floor);
    const uint64_t mass = run.summarize(temperature).mass;
    if (lane_id() == 0) row.records[tile].mass = mass;
  });
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 2)
    find_floors(const __grid_constant__ SampleJob job, bool weighed) {
  using Scale = LogitScale<Wide<T>>;
  const SampleCall& call = job.call;
  const int64_t distribution = cluster_id();
  const Settings settings(call, distribution);
  const bool leads = block_in_cluster() == 0 && threadIdx.x == 0;
  const int kept =
      weighed && settings.has_trials(call.classes) ? kept_trial<T>(job, distribution, settings) : -1;
  if (leads && !job.layout.short_row) job.filter(distribution).settled = kept >= 0;
  if (kept >= 0) {
    if (leads) call.out.store(distribution, kept), call.faults[distribution] = Fault::kNone;
    return;
  }

  const LogitRow<T> row{call.weights_of<T>(distribution), call.classes,
                        static_cast<int>(job.layout.tiles),
                        job.layout.short_row ? nullptr : job.records(distribution)};
  Cluster block(true);
  Survey<T> survey(block, row);
  const bool searching = settings.fault<Scale>(survey.top) == Fault::kNone && !settings.greedy();
  const bool has_top_k = settings.has_top_k(call.classes);
  if (searching && has_top_k) survey.bound_top_k(block, row, settings.top_k);

  const bool alone = has_top_k && survey.tiles_to_read <= kFewTiles;
  if (alone && block_in_cluster() > 0) return;
  __syncthreads();
  Cluster team(alone);
  FloorSearch<T> search(team, row, settings, Scale::value(survey.top), survey.bound);
  const Wide<T> floor = searching ? search.find() : Scale::kAbsent;
  if (leads) job.filter(distribution).floor = floor;
  if (row.records) filter_records(team, row, floor, settings.temperature, search);
}

template <class T>
void launch_filters(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const int64_t tiles = job.layout.tiles, rows = call.distributions;
  // Trials can spare a row its floor, unless that is needed anyway or would serve many keys.
  const bool weighed = call.filters & kHasTopP && !(call.filters & kHasTopK) && !job.layout.short_row &&
                       call.sharers == 1 && !call.logprobs && call.classes <= kUnshiftedClasses;
  if (weighed) {
    const TilePass pass(rows, tiles);
    launch(context, weigh_trials<T>, pass.grid(rows), job, pass);
  }
  // The largest clusters that let every row start at once.
  int warps = std::min<int64_t>(tiles, kMaxThreads / kWarp);
  if (const char* e = getenv("TUNE_WARPS")) warps = atoi(e);  // TUNE
  const int most_blocks = max_team_blocks(find_floors<T>), sms = multiprocessors();
  int blocks = 1;
  while (blocks < most_blocks && tiles > blocks * warps && 2 * blocks * rows <= sms) blocks *= 2;
  launch(context, find_floors<T>,
         {rows * blocks, warps * kWarp, SearchMemory<Wide<T>>::bytes(warps), blocks}, job, weighed);
}

}  // namespace

void apply_filters(const Context& context, const SampleJob& job) {
  dispatch_float(job.call.dtype,
                 [&](auto element) { launch_filters<decltype(element)>(context, job); });
}

}  // namespace jaxfix
