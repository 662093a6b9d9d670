// A lookup is one draw of one of the result rows that share a distribution.
#pragma once

#include "cuda/draw/stages.h"
#include "cuda/rows/records.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

// Out of line, like everything here that most calls skip: these kernels are so short that their
// time goes on fetching instructions.
inline __device__ __noinline__ uint64_t stratified_point(uint64_t draws, uint64_t total,
                                                         uint64_t draw, uint64_t word) {
  return Points(Method::kStratified, draws, total)(draw, word);
}

// Draw `index` of a distribution's sharers x `draws`.
struct Lookup {
  int64_t row;
  int64_t draw;

  __device__ Lookup(const SampleCall& call, int64_t distribution, int64_t index, int64_t draws) {
    row = distribution, draw = index;
    if (JAXFIX_RARELY(call.sharers > 1)) {
      const int64_t sharer = quotient(index, draws);
      row = call.row(distribution, sharer);
      draw = index - sharer * draws;
    }
  }

  __device__ uint64_t word(const DrawJob& job) const {
    return word64(job.call.keys.stream(row), job.purpose, word_index(job.call.method, draw));
  }

  __device__ uint64_t point(const SampleCall& call, uint64_t word, uint64_t total) const {
    if (JAXFIX_RARELY(call.method != Method::kIndependent)) {
      return stratified_point(call.draws, total, draw, word);
    }
    return Points(Method::kIndependent, call.draws, total)(draw, word);
  }
};

// `first` is a multiple of kDrawsPerThread.
__device__ __forceinline__ void draw_words(const Stream& stream, int64_t first,
                                           uint64_t (&words)[kDrawsPerThread]) {
#pragma unroll
  for (int i = 0; i < kDrawsPerThread; ++i) {
    // Masking shows the compiler that neighbours share a block of words.
    words[i] = word64(stream, Purpose::kDraw, (first & -kDrawsPerThread) | i);
  }
}

// The classes from `first` that the job's cutoffs keep.
template <class T, bool kLog>
__device__ __forceinline__ Run<T, kLog> kept_run(const DrawJob& job, int64_t distribution,
                                                 int64_t first) {
  return Run<T, kLog>::kept(job.call.view<T>(distribution), job.call.classes, first,
                            job.cutoffs.of<ScaleFor<T, kLog>>(distribution));
}

}  // namespace jaxfix::cuda
