#include "core/ops/randperm.h"

#include "cpu/shuffle/bounded.h"
#include "cpu/shuffle/plan.h"
#include "cpu/shuffle/prefix.h"
#include "cpu/shuffle/whole.h"

namespace jaxfix::cpu {
namespace {

template <class Index>
void shuffle_rows(const Context& context, const ShufflePlan& plan, const UniformCall& call) {
  parallel_rows(context, plan.threads, [&](const Context& inner, int64_t begin, int64_t end) {
    Scratch<MovedValue<Index>> moved;
    for (int64_t row = begin; row < end; ++row) {
      const Stream stream = call.keys.stream(row);
      Index* out = static_cast<Index*>(call.out.data) + row * call.draws;
      if (plan.route.route == ShuffleRoute::kWhole) {
        shuffle_whole(inner, stream, call.n, out);
        if (call.values)
          std::transform(out, out + call.n, out,
                         [&](Index i) { return call.values[row * call.n + i]; });
      } else {
        shuffle_prefix(stream, call.n, call.draws, out, moved);
      }
    }
  });
}

}  // namespace

void randperm(const Context& context, const UniformCall& call) {
  const ShufflePlan plan = plan_shuffle(context, call);
  (call.out.wide ? shuffle_rows<uint64_t> : shuffle_rows<uint32_t>)(context, plan, call);
}

void randint(const Context& context, const UniformCall& call) {
  parallel_for(context, call.rows * call.draws, kGrain,
               [&](int64_t begin, int64_t end) { draw_bounded(call, begin, end); });
}

}  // namespace jaxfix::cpu
