#include "core/ops/kept_set.h"

#include "cpu/filter/kept_row.h"

namespace jaxfix::cpu {

void kept_set(const Context& context, const KeptSetCall& call) {
  const auto find = [&](const Context& inner, int64_t distribution, auto row,
                        const Settings& settings, auto& scratch) {
    const auto weighed = filter_and_weigh(inner, row, settings, scratch);
    store_kept_set(call, distribution, weighed.row.cutoff, weighed.summary);
  };
  for_each_distribution(context, call, call.classes, find);
}

}  // namespace jaxfix::cpu
