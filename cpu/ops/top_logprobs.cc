#include "core/ops/top_logprobs.h"

#include "cpu/filter/kept_row.h"
#include "cpu/filter/ranking.h"

namespace jaxfix::cpu {
namespace {

template <class T>
void rank_row(const Context& context, const TopLogprobsCall& call, int64_t distribution, Row<T> row,
              const Settings& settings, KeptScratch<T>& scratch) {
  const auto weighed = filter_and_weigh(context, row, settings, scratch);
  const Fault fault = call.faults[distribution] = weighed.summary.fault;
  if (call.count == 0) return;
  const auto ranked = fault == Fault::kNone
                          ? first_classes<T>({row, weighed.tops}, call.count, scratch.filter)
                          : std::vector<RankedClass<Wide<T>>>(call.count);
  for (int64_t rank = 0; rank < call.count; ++rank) {
    store_ranked(call, distribution, rank, ranked[rank].index, ranked[rank].logit, weighed.summary,
                 settings.temperature, weighed.row.cutoff);
  }
}

}  // namespace

void top_logprobs(const Context& context, const TopLogprobsCall& call) {
  for_each_distribution(context, call, call.classes, [&](const Context& inner, auto&&... row) {
    rank_row(inner, call, row...);
  });
}

}  // namespace jaxfix::cpu
