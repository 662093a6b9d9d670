// The stages of the elementwise ops. All but fill_table write the results.
#pragma once

#include "cuda/elementwise/plan.h"
#include "cuda/platform/context.h"

namespace jaxfix::cuda {

// Calls `visit` with whether elements like this one are computed in float32, as a constant.
template <class T, class Visit>
void dispatch_arithmetic(T, Arithmetic arithmetic, Visit visit) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (arithmetic == Arithmetic::kFloat32) return visit(std::true_type{});
  }
  visit(std::false_type{});
}

void divide_all(const Context& context, const DivisionPlan& plan, const RemainderCall& call);

enum class SpecialFunction { kDigamma, kTrigamma };

// Names a table in the module's own device memory that holds all its values.
struct FilledTable {
  SpecialFunction function;
  DType dtype;
};

void evaluate_elements(const Context& context, const Grid& grid, Arithmetic arithmetic,
                       SpecialFunction function, const UnaryCall& call);
void evaluate_packs(const Context& context, const Grid& grid, Arithmetic arithmetic,
                    SpecialFunction function, const UnaryCall& call);
FilledTable fill_table(const Context& context, const Grid& grid, SpecialFunction function,
                       DType dtype);
void read_table(const Context& context, const Grid& grid, const FilledTable& table,
                const UnaryCall& call);

void evaluate_orders(const Context& context, const Grid& grid, const PolygammaCall& call);
void evaluate_one_order(const Context& context, const Grid& grid, const PolygammaCall& call);

}  // namespace jaxfix::cuda
