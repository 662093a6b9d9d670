// What Python must know before it picks a back end: what was built, what this processor runs, and
// the CUDA workspace sizes, which lowering needs even in a build without CUDA.
#include <nanobind/nanobind.h>

#include "core/ops/multinomial_counts.h"
#include "core/ops/multinomial_distinct.h"
#include "core/ops/randperm.h"
#include "core/ops/resample.h"
#include "core/ops/sample_gumbel.h"
#include "core/ops/sample_logits.h"
#include "core/ops/table.h"
#include "core/ops/verify_draft.h"

namespace nb = nanobind;

namespace {

// Best first. The features are those of the flags in CMakeLists.txt.
nb::list instruction_sets() {
  nb::list names;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
      names.append("avx512");
    }
    names.append("avx2");
  }
#endif
  names.append("portable");
  return names;
}

}  // namespace

NB_MODULE(_host, module) {
  using namespace jaxfix;
  module.attr("cuda_architectures") = JAXFIX_CUDA_ARCHITECTURES;
  module.attr("rigged") = kRigged;
  module.attr("shuffle_leaf") = kLeaf;
  module.attr("max_groups") = RowMap::kMaxRuns;
  nb::enum_<Fault>(module, "Fault")
      .value("NONE", Fault::kNone)
      .value("NAN", Fault::kNaN)
      .value("NEGATIVE", Fault::kNegative)
      .value("INFINITE", Fault::kInfinite)
      .value("NO_MASS", Fault::kNoMass)
      .value("TOO_FEW_CLASSES", Fault::kTooFewClasses)
      .value("TEMPERATURE", Fault::kTemperature)
      .value("TOP_P", Fault::kTopP)
      .value("MIN_P", Fault::kMinP)
      .value("DRAFT_TOKEN", Fault::kDraftToken)
      .value("COUNT_TOTAL", Fault::kCountTotal);
  nb::enum_<Method>(module, "Method")
      .value("INDEPENDENT", Method::kIndependent)
      .value("SYSTEMATIC", Method::kSystematic)
      .value("STRATIFIED", Method::kStratified)
      .value("RESIDUAL", Method::kResidual)
      .value("MULTINOMIAL", Method::kMultinomial);
  nb::enum_<Filter>(module, "Filter")
      .value("TOP_K", kHasTopK)
      .value("TOP_P", kHasTopP)
      .value("MIN_P", kHasMinP)
      .value("ALWAYS_TOP_K", kAlwaysTopK)
      .value("FIRST_TIES", kFirstTies);
  module.def("instruction_sets", instruction_sets);
  module.def("multinomial_workspace",
             [](int64_t classes, int64_t lookups, int method, bool filtered) {
               return SampleLayout(classes, lookups, static_cast<Method>(method), filtered).bytes;
             });
  module.def("resample_residual_workspace",
             [](int64_t classes) { return ResidualLayout(classes).bytes; });
  module.def("resample_row_workspace", [](int64_t draws, int method) {
    return SpacingLayout(draws, static_cast<Method>(method)).bytes;
  });
  module.def("sample_logits_row_workspace",
             [](int64_t classes, int filters) { return TrialLayout(classes, filters).bytes; });
  module.def("kept_set_workspace", [](int64_t classes) { return KeptLayout(classes).bytes; });
  module.def("sample_gumbel_row_workspace",
             [](int64_t classes) { return FinishLayout(classes).bytes; });
  module.def("verify_draft_request_workspace",
             [](int64_t classes) { return RequestLayout(classes).bytes; });
  module.def("multinomial_distinct_workspace",
             [](int64_t classes, int64_t draws) { return RaceLayout(classes, draws).bytes; });
  module.def("multinomial_counts_workspace", [](int64_t classes) { return Tiers(classes).bytes; });
  module.def("randperm_workspace", randperm_workspace_bytes);
  module.def("table_set_workspace", [](int64_t updates) { return SetLayout(updates).bytes; });
  module.def("table_words", [](int64_t classes, bool float64) {
    const TableWords words(classes, float64);
    return nb::make_tuple(words.run_ends, words.tiles, words.tile_ends, words.scale);
  });
}
