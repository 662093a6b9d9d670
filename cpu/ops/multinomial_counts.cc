#include "core/ops/multinomial_counts.h"

#include "cpu/counts/forest.h"
#include "cpu/platform/context.h"
#include "cpu/platform/scratch.h"

namespace jaxfix::cpu {
namespace {

// Sums every tree of a tier, and then calls `finish` on the forest that holds it.
void for_each_forest(const Context& context, const CountsCall& call, const Tier& tier,
                     int64_t grain, void (Forest::*finish)()) {
  const int capacity = Forest::capacity(tier);
  parallel_for(context, call.distributions * tier.trees, round_up(grain >> tier.height, capacity),
               [&](int64_t begin, int64_t end) {
                 const std::unique_ptr<Forest> forest(new Forest(call, tier));
                 for (int64_t first = begin; first < end; first += capacity) {
                   forest->sum(first, min<int64_t>(capacity, end - first));
                   (*forest.*finish)();
                 }
               });
}

}  // namespace

void multinomial_counts(const Context& context, const CountsCall& given) {
  const Tiers tiers(given.classes);
  Scratch<uint8_t> roots;
  CountsCall call = given;
  call.workspace = {roots.reserve(call.distributions * tiers.bytes), tiers.bytes};
  for (int i = 0; i < tiers.count - 1; ++i) {
    for_each_forest(context, call, tiers.tier[i], 4 * kGrain, &Forest::store_subtotals);
  }
  for (int i = tiers.count - 1; i >= 0; --i) {
    for_each_forest(context, call, tiers.tier[i], kGrain / 4, &Forest::split_and_store);
  }
}

}  // namespace jaxfix::cpu
