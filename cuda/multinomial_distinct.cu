// Draws without replacement. Tiny rows compare all pairs of scores. Longer ones take the steps of
// cuda/race.cuh: in one block for a short row, and as a kernel each for a long one.
#include "cuda/race.cuh"

namespace jaxfix {
namespace {

constexpr int kThreads = 256;
constexpr int kTinyRow = 128;

struct RaceJob {
  RaceLayout layout;
  RaceCall call;

  __device__ RaceHeader& header(int64_t row) const {
    return *call.workspace.at<RaceHeader>(row, layout.header);
  }

  __device__ uint16_t* run_octaves(int64_t row) const {
    return call.workspace.at<uint16_t>(row, layout.run_octaves);
  }

  template <class Range>
  __device__ Field field(int64_t row) const {
    const Workspace& space = call.workspace;
    return {space.at<uint32_t>(row, layout.octaves),
            space.at<uint32_t>(row, layout.counts),
            space.at<uint64_t>(row, layout.scores),
            space.at<uint32_t>(row, layout.indices),
            static_cast<uint32_t>(layout.capacity),
            static_cast<uint32_t>(layout.buckets),
            Range::kFirst,
            Range::kCount};
  }
};

template <class Scale, class T>
__device__ __forceinline__ uint64_t score_of(const Race<Scale>& race, const Stream& stream,
                                             const T* values, uint32_t index) {
  return race.score(stream, index, race_word(stream, Purpose::kRaceHigh, index),
                    widen(values[index]));
}

// A thread for each class.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads) race_tiny_rows(const __grid_constant__ RaceCall call) {
  using Scale = ScaleFor<T, kLog>;
  constexpr uint64_t kAbsent = ~uint64_t{0}, kTrailing = kAbsent - 1;
  __shared__ Bits<Wide<T>> ranks[kThreads];
  __shared__ uint64_t scores[kThreads];
  const int classes = static_cast<int>(call.classes), held = kThreads / classes;
  const int local = threadIdx.x / classes, index = threadIdx.x % classes, first = local * classes;
  const int64_t row = int64_t{blockIdx.x} * held + local;
  const bool active = local < held && row < call.rows;
  const Wide<T> x = active ? widen(call.weights_of<T>(row)[index]) : 0;
  ranks[threadIdx.x] = Scale::rank(x);
  __syncthreads();

  Fault fault = Fault::kNone;
  uint64_t score = kAbsent;
  if (active) {
    Bits<Wide<T>> top_rank = 0;
    for (int i = 0; i < classes; ++i) top_rank = max(top_rank, ranks[first + i]);
    fault = fault_of<Scale>(top_rank);
    const Race<Scale> race(top_rank);
    if (fault == Fault::kNone && race.trails(x)) score = kTrailing;
    if (fault == Fault::kNone && race.runs(x)) {
      score = score_of(race, call.keys.stream(row), call.weights_of<T>(row), index);
    }
  }
  scores[threadIdx.x] = score;
  __syncthreads();

  if (!active) return;
  int rank = 0;
  for (int i = 0; i < classes; ++i) {
    rank += Finisher{scores[first + i], uint32_t(i)} < Finisher{score, uint32_t(index)};
  }
  if (rank < call.draws) call.out.store(row * call.draws + rank, score == kAbsent ? -1 : index);
  if (rank == call.draws - 1) {
    call.faults[row] = fault == Fault::kNone && score == kAbsent ? Fault::kTooFewClasses : fault;
  }
}

struct ShortRowLayout : Layout {
  int64_t octaves, counts, cleared, scores, indices;

  JAXFIX_INLINE ShortRowLayout(const RaceLayout& race, int octave_count) {
    octaves = reserve<uint32_t>(octave_count + 1);
    counts = reserve<uint32_t>(race.buckets);
    cleared = bytes;
    scores = reserve<uint64_t>(race.capacity);
    indices = reserve<uint32_t>(race.capacity);
  }
};

// A block for each row, and a run for each thread.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads) race_short_rows(const __grid_constant__ RaceJob job) {
  using Scale = ScaleFor<T, kLog>;
  using Range = Octaves<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x;
  const T* values = call.weights_of<T>(row);
  const uint32_t first = threadIdx.x * kRun;
  const auto run = Run<T, kLog>::consecutive(values, call.classes, first);
  const Stream stream = call.keys.stream(row);

  const ShortRowLayout layout(job.layout, Range::kCount);
  const Workspace shared{dynamic_shared<uint8_t>(), 0};
  Field field = job.field<Range>(0);
  field.octaves = shared.at<uint32_t>(0, layout.octaves);
  field.counts = shared.at<uint32_t>(0, layout.counts);
  field.scores = shared.at<uint64_t>(0, layout.scores);
  field.indices = shared.at<uint32_t>(0, layout.indices);
  __shared__ uint32_t listed;
  if (threadIdx.x == 0) listed = 0;
  for (int i = threadIdx.x; i < layout.cleared / 16; i += blockDim.x)
    shared.at<uint4>(0, 0)[i] = {};
  Team<> team;
  const uint64_t top_rank = team.maximum(run.top_rank());
  if (fault_of<Scale>(top_rank) != Fault::kNone) {
    return finish_row<T, kLog>(team, call, row, top_rank, 0);
  }

