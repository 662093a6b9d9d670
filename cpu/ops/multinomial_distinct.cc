// The race of core/sampling/race.h, in one pass that keeps the best so far.
#include "core/ops/multinomial_distinct.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "cpu/distinct/finish_order.h"
#include "cpu/distinct/short_race.h"
#include "cpu/platform/random.h"
#include "cpu/platform/scratch.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {
namespace {

// At most 0.09 below log2 x for a normal x, and above it for a subnormal.
template <class Real>
JAXFIX_INLINE float rough_log2(Real x) {
  constexpr int kDropped = 8 * sizeof(Real) - 32;
  const auto leading = static_cast<int32_t>(to_bits(x) >> kDropped);
  return leading * power_of_two<float>(kDropped - kFractionBits<Real>) - kExponentBias<Real>;
}

// Below log2 of the class's finishing time, as E >= u.
template <class Scale>
JAXFIX_INLINE float earliest_log2_time(const Race<Scale>& race, typename Scale::Real x,
                                       uint32_t high) {
  const float log2_u = rough_log2(static_cast<float>(static_cast<int32_t>(high >> 1))) - 31;
  const float log2_weight =
      Scale::kLog ? static_cast<float>(race.depth(x)) * float{kLog2E} : rough_log2(x);
  return log2_u - log2_weight - 0.1f;
}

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
    cutoff_ = static_cast<float>(finishers_.back().score) * 0x1p-52f - kScoreBias + 0.1f;
  }

  const size_t size_;
  std::vector<Finisher> finishers_;
  float cutoff_ = kInfinity<float>;
};

// Takes every finisher from several threads at once, where a cutoff would rule few out.
struct Everyone {
  Finisher* finishers;
  std::atomic<int64_t> count{0};

  int64_t size() const { return kTile; }
  float cutoff() const { return kInfinity<float>; }
  void add(const Finisher* some, int64_t more) {
    std::copy_n(some, more, finishers + count.fetch_add(more));
  }
};

template <class Scale, class T, class Keeper>
void race_tile(const Race<Scale>& race, const Stream& stream, const Tile<T>& tile, uint32_t first,
               Keeper& leaders) {
  uint32_t highs[kTile], lows[kTile];
  bool has_lows = false;
  float earliest[kTile];
  fill_words(stream, Purpose::kRaceHigh, first / 4, 0, tile.size, highs);
  for (int i = 0; i < tile.size; ++i) {
    const auto x = widen(tile.values[i]);
    earliest[i] = race.runs(x) ? earliest_log2_time(race, x, highs[i]) : kInfinity<float>;
  }
  // In stretches, so that the first can set a cutoff for the rest.
  for (int begin = 0, end; begin < tile.size; begin = end) {
    const float cutoff = leaders.cutoff();
    end =
        std::min<int64_t>(tile.size, begin + std::max<int64_t>(2 * leaders.size(), first + begin));
    int hopeful = 0;
    for (int i = begin; i < end; ++i) hopeful += earliest[i] < cutoff;
    uint32_t places[kTile];
    for (int i = begin, count = 0; count < hopeful; ++i) {
      places[count] = i;
      count += earliest[i] < cutoff;
    }
    if (!has_lows && hopeful > tile.size / 16) {
      fill_words(stream, Purpose::kRaceLow, first / 4, 0, tile.size, lows);
      has_lows = true;
    }
    // Gathered first, so that the scores vectorise.
    uint32_t own_lows[kTile], own_highs[kTile];
    Wide<T> values[kTile];
    for (int count = 0; count < hopeful; ++count) {
      const uint32_t i = places[count];
      own_lows[count] = has_lows ? lows[i] : race_word(stream, Purpose::kRaceLow, first + i);
      own_highs[count] = highs[i];
      values[count] = widen(tile.values[i]);
    }
    uint64_t scores[kTile];
    for (int i = 0; i < hopeful; ++i) scores[i] = race.score(own_lows[i], own_highs[i], values[i]);
    Finisher found[kTile];
    for (int i = 0; i < hopeful; ++i) found[i] = {scores[i], first + places[i]};
    leaders.add(found, hopeful);
  }
}

template <class T, bool kLog>
void race_rows(const Context& context, const RaceCall& call, int64_t begin, int64_t end) {
  using Scale = ScaleFor<T, kLog>;
  const int64_t tiles = ceil_div(call.classes, kTile);
  std::vector<uint64_t> tops(tiles);
  const bool dense = 2 * call.draws > call.classes;
  Leaders leaders(call.draws, dense ? 0 : call.classes);
  Scratch<Finisher> field, spare;
  std::mutex mutex;
  for (int64_t row = begin; row < end; ++row) {
    const T* values = call.weights_of<T>(row);
    const uint64_t top_rank = find_tops<Scale>(context, values, call.classes, tops.data());
    const Fault fault = fault_of<Scale>(top_rank);
    int64_t drawn = 0;
    const auto emit = [&](int64_t index) { call.out.store(row * call.draws + drawn++, index); };
    if (fault == Fault::kNone) {
      const Race<Scale> race(top_rank);
      const Stream stream = call.keys.stream(row);
      const auto race_tiles = [&](int64_t first, int64_t last, auto& keeper) {
        for (int64_t tile = first; tile < last; ++tile) {
          race_tile(race, stream, Tile(values, call.classes, tile), tile * kTile, keeper);
        }
      };
      const auto emit_earliest = [&](Finisher* finishers, int64_t count) {
        const int64_t wanted = std::min(count, call.draws);
        sort_earliest(context, finishers, spare.reserve(count), count, wanted);
        for (int64_t i = 0; i < wanted; ++i) emit(finishers[i].index);
      };
      if (dense) {
        Everyone all{field.reserve(call.classes)};
        parallel_for(context, tiles, 1,
                     [&](int64_t from, int64_t to) { race_tiles(from, to, all); });
        emit_earliest(all.finishers, all.count);
      } else {
        leaders.reset();
        // One range to a thread, as each starts with no cutoff.
        parallel_for(context, tiles, ceil_div(tiles, context.threads),
                     [&](int64_t from, int64_t to) {
                       if (to - from == tiles) return race_tiles(from, to, leaders);
                       Leaders own(call.draws, (to - from) * kTile);
                       race_tiles(from, to, own);
                       const std::lock_guard lock(mutex);
                       leaders.add(own.data(), own.count());
                     });
        emit_earliest(leaders.data(), leaders.count());
      }
      for (int64_t i = 0; kLog && i < call.classes && drawn < call.draws; ++i) {
        if (race.trails(widen(values[i]))) emit(i);
      }
    }
    call.faults[row] = race_fault(fault, drawn == call.draws);
    while (drawn < call.draws) emit(-1);
  }
}

}  // namespace

void multinomial_distinct(const Context& context, const RaceCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    const int64_t row_cost = call.classes + 16 * call.draws, shorts = short_race_rows(call);
    if (shorts > 0) {
      parallel_for(context, shorts, round_up(ceil_div(kGrain, row_cost), kWordLanes),
                   [&](int64_t begin, int64_t end) {
                     std::make_unique<ShortRaces<T, kLog>>(call)->run(begin, end);
                   });
    }
    if (shorts == call.distributions) return;
    parallel_rows(context, call.distributions - shorts, row_cost,
                  [&](const Context& inner, int64_t begin, int64_t end) {
                    race_rows<T, kLog>(inner, call, shorts + begin, shorts + end);
                  });
  });
}

}  // namespace jaxfix::cpu
