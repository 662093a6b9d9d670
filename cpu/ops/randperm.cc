// The shuffles of core/shuffle/shuffle.h, step by step.
#include "core/ops/randperm.h"

#include <numeric>
#include <vector>

#include "cpu/platform/plan.h"
#include "cpu/platform/random.h"
#include "cpu/platform/scratch.h"

namespace jaxfix::cpu {
namespace {

template <class Index>
void shuffle_leaf(const Stream& stream, uint32_t leaf, Index* values, uint32_t size) {
  constexpr uint32_t kBatch = 256;
  uint32_t words[kBatch], targets[kBatch];
  for (uint32_t first = 0; first < size; first += kBatch) {
    const uint32_t count = std::min(kBatch, size - first);
    fill_words(stream, Purpose::kSwap, first / 4, leaf, count, words);
    uint32_t doubtful = 0;
    for (uint32_t i = 0; i < count; ++i) {
      targets[i] = first + i + scaled_to(words[i], size - first - i);
      doubtful |= may_be_rejected(words[i], size - first - i);
    }
    for (uint32_t i = 0; doubtful && i < count; ++i) {
      targets[i] = swap_target(stream, leaf, first + i, size, words[i]);
    }
    Index* steps = values + first;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; ++i) std::swap(steps[i], values[targets[i]]);
  }
}

// A stretch of a row that is partitioned, or shuffled, by itself.
struct Segment {
  Stream stream;
  Partitions partitions;
  int level;
  uint32_t id;
  int64_t size;

  // Calls visit(position, digit) over [begin, end), which starts at a whole group.
  template <class Visit>
  void for_each_digit(int64_t begin, int64_t end, Visit visit) const {
    const int bits = partitions.bits(level);
    uint32_t digits[kDigitGroup];
    for (int64_t first = begin; first < end; first += kDigitGroup) {
      for (int lane = 0; lane < kDigitLanes; lane += kWordLanes) {
        const auto words =
            blocks_from(stream, Purpose::kDigit, first / kDigitsPerBlock + lane, id, level);
        JAXFIX_UNROLL
        for (int j = 0; j < kDigitsPerBlock; ++j) {
          const WordLanes some = digit_at(words, j, bits);
          memcpy(digits + j * kDigitLanes + lane, &some, sizeof(some));
        }
      }
      const int count = static_cast<int>(std::min<int64_t>(kDigitGroup, end - first));
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) visit(first + i, digits[i]);
    }
  }
};

// Stably moves `value_at(position)` into `out` by digit, and returns where each digit starts.
template <class Index, class ValueAt>
std::vector<int64_t> partition(const Context& context, const Segment& segment, ValueAt value_at,
                               Index* out) {
  constexpr int kStride = 1 << kMaxDigitBits;
  const int digits = 1 << segment.partitions.bits(segment.level);
  const int64_t length = round_up(ceil_div(segment.size + 1, context.threads), kDigitGroup);
  const int64_t chunks = ceil_div(segment.size, length);
  std::vector<uint32_t> cursors(chunks * kStride);
  const auto for_each_element = [&](auto visit) {
    parallel_for(context, chunks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        uint32_t own[kStride];  // The compiler then knows that no store to `out` changes it.
        std::copy_n(&cursors[chunk * kStride], digits, own);
        segment.for_each_digit(
            chunk * length, std::min(segment.size, (chunk + 1) * length),
            [&own, visit](int64_t at, uint32_t digit) { visit(at, own[digit]++); });
        std::copy_n(own, digits, &cursors[chunk * kStride]);
      }
    });
  };

  for_each_element([](int64_t, uint32_t) {});
  std::vector<int64_t> starts(digits + 1);
  uint32_t start = 0;
  for (int digit = 0; digit < digits; ++digit) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      start += std::exchange(cursors[chunk * kStride + digit], start);
    }
    starts[digit + 1] = start;
  }
  // The processor cannot follow so many streams of writes by itself.
  const uint32_t last = segment.size - 1;
  for_each_element([=](int64_t at, uint32_t place) {
    __builtin_prefetch(out + std::min<uint32_t>(place + 64 / sizeof(Index), last), 1);
    out[place] = value_at(at);
  });
  return starts;
}

