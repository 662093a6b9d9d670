// How the elementwise ops are launched. Every route gives the same values.
#pragma once

#include "core/ops/polygamma.h"
#include "core/ops/remainder.h"
#include "cuda/elementwise/tuning.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

inline constexpr int kPackBytes = 16;

// The elements in one Pack.
inline int64_t pack_size(DType dtype) {
  int64_t size = 0;
  dispatch_real(dtype, [&](auto element) { size = kPackBytes / sizeof(element); });
  return size;
}

// What floats of up to 32 bits are computed in.
enum class Arithmetic { kFloat64, kFloat32 };

inline bool is_narrow(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

inline Option<Arithmetic> choose_arithmetic(DType dtype, const Device& device) {
  const bool fits = is_narrow(dtype) || dtype == DType::kF32;
  return choose<Arithmetic>(
      device.overrides,
      {{Arithmetic::kFloat64, "arithmetic.float64", true, kUsualRoute},
       {Arithmetic::kFloat32, "arithmetic.float32", fits, cost_if(device.little_float64)}});
}

enum class DivisionRoute {
  kByScalar,  // A thread inverts the divisor once.
  kByArray,
};

struct DivisionPlan {
  Option<DivisionRoute> route;
  Option<Arithmetic> arithmetic;
  Grid divide;
};

inline DivisionPlan plan_division(const RemainderCall& call, const Device& device) {
  using R = DivisionRoute;
  const Option<R> route = choose<R>(
      device.overrides,
      {{R::kByScalar, "remainder.by_scalar", call.divisor.rows.is_constant(), cost_if(true)},
       {R::kByArray, "remainder.by_array", true, kUsualRoute}});
  const int64_t block_packs = kDivisionThreads * kDivisionPacks;
  return {route,
          choose_arithmetic(call.dtype, device),
          {ceil_div(call.count, block_packs * pack_size(call.dtype)), kDivisionThreads}};
}

// A table has a function's value for every 16-bit number.
inline constexpr int kTableSize = 1 << 16;
inline constexpr int kTableBytes = kTableSize * sizeof(uint16_t);

enum class SpecialRoute {
  kElements,  // A thread for each.
  kPacks,     // A thread for several packs, of 32- or 64-bit numbers.
  kTable,     // Read through the caches.
};

struct SpecialPlan {
  Option<SpecialRoute> route;
  Option<Arithmetic> arithmetic;  // A table is always filled in float64.
  Grid fill_table;
  Grid evaluate;
};

inline Grid plan_by_element(int64_t count) {
  return {ceil_div(count, kSpecialThreads), kSpecialThreads};
}

// For digamma and trigamma.
inline SpecialPlan plan_special(const UnaryCall& call, const Device& device) {
  using R = SpecialRoute;
  const SpecialTuning& tuning = kSpecialTuning;
  const int64_t packs = call.count / pack_size(call.dtype);
  const bool aligned =
      (bit_cast<uintptr_t>(call.x) | bit_cast<uintptr_t>(call.out)) % kPackBytes == 0;
  // The threads of the first block also take the elements past the last pack.
  const bool packed = aligned && packs >= kSpecialThreads;
  const bool narrow = is_narrow(call.dtype);
  const bool few =
      call.count <= (narrow && device.little_float64 ? kElementsForOneFill : tuning.few_elements);
  const Option<R> route =
      choose<R>(device.overrides, {{R::kElements, "special.elements", true, cost_if(few)},
                                   {R::kPacks, "special.packs", packed && !narrow, kUsualRoute},
                                   {R::kTable, "special.table", packed && narrow, kUsualRoute}});
  SpecialPlan plan{route, choose_arithmetic(call.dtype, device), {}, {}};
  switch (route.route) {
    case R::kElements:
      plan.evaluate = plan_by_element(call.count);
      break;
    case R::kPacks:
      plan.evaluate = plan_by_element(ceil_div(packs, kSpecialPacks));
      break;
    case R::kTable:
      plan.fill_table = plan_by_element(kTableSize);
      plan.evaluate = plan_by_element(ceil_div(packs, kTablePacksInFlight));
  }
  return plan;
}

enum class OrdersRoute {
  kEachOrder,  // A thread for each element.
  kOneOrder,   // A thread for several, of up to 32 bits.
};

struct OrdersPlan {
  Option<OrdersRoute> route;
  Grid evaluate;
};

inline OrdersPlan plan_orders(const PolygammaCall& call, const Device& device) {
  using R = OrdersRoute;
  const bool one =
      call.order.rows.is_constant() && call.x.rows.identity && call.dtype != DType::kF64;
  const bool many = call.count > kSpecialTuning.few_elements;
  const Option<R> route =
      choose<R>(device.overrides, {{R::kEachOrder, "polygamma.each_order", true, kUsualRoute},
                                   {R::kOneOrder, "polygamma.one_order", one, cost_if(many)}});
  const int each = route.route == R::kOneOrder ? kElementsOfOneOrder : 1;
  return {route, plan_by_element(ceil_div(call.count, each))};
}

}  // namespace jaxfix::cuda