  const Race<Scale> race(top_rank);
  const Estimates<T, kLog> estimates(race, stream, run, first);
  estimates.add_to(field.octaves);
  team.sync();
  const int last_octave = field.find_last_octave(team, call.draws);

  // Candidates are first listed in `indices`, so that whole warps compute exact scores.
  uint32_t mask = estimates.candidates(last_octave);
  for (uint32_t at = mask ? atomicAdd(&listed, __popc(mask)) : 0; mask; mask &= mask - 1, ++at) {
    if (at < field.capacity) field.indices[at] = first + __ffs(mask) - 1;
  }
  team.sync();
  const uint32_t candidates = min(listed, field.capacity);
  for (uint32_t i = threadIdx.x; i < candidates; i += blockDim.x) {
    field.count(field.scores[i] = score_of(race, stream, values, field.indices[i]));
  }
  team.sync();
  field.scan_counts(team);

  // The list is rearranged in place, through registers.
  Finisher own[kRun];
#pragma unroll
  for (int turn = 0; turn < kRun; ++turn) {
    const uint32_t i = turn * blockDim.x + threadIdx.x;
    if (i >= candidates) break;
    own[turn] = {field.scores[i], field.indices[i]};
  }
  team.sync();
#pragma unroll
  for (int turn = 0; turn < kRun; ++turn) {
    if (turn * blockDim.x + threadIdx.x >= candidates) break;
    field.place(own[turn].score, own[turn].index);
  }
  team.sync();
  for (uint32_t i = threadIdx.x; i < candidates; i += blockDim.x)
    field.write_if_drawn(call, row, i);
  finish_row<T, kLog>(team, call, row, top_rank, candidates);
}

// Calls body(i) for this thread's share of a row's `count` items, which `slices` blocks split.
template <class Body>
__device__ __forceinline__ void for_each_index(uint32_t count, int slices, Body body) {
  for (uint32_t i = blockIdx.x % slices * kThreads + threadIdx.x; i < count; i += slices * kThreads)
    body(i);
}

template <class Body>
__device__ __forceinline__ void for_each_run(const RaceCall& call, int slices, Body body) {
  for_each_index(ceil_div(call.classes, kRun), slices, body);
}

__device__ void raise_top(Team<>& team, RaceHeader& header, uint64_t top_rank) {
  top_rank = team.maximum(top_rank);
  if (threadIdx.x == 0)
    atomicMax(reinterpret_cast<unsigned long long*>(&header.top_rank), top_rank);
}

// Logits need their top before they can be estimated; weights do not.
template <class T>
__global__ void __launch_bounds__(kThreads)
    find_top_logit(const __grid_constant__ RaceJob job, int slices) {
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x / slices;
  Bits<Wide<T>> top = 0;
  for_each_run(call, slices, [&](uint32_t i) {
    top = max(
        top, Run<T, true>::consecutive(call.weights_of<T>(row), call.classes, i * kRun).top_rank());
  });
  Team<> team;
  raise_top(team, job.header(row), top);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    count_octaves(const __grid_constant__ RaceJob job, int slices) {
  using Scale = ScaleFor<T, kLog>;
  using Range = Octaves<T, kLog>;
  __shared__ uint32_t histogram[Range::kCount + 1];
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x / slices;
  const uint64_t known_top = kLog ? job.header(row).top_rank : 0;
  if (kLog && fault_of<Scale>(known_top) != Fault::kNone) return;
  const Race<Scale> race(known_top);
  const Stream stream = call.keys.stream(row);
  for (int i = threadIdx.x; i <= Range::kCount; i += kThreads) histogram[i] = 0;
  __syncthreads();

  Bits<Wide<T>> top = 0;
  for_each_run(call, slices, [&](uint32_t i) {
    const auto run = Run<T, kLog>::consecutive(call.weights_of<T>(row), call.classes, i * kRun);
    if constexpr (!kLog) {
      top = max(top, run.top_rank());
      if (top > Scale::rank(kLargest<Wide<T>>)) return;
    }
    const Estimates<T, kLog> estimates(race, stream, run, i * kRun);
    estimates.add_to(histogram);
    job.run_octaves(row)[i] = estimates.earliest();
  });
  Team<> team;
  kLog ? team.sync() : raise_top(team, job.header(row), top);
  for (int i = threadIdx.x; i < Range::kCount; i += kThreads) {
    if (histogram[i] > 0) atomicAdd(job.field<Range>(row).octaves + i, histogram[i]);
  }
}

template <class Range>
__global__ void __launch_bounds__(kThreads) choose_octave(const __grid_constant__ RaceJob job) {
  Team<> team;
  const int last = job.field<Range>(blockIdx.x).find_last_octave(team, job.call.draws);
  if (threadIdx.x == 0) job.header(blockIdx.x).last_octave = last;
}

// Runs twice: to count the candidates by bucket, and then to place them. Where they are `dense`,
// estimates would save nothing.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    visit_candidates(const __grid_constant__ RaceJob job, int slices, bool dense, bool place) {
  using Scale = ScaleFor<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x / slices;
  const RaceHeader header = job.header(row);
  const Stream stream = call.keys.stream(row);
  if (fault_of<Scale>(header.top_rank) != Fault::kNone) return;
  const Race<Scale> race(header.top_rank);
  const T* values = call.weights_of<T>(row);
  const Field field = job.field<Octaves<T, kLog>>(row);
  const int last = header.last_octave;
  const auto visit = [&](uint32_t index) {
    const uint64_t score = score_of(race, stream, values, index);
    if (field.octave_of(score) <= last) place ? field.place(score, index) : field.count(score);
  };
  if (dense) {
    return for_each_index(call.classes, slices, [&](uint32_t index) {
      if (race.runs(widen(values[index]))) visit(index);
    });
  }
  for_each_run(call, slices, [&](uint32_t i) {
    if (job.run_octaves(row)[i] > last) return;
    const auto run = Run<T, kLog>::consecutive(values, call.classes, i * kRun);
    uint32_t mask = Estimates<T, kLog>(race, stream, run, i * kRun).candidates(last);
    for (; mask; mask &= mask - 1) visit(i * kRun + __ffs(mask) - 1);
  });
}