// At level 0 the values are 0 to size - 1, and `values` is not yet written.
template <class Index>
void shuffle(const Context& context, const Segment& segment, Index* values) {
  if (segment.level == segment.partitions.levels) {
    if (segment.level == 0) std::iota(values, values + segment.size, 0);
    return shuffle_leaf(segment.stream, segment.id, values, segment.size);
  }
  std::vector<int64_t> starts;
  if (segment.level == 0) {
    starts = partition(context, segment, [](int64_t at) { return static_cast<Index>(at); }, values);
  } else {
    const std::vector<Index> before(values, values + segment.size);
    starts = partition(context, segment, [&](int64_t at) { return before[at]; }, values);
  }
  const int bits = segment.partitions.bits(segment.level);
  parallel_for(context, int64_t{1} << bits, 1, [&](int64_t begin, int64_t end) {
    for (int64_t digit = begin; digit < end; ++digit) {
      const Segment part{segment.stream, segment.partitions, segment.level + 1,
                         segment.id << bits | static_cast<uint32_t>(digit),
                         starts[digit + 1] - starts[digit]};
      shuffle(Context{}, part, values + starts[digit]);
    }
  });
}

// Fisher-Yates on an array that exists only where it has been swapped.
template <class Index>
void shuffle_partially(const UniformCall& call, const Stream& stream, Index* out,
                       Scratch<std::pair<Index, Index>>& scratch) {
  const uint64_t slots = 2 * call.draws;
  auto* moved = scratch.reserve(slots);  // (position, value) past `out`; position 0 is free.
  std::fill_n(moved, slots, std::pair<Index, Index>{});
  for (int64_t i = 0; i < call.draws; ++i) out[i] = static_cast<Index>(i);
  for (int64_t step = 0; step < call.draws; ++step) {
    const auto target = static_cast<Index>(partial_swap_target(stream, step, call.n));
    if (target < static_cast<uint64_t>(call.draws)) {
      std::swap(out[step], out[target]);
      continue;
    }
    uint64_t slot = slot_of(target, slots);
    while (moved[slot].first != 0 && moved[slot].first != target)
      slot = slot + 1 < slots ? slot + 1 : 0;
    if (moved[slot].first == 0) moved[slot] = {target, target};
    std::swap(out[step], moved[slot].second);
  }
}

template <class Index>
void shuffle_rows(const Context& context, const UniformCall& call) {
  parallel_rows(context, plan_threads(context, call.rows, call.draws + 16),
                [&](const Context& inner, int64_t begin, int64_t end) {
                  Scratch<std::pair<Index, Index>> scratch;
                  for (int64_t row = begin; row < end; ++row) {
                    const Stream stream = call.keys.stream(row);
                    Index* out = static_cast<Index*>(call.out.data) + row * call.draws;
                    if (call.draws == call.n) {
                      shuffle(inner, {stream, Partitions(call.n), 0, 0, call.n}, out);
                    } else {
                      shuffle_partially(call, stream, out, scratch);
                    }
                  }
                });
}

}  // namespace

void randperm(const Context& context, const UniformCall& call) {
  call.out.wide ? shuffle_rows<uint64_t>(context, call) : shuffle_rows<uint32_t>(context, call);
}

void randint(const Context& context, const UniformCall& call) {
  parallel_for(context, call.rows * call.draws, kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end;) {
      const Stream stream = call.keys.stream(at / call.draws);
      int64_t draw = at % call.draws;
      WordReader words(stream, Purpose::kBounded, draw);
      for (; draw < call.draws && at < end; ++draw, ++at) {
        call.out.store(at, bounded64(stream, Purpose::kBounded, draw, call.n, words.next()));
      }
    }
  });
}

}  // namespace jaxfix::cpu
