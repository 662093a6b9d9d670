// Draws with replacement: multinomial, sample_logits and resample.
#include "cpu/draw/distribution.h"
#include "cpu/draw/end_table.h"
#include "cpu/draw/short_rows.h"
#include "cpu/platform/random.h"
#include "cpu/resample/resample.h"

namespace jaxfix::cpu {
namespace {

// A table pays from about here. Without one, only a row of one tile keeps its sums.
int64_t most_lookups_without_table(int64_t classes) {
  return classes <= kTile ? std::clamp<int64_t>(2048 / classes, 16, 128) : 1 + classes / 128;
}

// Draws from a range of distributions in turn, reusing its memory.
template <class T, bool kLog>
class Sampler {
 public:
  Sampler(const Context& context, const SampleCall& call)
      : context_(context), call_(call), lookups_(call.sharers * call.draws), classes_(call) {}

  void run(int64_t begin, int64_t end) {
    const bool once = draws_once(call_);
    FirstWords words(call_.keys, Purpose::kDraw, end, [](int64_t row) { return row; });
    for (int64_t distribution = begin; distribution < end; ++distribution) {
      const Settings settings(call_, distribution);
      floor_ = classes_.floor_of(context_, distribution, settings);
      if (kLog && settings.has_trials(call_.classes)) draw_trials(distribution, settings);
      const RowSummary summary = classes_.read(context_, distribution, settings, floor_);
      if (once) {
        const uint64_t point = multiply_high(settings.word(words.at(distribution)), summary.total);
        const int64_t index = summary.fault == Fault::kNone ? classes_.find(point) : -1;
        store(distribution, 0, distribution, 0, index, summary, settings);
      } else {
        draw_several(distribution, summary, settings);
      }
    }
  }

 private:
  void draw_trials(int64_t distribution, const Settings& settings) {
    const RowSummary all = classes_.read(context_, distribution, settings, -kInfinity<Wide<T>>);
    if (all.fault != Fault::kNone) return;
    int32_t* trials = trials_.reserve(call_.sharers * kTrials);
    parallel_for(context_, call_.sharers, kGrain / kTile, [&](int64_t begin, int64_t end) {
      for (int64_t sharer = begin; sharer < end; ++sharer) {
        const Stream stream = call_.keys.stream(call_.row(distribution, sharer));
        for (int i = 0; i < kTrials; ++i) {
          const uint64_t word = word64(stream, Purpose::kTrial, i);
          trials[sharer * kTrials + i] = classes_.find(multiply_high(word, all.total));
        }
      }
    });
  }

  JAXFIX_INLINE void store(int64_t distribution, int64_t sharer, int64_t row, int64_t draw,
                           int64_t index, const RowSummary& summary,
                           const Settings& settings) const {
    if (kLog && index >= 0 && settings.has_trials(call_.classes)) {
      index = first_kept(call_.weights_of<T>(distribution), trials_.data() + sharer * kTrials,
                         floor_, index);
    }
    store_draw<T>(call_, distribution, row, draw, index, summary, settings);
  }

  void draw_several(int64_t distribution, const RowSummary& summary, const Settings& settings) {
    const bool valid = summary.fault == Fault::kNone;
    const bool dense = call_.method == Method::kSystematic && 2 * call_.draws >= call_.classes;
    if (valid && (dense || uses_spacings(call_.method))) return draw_in_order(distribution);
    const bool tabled = valid && lookups_ > most_lookups_without_table(call_.classes);
    if (tabled) {
      classes_.write_ends(context_, table_.reserve(call_.classes));
      table_.write_guide(context_, lookups_);
    }
    const Points place(call_.method, call_.draws, summary.total);
    const auto row_of = [&](int64_t sharer) { return call_.row(distribution, sharer); };

    // Makes draws [first, last) of a row, from the words that `next_word` gives.
    const auto draw = [&](int64_t sharer, int64_t first, int64_t last, auto next_word) {
      const int64_t row = row_of(sharer);
      const auto point_of = [&](int64_t i) { return place(i, settings.word(next_word())); };
      const auto store_one = [&](int64_t i, int64_t index) {
        store(distribution, sharer, row, i, index, summary, settings);
      };
      if (!tabled) {
        for (int64_t i = first; i < last; ++i)
          store_one(i, valid ? classes_.find(point_of(i)) : -1);
      } else if (call_.draws == 1) {
        table_.find(first, last, point_of, store_one);
      } else {  // Only a lone draw has settings.
        table_.find(
            first, last, [&, place](int64_t i) { return place(i, next_word()); },
            [out = call_.out, start = row * call_.draws](int64_t i, int64_t index) {
              out.store(start + i, index);
            });
        if (first == 0) call_.faults[row] = Fault::kNone;
      }
    };
    parallel_for(context_, lookups_, kGrain / 4, [&](int64_t begin, int64_t end) {
      FirstWords first_words(call_.keys, Purpose::kDraw, call_.sharers, row_of);
      for (int64_t sharer = begin / call_.draws; sharer * call_.draws < end; ++sharer) {
        const int64_t first = std::max<int64_t>(begin - sharer * call_.draws, 0);
        const int64_t last = std::min(end - sharer * call_.draws, call_.draws);
        if (word_index(call_.method, last - 1) == 0) {
          draw(sharer, first, last, [word = first_words.at(sharer)] { return word; });
        } else {
          WordReader words(call_.keys.stream(row_of(sharer)), Purpose::kDraw, first);
          draw(sharer, first, last, [&] { return words.next(); });
        }
      }
    });
  }

  void draw_in_order(int64_t distribution) {
    uint64_t* ends = table_.reserve(call_.classes);
    classes_.write_ends(context_, ends);
    uint32_t* copies = call_.method == Method::kResidual ? copies_.reserve(call_.classes) : nullptr;
    const int64_t open_draws =
        copies ? take_whole_copies(ends, call_.classes, call_.draws, copies) : call_.draws;
    const auto draw_rows = [&](const Context& inner, int64_t begin, int64_t end) {
      Scratch<uint64_t> sums;
      for (int64_t sharer = begin; sharer < end; ++sharer) {
        const int64_t row = call_.row(distribution, sharer);
        if (uses_spacings(call_.method)) {
          draw_sorted(call_, row, ends, copies, open_draws, sums);
        } else {
          (call_.out.wide ? draw_systematic<int64_t> : draw_systematic<int32_t>)(inner, call_, row,
                                                                                 ends);
        }
      }
    };
    parallel_rows(context_, call_.sharers, call_.classes + call_.draws, draw_rows);
  }

  const Context& context_;
  const SampleCall& call_;
  const int64_t lookups_;
  Distribution<T, kLog> classes_;
  EndTable table_;
  Scratch<uint32_t> copies_;
  Scratch<int32_t> trials_;
  Wide<T> floor_ = 0;
};

}  // namespace

void multinomial(const Context& context, const SampleCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    parallel_rows(context, call.distributions, call.classes + 8 * call.sharers * call.draws,
                  [&](const Context& inner, int64_t begin, int64_t end) {
                    if (draws_once_from_short_rows(call))
                      return draw_from_short_rows<T, kLog>(call, begin, end);
                    Sampler<T, kLog>(inner, call).run(begin, end);
                  });
  });
}

void resample(const Context& context, const SampleCall& call) { multinomial(context, call); }
void sample_logits(const Context& context, const SampleCall& call) { multinomial(context, call); }

}  // namespace jaxfix::cpu
