// Many binomials at once. Those of one method fill the SIMD lanes together, and the rejected ones
// are compacted for their next attempt.
#pragma once

#include "core/counts/tree.h"
#include "cpu/platform/random.h"

namespace jaxfix::cpu {

// The nodes of one height that want a binomial by one method.
class BinomialQueue {
 public:
  static constexpr int kCapacity = 256;

  // `place` is where the result goes.
  JAXFIX_INLINE void push(int place, const Stream& stream, uint32_t node, double n, double odds) {
    places_[size_] = place, nodes_[size_] = node, n_[size_] = n, odds_[size_] = odds;
    for (int word = 0; word < 4; ++word) seeds_[word][size_] = stream.seed.word[word];
    ++size_;
  }

  // Empties the queue into `drawn`.
  void draw(bool small_means, int height, double* drawn) {
    for (uint32_t attempt = 0; size_ > 0 && attempt < kMostAttempts; ++attempt) {
      for (int i = size_; i % kLanes != 0; ++i) n_[i] = n_[0], odds_[i] = odds_[0];
      make_words(height, attempt);
      small_means ? search() : reject();
      const int attempted = std::exchange(size_, 0);
      int rejected[kCapacity], count = 0;
      for (int i = 0; i < attempted; ++i) {
        drawn[places_[i]] = results_[i];
        rejected[count] = i;
        count += results_[i] == kRejected;
      }
      for (int i = 0; i < count; ++i) push_again(rejected[i]);
    }
    for (int i = 0; i < size_; ++i) drawn[places_[i]] = last_resort(n_[i], odds_[i]);
    size_ = 0;
  }

 private:
  using V = Native<double>;
  static constexpr int kLanes = kLaneCount<V>;

  template <class Vector, class T>
  JAXFIX_INLINE static Vector read(const T* items) {
    Vector lanes;
    memcpy(&lanes, items, sizeof(lanes));
    return lanes;
  }

  JAXFIX_INLINE void push_again(int i) {
    const Stream stream{{{seeds_[0][i], seeds_[1][i], seeds_[2][i], seeds_[3][i]}}};
    push(places_[i], stream, nodes_[i], n_[i], odds_[i]);
  }

  void make_words(int height, uint32_t attempt) {
    for (int i = 0; i < size_; i += kWordLanes) {
      StreamOf<WordLanes> streams;
      for (int word = 0; word < 4; ++word) {
        streams.seed.word[word] = read<WordLanes>(seeds_[word] + i);
      }
      const Words<WordLanes> words =
          node_words(streams, height, read<WordLanes>(nodes_ + i), attempt);
      uint32_t planes[4][kWordLanes];
      memcpy(planes, &words, sizeof(planes));
      for (int lane = 0; lane < kWordLanes; ++lane) {
        first_[i + lane] = join_words(planes[0][lane], planes[1][lane]);
        second_[i + lane] = join_words(planes[2][lane], planes[3][lane]);
      }
    }
  }

  JAXFIX_INLINE V unit(const uint64_t* words) const { return open_unit<V>(read<Bits<V>>(words)); }

  // Two passes, so that the first is not held up by the second's branches.
  void search() {
    for (int i = 0; i < size_; i += kLanes) {
      const V none = chance_of_none(read<V>(n_ + i), read<V>(odds_ + i));
      memcpy(results_ + i, &none, sizeof(V));
    }
    for (int i = 0; i < size_; i += kLanes) {
      const V k = attempt_by_search(read<V>(n_ + i), read<V>(odds_ + i), read<V>(results_ + i),
                                    unit(first_ + i));
      memcpy(results_ + i, &k, sizeof(V));
    }
  }

  void reject() {
    for (int i = 0; i < size_; i += kLanes) {
      const Hat<V> hat(read<V>(n_ + i), read<V>(odds_ + i));
      const V k = hat.attempt(unit(first_ + i), unit(second_ + i));
      memcpy(results_ + i, &k, sizeof(V));
    }
  }

  // The last vector is filled up with copies, whose results are not read.
  int size_ = 0;
  int places_[kCapacity];
  alignas(64) uint32_t nodes_[kCapacity] = {}, seeds_[4][kCapacity] = {};
  alignas(64) double n_[kCapacity], odds_[kCapacity], results_[kCapacity];
  alignas(64) uint64_t first_[kCapacity], second_[kCapacity];
};

}  // namespace jaxfix::cpu
