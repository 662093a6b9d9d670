// Many draws from long rows, each looked up among every class's end.
#include "cuda/draw/lookup.cuh"
#include "cuda/rows/end_table.cuh"

namespace jaxfix::cuda {

namespace {

// The grid has an item for each `kDrawsPerThread` draws of a result row.
template <class T>
__global__ void search_stored_classes(const __grid_constant__ DrawJob job, const GuidedEnds ends,
                                      int64_t row_threads) {
  const SampleCall& call = job.call;
  for_each_item(call.distributions * call.sharers, row_threads, [&](int64_t index, int64_t thread) {
    const int64_t distribution = call.sharers == 1 ? index : quotient(index, call.sharers);
    const int64_t row = call.row(distribution, index - distribution * call.sharers);
    const Settings settings(call, distribution);
    const int64_t first = thread * kDrawsPerThread;
    uint64_t words[kDrawsPerThread], points[kDrawsPerThread];
    draw_words(call.keys.stream(row), word_index(call.method, first), words);
    await_earlier_launch();
    const RowSummary summary = *ends.summaries.of(distribution);
    uint32_t drawn[kDrawsPerThread] = {};
    if (summary.fault == Fault::kNone) {
      const Points place(call.method, call.draws, summary.total);
#pragma unroll
      for (int i = 0; i < kDrawsPerThread; ++i) {
        const uint64_t word = call.method == Method::kSystematic ? words[0] : words[i];
        points[i] = first + i < call.draws ? place(first + i, settings.word(word)) : 0;
      }
      EndTable(ends, distribution).find(points, drawn);
    }
#pragma unroll
    for (int i = 0; i < kDrawsPerThread; ++i) {
      if (first + i >= call.draws) break;
      const int64_t index = summary.fault == Fault::kNone ? int64_t{drawn[i]} : -1;
      if (i == 0) {
        store_draw<T>(call, distribution, row, first, index, summary, settings);
      } else {
        call.out.store(row * call.draws + first + i, index);
      }
    }
  });
}

}  // namespace

void draw_from_stored_classes(const Context& context, const DrawPlan& plan, const DrawJob& job,
                              const GuidedEnds& ends) {
  dispatch_float(job.call.dtype, [&](auto element) {
    launch(context, search_stored_classes<decltype(element)>, plan.draw, job, ends,
           ceil_div(job.call.draws, kDrawsPerThread));
  });
}

}  // namespace jaxfix::cuda
