// What Python must know before it picks a back end: what was built, what this processor runs, and
// the constants that it shares with the kernels.
#include <nanobind/nanobind.h>

#include "core/sampling/filters.h"
#include "core/sampling/resample.h"
#include "core/shuffle/shuffle.h"
#include "core/table/format.h"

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
  names.append("portable");
#else
  names.append("neon");
#endif
  return names;
}

}  // namespace

NB_MODULE(_host, module) {
  using namespace jaxfix;
  nb::set_leak_warnings(false);  // JAX's caches keep our enums until the process ends.
  module.attr("cuda_architectures") = JAXFIX_CUDA_ARCHITECTURES;
  module.attr("rigged") = kRigged;
  module.attr("shuffle_leaf") = kLeaf;
  module.attr("max_groups") = RowMap::kMaxGroups;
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
      .value("COUNT_TOTAL", Fault::kCountTotal)
      .value("STALE_SUMS", Fault::kStaleSums);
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
  module.def("table_words", [](int64_t classes, bool float64) {
    const TableWords words(classes, float64);
    return nb::make_tuple(words.run_ends, words.tiles, words.tile_ends, words.scale);
  });
}
