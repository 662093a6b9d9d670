// One level of the partition of core/shuffle/shuffle.h: a counting sort by random digits.
#pragma once

#include <utility>
#include <vector>

#include "core/shuffle/shuffle.h"
#include "cpu/platform/context.h"
#include "cpu/platform/random.h"
#include "cpu/shuffle/tuning.h"

namespace jaxfix::cpu {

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
    __builtin_prefetch(out + std::min<uint32_t>(place + kPrefetchedBytes / sizeof(Index), last), 1);
    out[place] = value_at(at);
  });
  return starts;
}

}  // namespace jaxfix::cpu
