#include "core/ops/filter_logits.h"

#include "cpu/filter/kept_row.h"

namespace jaxfix::cpu {
namespace {

template <class T>
void write_filtered(const Context& context, const KeptRow<T>& kept, void* rows, int64_t row) {
  for_each_tile(context, kept.row.classes, [&](int64_t index) {
    const Tile<T> tile = kept.row.tile(index);
    T* __restrict out = static_cast<T*>(rows) + row * kept.row.classes + index * kTile;
    if (kept.fault != Fault::kNone || kept.keeps_none_in(index)) {
      std::fill_n(out, tile.size, filler<T>(kept.fault));
    } else {
      copy_from_floor(tile, kept.row.floor_in(index), out);
    }
  });
}

}  // namespace

void filter_logits(const Context& context, const FilterLogitsCall& call) {
  const auto filter = [&](const Context& inner, int64_t distribution, auto row,
                          const Settings& settings, auto& scratch) {
    const auto kept = filter_row(inner, row, settings, scratch);
    write_filtered(inner, kept, call.out, distribution);
    call.faults[distribution] = kept.fault;
  };
  for_each_distribution(context, call, call.classes, filter);
}

}  // namespace jaxfix::cpu
