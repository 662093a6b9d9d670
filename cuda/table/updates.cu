// Of a row's updates that name one class, only the last is written, so no two writes race.
#include "cuda/collectives/warp.cuh"
#include "cuda/platform/workspace.cuh"
#include "cuda/table/stages.h"

namespace jaxfix::cuda {

namespace {

__device__ void write_update(const TableSetCall& call, int64_t row, int64_t update, int32_t index) {
  const auto copy = [&](auto word) {
    using Word = decltype(word);
    static_cast<Word*>(call.new_weights)[row * call.classes + index] =
        call.values.as<Word>()[call.values.rows(row) * call.list.count + update];
  };
  if (call.dtype == DType::kF32) return copy(uint32_t{});
  if (call.dtype == DType::kF64) return copy(uint64_t{});
  copy(uint16_t{});
}

// A warp for each update looks through the later ones.
__global__ void write_unrepeated(const __grid_constant__ TableSetCall call) {
  release_next_launch();
  const ClassList& list = call.list;
  for_each_item(call.distributions, list.count * kWarp, [&](int64_t row, int64_t thread) {
    const int update = thread / kWarp, count = list.count;
    const int64_t start = list.start_of(row);
    const int32_t index = list.at(start + update, call.classes);
    bool repeated = false;
#pragma unroll 4
    for (int later = update + 1 + lane_id(); later < count; later += kWarp) {
      repeated |= list.at(start + later, call.classes) == index;
    }
    const bool wins = !__any_sync(kAllLanes, repeated) && index >= 0;
    if (wins && lane_id() == 0) write_update(call, row, update, index);
  });
}

// A slot is 0, or a class plus 1 above the number of its last update so far.
using Slot = unsigned long long;

// Linear probing. Half of the slots stay empty, so every probe ends.
__global__ void claim_slots(const __grid_constant__ TableSetCall call, uint32_t slots) {
  for_each_item(call.distributions, call.list.count, [&](int64_t row, int64_t update) {
    const uint32_t tag = call.list.at(call.list.start_of(row) + update, call.classes) + 1;
    if (tag == 0) return;
    const Slot claim = join_words(update, tag);
    const uint32_t mixed = tag * 0x9e3779b9u;
    Slot* table = call.workspace.at<Slot>(row, 0);
    for (uint32_t i = __umulhi((mixed ^ mixed >> 15) * 0x9e3779b9u, slots);; i = (i + 1) % slots) {
      const Slot found = atomicCAS(table + i, 0, claim);
      if (found != 0 && found >> 32 != tag) continue;
      if (found != 0 && found < claim) atomicMax(table + i, claim);
      return;
    }
  });
}

__global__ void write_claimed(const __grid_constant__ TableSetCall call, uint32_t slots) {
  for_each_item(call.distributions, slots, [&](int64_t row, int64_t i) {
    const Slot claim = call.workspace.at<Slot>(row, 0)[i];
    if (claim != 0) write_update(call, row, static_cast<uint32_t>(claim), (claim >> 32) - 1);
  });
}

}  // namespace

void write_updates(const Context& context, const SetPlan& plan, const TableSetCall& call) {
  if (plan.compare) return launch(context, write_unrepeated, plan.compare, call);
  const SetLayout layout(call.list.count);
  const uint32_t slots = layout.slots;
  require_room(call.workspace, layout);
  clear(context, plan.clear_slots, call.workspace, call.distributions, layout.bytes);
  launch(context, claim_slots, plan.claim_slots, call, slots);
  launch(context, write_claimed, plan.write_claimed, call, slots);
}

}  // namespace jaxfix::cuda