template <class Range>
__global__ void __launch_bounds__(1024) scan_buckets(const __grid_constant__ RaceJob job) {
  Cluster team;
  job.field<Range>(cluster_id()).scan_counts(team);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    write_winners(const __grid_constant__ RaceJob job, int slices) {
  const int64_t row = blockIdx.x / slices;
  const Field field = job.field<Octaves<T, kLog>>(row);
  const uint32_t placed = field.placed();
  for_each_index(placed, slices, [&](uint32_t i) { field.write_if_drawn(job.call, row, i); });
  if (blockIdx.x % slices > 0) return;
  Team<> team;
  finish_row<T, kLog>(team, job.call, row, job.header(row).top_rank, placed);
}

template <class T, bool kLog>
void race(const Context& context, const RaceJob& job) {
  using Range = Octaves<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t runs = ceil_div(call.classes, kRun);
  if (call.classes <= kTinyRow) {
    const int64_t blocks = ceil_div(call.rows, kThreads / call.classes);
    return launch(context, race_tiny_rows<T, kLog>, {blocks, kThreads}, call);
  }
  if (call.classes <= kShortRow) {
    // Threads past the row's runs help with the candidates.
    const int64_t threads = std::clamp<int64_t>(call.draws / 2, runs, kThreads);
    const Grid grid{call.rows, static_cast<int>(round_up(threads, kWarp)),
                    ShortRowLayout(job.layout, Range::kCount).bytes};
    return launch(context, race_short_rows<T, kLog>, grid, job);
  }

  const auto launch_sliced = [&](auto kernel, int64_t items, int blocks_per_sm, auto... more) {
    const int64_t most = std::max<int64_t>(blocks_per_sm * multiprocessors() / call.rows, 1);
    const int slices = static_cast<int>(std::min(ceil_div(items, kThreads), most));
    launch(context, kernel, {call.rows * slices, kThreads}, job, slices, more...);
  };
  const bool dense = 8 * call.draws > call.classes;
  clear(context, call.workspace, call.rows, job.layout.cleared);
  if constexpr (kLog) launch_sliced(find_top_logit<T>, runs, 8);
  launch_sliced(count_octaves<T, kLog>, runs, 8);
  launch(context, choose_octave<Range>, {call.rows, kThreads}, job);
  launch_sliced(visit_candidates<T, kLog>, dense ? call.classes : runs, 8, dense, false);
  launch(context, scan_buckets<Range>,
         scan_grid(scan_buckets<Range>, call.rows, ceil_div(job.layout.buckets, 4), 1024), job);
  launch_sliced(visit_candidates<T, kLog>, dense ? call.classes : runs, 8, dense, true);
  launch_sliced(write_winners<T, kLog>, job.layout.capacity, 32);
}

}  // namespace

void multinomial_distinct(const Context& context, const RaceCall& call) {
  const RaceJob job{{call.classes, call.draws}, call};
  require_room(call.workspace, job.layout);
  dispatch_weighted(call, [&](auto element, auto log) {
    race<decltype(element), decltype(log)::value>(context, job);
  });
}

}  // namespace jaxfix
