// The race of core/race.h, in one pass that keeps the best so far.
#include <mutex>
#include <vector>

#include "core/race.h"
#include "cpu/random.h"
#include "cpu/tiles.h"

namespace jaxfix {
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
  explicit Leaders(int64_t size) : size_(size) {}

  void reset() {
    finishers_.clear();
    cutoff_ = kInfinity<float>;
  }

  // Above log2 of any finishing time that could still lead.
  float cutoff() const { return cutoff_; }

  void add(Finisher finisher) {
    finishers_.push_back(finisher);
    if (finishers_.size() >= 2 * size_) trim();
  }

  const std::vector<Finisher>& trimmed() {
    trim();
    return finishers_;
  }

  const std::vector<Finisher>& sorted() {
    trim();
    std::sort(finishers_.begin(), finishers_.end());
    return finishers_;
  }

 private:
  void trim() {
    if (finishers_.size() <= size_) return;
    std::nth_element(finishers_.begin(), finishers_.begin() + (size_ - 1), finishers_.end());
    finishers_.resize(size_);
    cutoff_ = static_cast<float>(finishers_.back().score) * 0x1p-52f - kScoreBias + 0.1f;
  }

  const size_t size_;
  std::vector<Finisher> finishers_;
  float cutoff_ = kInfinity<float>;
};

template <class Scale, class T>
void race_tile(const Race<Scale>& race, const Stream& stream, const Tile<T>& tile, uint32_t first,
               Leaders& leaders) {
  uint32_t highs[kTile];
  float earliest[kTile];
  fill_words(stream, Purpose::kRaceHigh, first / 4, 0, tile.size, highs);
  const float cutoff = leaders.cutoff();
  int hopeful = 0;
  for (int i = 0; i < tile.size; ++i) {
    const auto x = widen(tile.values[i]);
    earliest[i] = race.runs(x) ? earliest_log2_time(race, x, highs[i]) : kInfinity<float>;
    hopeful += earliest[i] < cutoff;
  }
  for (int i = 0; hopeful > 0; ++i) {
    if (!(earliest[i] < cutoff)) continue;
    --hopeful;
    if (earliest[i] >= leaders.cutoff()) continue;
    leaders.add({race.score(race_word(stream, Purpose::kRaceLow, first + i), highs[i],
                            widen(tile.values[i])),
                 first + i});
  }
}

template <class T, bool kLog>
void race_rows(const Context& context, const RaceCall& call, int64_t begin, int64_t end) {
  using Scale = ScaleFor<T, kLog>;
  const int64_t tiles = ceil_div(call.classes, kTile);
  std::vector<uint64_t> tops(tiles);
  Leaders leaders(call.draws);
  std::mutex mutex;
  for (int64_t row = begin; row < end; ++row) {
    const T* values = call.weights_of<T>(row);
    const uint64_t top_rank = find_tops<Scale>(context, values, call.classes, tops.data());
    Fault fault = fault_of<Scale>(top_rank);
    int64_t drawn = 0;
    const auto emit = [&](int64_t index) { call.out.store(row * call.draws + drawn++, index); };
    if (fault == Fault::kNone) {
      const Race<Scale> race(top_rank);
      const Stream stream = call.keys.stream(row);
      const auto race_tiles = [&](int64_t first, int64_t last, Leaders& into) {
        for (int64_t tile = first; tile < last; ++tile) {
          race_tile(race, stream, Tile(values, call.classes, tile), tile * kTile, into);
        }
      };
      leaders.reset();
      // One range to a thread, as each starts with no cutoff.
      parallel_for(context, tiles, ceil_div(tiles, context.threads), [&](int64_t from, int64_t to) {
        if (to - from == tiles) return race_tiles(from, to, leaders);
        Leaders own(call.draws);
        race_tiles(from, to, own);
        const std::vector<Finisher>& best = own.trimmed();
        const std::lock_guard lock(mutex);
        for (const Finisher& finisher : best) leaders.add(finisher);
      });
      for (const Finisher& finisher : leaders.sorted()) emit(finisher.index);
      for (int64_t i = 0; kLog && i < call.classes && drawn < call.draws; ++i) {
        if (race.trails(widen(values[i]))) emit(i);
      }
      if (drawn < call.draws) fault = Fault::kTooFewClasses;
    }
    while (drawn < call.draws) emit(-1);
    call.faults[row] = fault;
  }
}

}  // namespace

void multinomial_distinct(const Context& context, const RaceCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    parallel_rows(context, call.rows, call.classes + 16 * call.draws,
                  [&](const Context& inner, int64_t begin, int64_t end) {
                    race_rows<decltype(element), decltype(log)::value>(inner, call, begin, end);
                  });
  });
}

}  // namespace jaxfix
