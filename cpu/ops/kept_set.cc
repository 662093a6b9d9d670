#include "core/ops/kept_set.h"

#include "cpu/filter/kept_row.h"

namespace jaxfix::cpu {
namespace {

template <class T>
float entropy_of(const Context& context, const WeighedRow<T, true>& weighed) {
  using Scale = LogitScale<Wide<T>>;
  if (weighed.summary.fault != Fault::kNone) return kNaN<float>;
  const RowEntropy<Wide<T>> entropy(weighed.summary, weighed.temperature);
  std::atomic<uint64_t> parts{0};
  for_each_tile(context, weighed.row.classes, [&](int64_t index) {
    const uint64_t mass = weighed.tile_ends[index] - weighed.start_of(index);
    if (mass == 0) return;
    const Tile<T> tile = weighed.row.tile(index);
    const Scale scale(Scale::value(weighed.tops.ordered_tops[index]), weighed.temperature);
    const Wide<T> floor = weighed.row.floor_in(index);
    uint64_t sum = 0;
    for (int i = 0; i < tile.size; ++i)
      sum += mass_times_octaves(scale, above_floor<Scale>(widen(tile.values[i]), floor));
    parts += entropy.part(weighed.tops.ordered_tops[index], mass, sum);
  });
  return entropy.nats(parts);
}

}  // namespace

void kept_set(const Context& context, const KeptSetCall& call) {
  const auto find = [&](const Context& inner, int64_t distribution, auto row,
                        const Settings& settings, auto& scratch) {
    const auto weighed = filter_and_weigh(inner, row, settings, scratch);
    store_kept_set(call, distribution, weighed.row.cutoff, weighed.summary);
    if (call.entropies) call.entropies[distribution] = entropy_of(inner, weighed);
  };
  for_each_distribution(context, call, call.classes, find);
}

}  // namespace jaxfix::cpu
