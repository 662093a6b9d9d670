// Draws with replacement: multinomial, sample_logits and resample.
#include "cpu/distribution.h"
#include "cpu/random.h"
#include "cpu/resample.h"

namespace jaxfix {
namespace {

// Draws from a range of distributions in turn, reusing its memory.
template <class T, bool kLog>
class Sampler {
 public:
  Sampler(const Context& context, const SampleCall& call)
      : context_(context), call_(call), lookups_(call.sharers * call.draws), classes_(call) {}

  void run(int64_t begin, int64_t end) {
    if (lookups_ == 1 && call_.method == Method::kIndependent) return draw_once(begin, end);
    for (int64_t distribution = begin; distribution < end; ++distribution) {
      const Settings settings(call_, distribution);
      const RowSummary summary = classes_.read(context_, distribution, settings);
      const auto draw_with = [&](auto find) { draw_all(distribution, summary, settings, find); };
      if (summary.fault != Fault::kNone) {
        draw_with([](uint64_t) { return -1; });
      } else if (uses_spacings(call_.method)) {
        draw_spaced(distribution);
      } else if (lookups_ > 4 + call_.classes / 128) {  // A table pays from about here.
        classes_.write_ends(context_, table_.reserve(call_.classes));
        draw_with([table = table_.guide(context_, lookups_)](uint64_t point) {
          return int64_t{table.find(point)};
        });
      } else {
        draw_with([&](uint64_t point) { return classes_.find(point); });
      }
    }
  }

 private:
  void draw_once(int64_t begin, int64_t end) {
    FirstWords words(call_.keys, Purpose::kDraw, end, [](int64_t row) { return row; });
    for (int64_t row = begin; row < end; ++row) {
      const Settings settings(call_, row);
      const RowSummary summary = classes_.read(context_, row, settings);
      const uint64_t point = multiply_high(settings.word(words.at(row)), summary.total);
      const int64_t index = summary.fault == Fault::kNone ? classes_.find(point) : -1;
      store_draw<T>(call_, row, row, 0, index, summary, settings);
    }
  }

  template <class Find>
  void draw_all(int64_t distribution, const RowSummary& summary, const Settings& settings,
                Find find) const {
    const auto row_of = [&](int64_t sharer) { return call_.row(distribution, sharer); };
    const auto draw = [&](int64_t row, int64_t at, uint64_t word) __attribute__((always_inline)) {
      const uint64_t point =
          point_of(call_.method, settings.word(word), at, call_.draws, summary.total);
      store_draw<T>(call_, distribution, row, at, find(point), summary, settings);
    };
    parallel_for(context_, lookups_, kGrain / 4, [&](int64_t begin, int64_t end) {
      FirstWords first_words(call_.keys, Purpose::kDraw, call_.sharers, row_of);
      for (int64_t sharer = begin / call_.draws; sharer * call_.draws < end; ++sharer) {
        const int64_t row = row_of(sharer);
        const int64_t first = std::max<int64_t>(begin - sharer * call_.draws, 0);
        const int64_t last = std::min(end - sharer * call_.draws, call_.draws);
        if (word_index(call_.method, last - 1) == 0) {
          const uint64_t word = first_words.at(sharer);
          for (int64_t at = first; at < last; ++at) draw(row, at, word);
        } else {
          WordReader words(call_.keys.stream(row), Purpose::kDraw, first);
          for (int64_t at = first; at < last; ++at) draw(row, at, words.next());
        }
      }
    });
  }

  void draw_spaced(int64_t distribution) {
    uint64_t* ends = table_.reserve(call_.classes);
    classes_.write_ends(context_, ends);
    uint32_t* copies = call_.method == Method::kResidual ? copies_.reserve(call_.classes) : nullptr;
    const int64_t open_draws =
        copies ? take_whole_copies(ends, call_.classes, call_.draws, copies) : call_.draws;
    const int64_t grain = ceil_div(kGrain, call_.classes + call_.draws);
    parallel_for(context_, call_.sharers, grain, [&](int64_t begin, int64_t end) {
      Scratch<uint64_t> sums;
      for (int64_t sharer = begin; sharer < end; ++sharer) {
        draw_sorted(call_, call_.row(distribution, sharer), ends, copies, open_draws, sums);
      }
    });
  }

  const Context& context_;
  const SampleCall& call_;
  const int64_t lookups_;
  Distribution<T, kLog> classes_;
  EndTable table_;
  Scratch<uint32_t> copies_;
};

}  // namespace

void multinomial(const Context& context, const SampleCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    parallel_rows(context, call.distributions, call.classes + 8 * call.sharers * call.draws,
                  [&](const Context& inner, int64_t begin, int64_t end) {
                    Sampler<decltype(element), decltype(log)::value>(inner, call).run(begin, end);
                  });
  });
}

}  // namespace jaxfix
