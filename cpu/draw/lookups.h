// Places a distribution's points, has a search find their classes, and writes those.
#pragma once

#include "core/sampling/draws.h"
#include "cpu/draw/tuning.h"
#include "cpu/platform/context.h"
#include "cpu/platform/random.h"

namespace jaxfix::cpu {

// A search for one point at a time, with the interface of an EndTable.
template <class ClassAt>
struct EachPoint {
  ClassAt class_at;

  template <class NextPoint, class Found>
  JAXFIX_INLINE void find(int64_t first, int64_t last, NextPoint next_point, Found found) const {
    for (int64_t i = first; i < last; ++i) found(i, class_at(next_point(i)));
  }
};

template <class ClassAt>
EachPoint(ClassAt) -> EachPoint<ClassAt>;

JAXFIX_INLINE uint64_t first_word(const SampleCall& call, int64_t row) {
  return word64(call.keys.stream(row), Purpose::kDraw, 0);
}

// Writes the draws and the faults of all the rows that share a distribution with no fault.
template <class Search>
void look_up_draws(const Context& context, const SampleCall& call, int64_t distribution,
                   const Settings& settings, uint64_t total, const Search& search) {
  const Points place(call.method, call.draws, total);
  const auto result_row = [&](int64_t sharer) { return call.row(distribution, sharer); };
  const auto draw_once = [&](int64_t begin, int64_t end, auto word_of) {
    search.find(
        begin, end, [&](int64_t sharer) { return place(0, settings.word(word_of(sharer))); },
        [&](int64_t sharer, int64_t index) {
          const int64_t row = result_row(sharer);
          call.out.store(row, index);
          call.faults[row] = Fault::kNone;
        });
  };
  const auto draw_several = [&](int64_t sharer, int64_t first, int64_t last) {
    const int64_t row = result_row(sharer);
    const auto draw = [&](auto next_word) {  // Only a row of one draw has settings.
      search.find(
          first, last, [&, place](int64_t i) { return place(i, next_word()); },
          [out = call.out, start = row * call.draws](int64_t i, int64_t index) {
            out.store(start + i, index);
          });
    };
    if (word_index(call.method, last - 1) == 0) {
      draw([word = first_word(call, row)] { return word; });
    } else {
      WordReader words(call.keys.stream(row), Purpose::kDraw, first);
      draw([&] { return words.next(); });
    }
    if (first == 0) call.faults[row] = Fault::kNone;
  };
  if (call.lookups() == 1) {
    return draw_once(0, 1, [&](int64_t) { return first_word(call, distribution); });
  }
  parallel_for(context, call.lookups(), kLookupGrain, [&](int64_t begin, int64_t end) {
    if (call.draws == 1) {
      FirstWords words(call.keys, Purpose::kDraw, end, result_row);
      return draw_once(begin, end, [&](int64_t sharer) { return words.at(sharer); });
    }
    for (int64_t sharer = begin / call.draws; sharer * call.draws < end; ++sharer) {
      draw_several(sharer, std::max<int64_t>(begin - sharer * call.draws, 0),
                   std::min(end - sharer * call.draws, call.draws));
    }
  });
}

// Writes those of a distribution with a fault.
inline void fail_draws(const SampleCall& call, int64_t distribution, Fault fault) {
  for (int64_t sharer = 0; sharer < call.sharers; ++sharer) {
    const int64_t row = call.row(distribution, sharer);
    for (int64_t i = 0; i < call.draws; ++i) call.out.store(row * call.draws + i, -1);
    call.faults[row] = fault;
  }
}

// Of the draws that are written, if the call wants them.
template <class T>
void write_logprobs(const SampleCall& call, int64_t distribution, const RowSummary& summary,
                    const Settings& settings) {
  for (int64_t sharer = 0; call.logprobs && sharer < call.sharers; ++sharer) {
    const int64_t row = call.row(distribution, sharer);
    store_draw<T>(call, distribution, row, 0, call.out.load(row), summary, settings);
  }
}

}  // namespace jaxfix::cpu
