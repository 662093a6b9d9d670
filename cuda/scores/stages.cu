#include "cuda/platform/packs.cuh"
#include "cuda/scores/stages.h"

namespace jaxfix::cuda {

namespace {

// A tile that keeps nothing is written without being read.
template <class T>
__global__ void write_filtered_packs(const KeptRows kept,
                                     const __grid_constant__ FilterLogitsCall call) {
  using Scale = LogitScale<Wide<T>>;
  constexpr int kSize = Pack<T>::kSize;
  const int64_t classes = call.classes;
  await_earlier_launch();
  for_each_item(
      call.distributions, threads_of_filtered_row<T>(classes), [&](int64_t row, int64_t i) {
        const Fault fault = kept.summaries.of(row)->fault;
        if (i == 0) call.faults[row] = fault;
        const auto cutoff = kept.cutoffs.of<Scale>(row);
        const auto reaches = [&](uint32_t index) {
          return kept.masses.records.of(row)[index / kTile].ordered_top >=
                 Scale::ordered_bits(cutoff.floor);
        };
        const RowView<T> view = call.view<T>(row);
        const T* logits = view.stored;
        T* out = static_cast<T*>(call.out) + row * classes;
        const int skew = reinterpret_cast<uintptr_t>(out) % sizeof(Pack<T>) / sizeof(T);
#pragma unroll
        for (int turn = 0; turn < kFilteredPacks; ++turn) {
          const int64_t first =
              ((i / kWarp * kFilteredPacks + turn) * kWarp + i % kWarp) * kSize - skew;
          if (first >= classes) return;
          if (JAXFIX_RARELY((first < 0) | (first + kSize > classes))) {
#pragma unroll 1
            for (int64_t at = max<int64_t>(first, 0); at < min(first + kSize, classes); ++at)
              out[at] = filtered_logit(logits[at], view.allows(at), at, cutoff, fault);
            continue;
          }
          Pack<T> pack;
#pragma unroll
          for (T& item : pack.item) item = filler<T>(fault);
          if (reaches(first) | reaches(first + kSize - 1)) {
            if (is_pack_aligned(logits + first)) {
              pack = bit_cast<Pack<T>>(__ldg(reinterpret_cast<const uint4*>(logits + first)));
            } else {
#pragma unroll
              for (int j = 0; j < kSize; ++j) pack.item[j] = logits[first + j];
            }
            const uint32_t allowed = view.allowed_from(first, kSize);
#pragma unroll
            for (int j = 0; j < kSize; ++j)
              pack.item[j] =
                  filtered_logit(pack.item[j], allowed >> j & 1, first + j, cutoff, fault);
          }
          *reinterpret_cast<uint4*>(out + first) = bit_cast<uint4>(pack);
        }
      });
}

template <class Real>
__global__ void write_levels(const KeptRows kept, const __grid_constant__ KeptSetCall call) {
  await_earlier_launch();
  if (const int64_t row = grid_thread(); row < call.distributions)
    store_kept_set(call, row, kept.cutoffs.of<LogitScale<Real>>(row), *kept.summaries.of(row));
}

template <class T>
__global__ void write_token_logprobs(const __grid_constant__ TokenLogprobsCall call) {
  for_each_item(call.distributions, call.tokens_per_row, [&](int64_t row, int64_t i) {
    call.logprobs[row * call.tokens_per_row + i] = token_logprob<T>(call, row, i);
  });
}

template <class T>
__global__ void write_ranked_logprobs(const KeptRows kept,
                                      const __grid_constant__ TopLogprobsCall call) {
  for_each_item(call.distributions, call.count, [&](int64_t row, int64_t rank) {
    const int64_t index = call.tokens.load(row * call.count + rank);
    if (index < 0) return;
    store_ranked(call, row, rank, index, call.view<Masked<T>>(row)[index], *kept.summaries.of(row),
                 Settings(call, row).temperature, kept.cutoffs.of<LogitScale<Wide<T>>>(row));
  });
}

}  // namespace

void write_filtered_logits(const Context& context, const Grid& grid, const FilterLogitsCall& call,
                           const KeptRows& kept) {
  dispatch_logits(call, [&](auto element) {
    launch(context, write_filtered_packs<decltype(element)>, grid, kept, call);
  });
}

void write_kept_sets(const Context& context, const Grid& grid, const KeptSetCall& call,
                     const KeptRows& kept) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, write_levels<Wide<decltype(element)>>, grid, kept, call);
  });
}

void look_up_tokens(const Context& context, const Grid& grid, const TokenLogprobsCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, write_token_logprobs<decltype(element)>, grid, call);
  });
}

void score_ranked_classes(const Context& context, const Grid& grid, const TopLogprobsCall& call,
                          const KeptRows& kept) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, write_ranked_logprobs<decltype(element)>, grid, kept, call);
  });
}

}  // namespace jaxfix::cuda
