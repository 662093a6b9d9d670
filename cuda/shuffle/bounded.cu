// Independent integers below n, by multiply-and-reject (Lemire, 2019).
#include "cuda/platform/launch.cuh"
#include "cuda/shuffle/stages.h"

namespace jaxfix::cuda {
namespace {

__global__ void bounded_integers(const __grid_constant__ UniformCall call) {
  for_each_item(call.rows, call.draws, [&](int64_t row, int64_t draw) {
    const Stream stream = call.keys.stream(row);
    const uint64_t word = word64(stream, Purpose::kBounded, draw);
    call.out.store(row * call.draws + draw,
                   bounded64(stream, Purpose::kBounded, draw, call.n, word));
  });
}

}  // namespace

void draw_bounded(const Context& context, const Grid& grid, const UniformCall& call) {
  launch(context, bounded_integers, grid, call);
}

}  // namespace jaxfix::cuda
