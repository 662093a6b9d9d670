#include "bindings/cuda_plans.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <sstream>

#include "core/base/dtype_names.h"
#include "cuda/counts/plan.h"
#include "cuda/distinct/plan.h"
#include "cuda/elementwise/plan.h"
#include "cuda/ops/sample_gumbel_plan.h"
#include "cuda/ops/sample_logits_plan.h"
#include "cuda/platform/known_devices.h"
#include "cuda/resample/plan.h"
#include "cuda/scores/plan.h"
#include "cuda/shuffle/plan.h"
#include "cuda/speculation/plan.h"
#include "cuda/table/plan.h"

namespace jaxfix {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using cuda::Device;
using Name = const std::string&;
using Names = const std::vector<std::string>&;
using Filters = const std::vector<Filter>&;

void require(bool holds, const char* expected) {
  if (!holds) throw std::invalid_argument(std::string("expected ") + expected);
}

DType dtype_named(Name name) {
  for (size_t i = 0; i < std::size(kDTypeNames); ++i) {
    if (name == kDTypeNames[i]) return static_cast<DType>(i);
  }
  throw std::invalid_argument("no kernel takes " + name);
}

// Keeps the plans' arithmetic in range. No GPU holds so much.
void require_sizes(std::initializer_list<int64_t> sizes) {
  double product = 1;
  for (const int64_t size : sizes) {
    require(size > 0, "positive sizes");
    product *= size;
  }
  require(product <= 0x1p40, "arrays of at most 2^40 elements");
}

template <class Plan>
std::string printed(const Plan& plan, const char* stage = "only") {
  std::ostringstream out;
  if constexpr (std::is_same_v<Plan, cuda::Grid>) {
    print(out, stage, plan);
  } else {
    print(out, plan);
  }
  return out.str();
}

// Plans read a call's shape, and none of its buffers.
template <class Call>
Call weighted_call(int64_t rows, int64_t classes, int64_t draws, Name dtype, bool log) {
  require_sizes({rows, classes});
  require_sizes({rows, draws});
  require(classes <= INT32_MAX, "at most 2^31 - 1 classes");
  Call call{};
  call.dtype = dtype_named(dtype);
  dispatch_float(call.dtype, [](auto) {});
  call.log = log;
  call.distributions = rows;
  call.classes = classes;
  call.draws = draws;
  return call;
}

SampleCall sample_call(int64_t rows, int64_t classes, int64_t draws, int64_t keys, Name dtype,
                       bool log) {
  require_sizes({rows, keys, draws});
  auto call = weighted_call<SampleCall>(rows, classes, draws, dtype, log);
  call.sharers = keys;
  return call;
}

UniformCall uniform_call(int64_t rows, int64_t n, int64_t draws) {
  require_sizes({rows, draws});
  require(n > 0, "a positive n");
  UniformCall call{};
  call.rows = rows;
  call.n = n;
  call.draws = draws;
  return call;
}

std::string multinomial(const Device& device, int64_t rows, int64_t classes, int64_t draws,
                        int64_t keys, Name dtype) {
  return printed(plan_draw(sample_call(rows, classes, draws, keys, dtype, false), device));
}

std::string resample(const Device& device, int64_t rows, int64_t classes, int64_t draws,
                     Method method, int64_t keys, Name dtype) {
  SampleCall call = sample_call(rows, classes, draws, keys, dtype, false);
  call.method = method;
  const auto route = choose_resampling(call, device);
  std::ostringstream out;
  cuda::print(out, route);
  if (route.route == cuda::ResampleRoute::kLookups) print(out, plan_draw(call, device));
  if (route.route == cuda::ResampleRoute::kCounts) print(out, plan_strata(call, device));
  if (route.route == cuda::ResampleRoute::kSpacings) print(out, plan_spacings(call, device));
  return out.str();
}

SampleCall decoding_call(int64_t rows, int64_t classes, Filters filters, int64_t keys, Name dtype) {
  SampleCall call = sample_call(rows, classes, 1, keys, dtype, true);
  for (const Filter filter : filters) call.filters |= filter;
  return call;
}

template <class Call>
Call filtered_call(int64_t rows, int64_t classes, Filters filters, Name dtype) {
  Call call{};
  static_cast<FilteredRows&>(call) = decoding_call(rows, classes, filters, 1, dtype);
  return call;
}

std::string sample_logits(const Device& device, int64_t rows, int64_t classes, Filters filters,
                          int64_t keys, Name dtype) {
  return printed(plan_decoding(decoding_call(rows, classes, filters, keys, dtype), device));
}

std::string sample_gumbel(const Device& device, int64_t rows, int64_t classes, Filters filters,
                          int64_t keys, Name dtype) {
  return printed(cuda::plan_gumbel(decoding_call(rows, classes, filters, keys, dtype), device));
}

std::string filter_logits(const Device& device, int64_t rows, int64_t classes, Filters filters,
                          Name dtype) {
  const auto call = filtered_call<FilterLogitsCall>(rows, classes, filters, dtype);
  return printed(plan_filter(call, device)) + printed(plan_filtered_logits(call, device), "write");
}

std::string token_logprobs(const Device& device, int64_t rows, int64_t classes, Filters filters,
                           int64_t tokens, Name dtype) {
  require_sizes({rows, tokens});
  const auto call = filtered_call<KeptSetCall>(rows, classes, filters, dtype);
  TokenLogprobsCall lookups{};
  lookups.rows = rows;
  lookups.tokens_per_row = tokens;
  return printed(plan_filter(call, device)) + printed(plan_kept_sets(call, device), "write") +
         printed(cuda::plan_token_lookups(lookups), "look_up");
}

std::string top_logprobs(const Device& device, int64_t rows, int64_t classes, Name dtype) {
  return printed(plan_ranking(decoding_call(rows, classes, {}, 1, dtype), device));
}

// The draft model's rows are filtered as the target's are.
std::string verify_draft(const Device& device, int64_t rows, int64_t drafts, int64_t classes,
                         Filters filters, Name dtype) {
  require_sizes({rows, drafts});
  VerifyDraftCall call{};
  call.requests = rows;
  call.target = filtered_call<ModelRows>(rows * (drafts + 1), classes, filters, dtype);
  return printed(plan_filter(call.target, device)) + printed(plan_speculation(call, device));
}

std::string multinomial_distinct(const Device& device, int64_t rows, int64_t classes, int64_t draws,
                                 bool log, Name dtype) {
  require(draws <= classes, "no more draws than classes");
  return printed(plan_distinct(weighted_call<RaceCall>(rows, classes, draws, dtype, log), device));
}

WeightRows weight_rows(int64_t rows, int64_t classes, int64_t items = 1) {
  return weighted_call<RaceCall>(rows, classes, items, "float32", false);
}

std::string multinomial_counts(const Device& device, int64_t rows, int64_t classes) {
  return printed(plan_counts(weight_rows(rows, classes), device));
}

std::string table_build(const Device& device, int64_t rows, int64_t classes) {
  return printed(plan_table_sums(weight_rows(rows, classes), 0, device));
}

std::string table_set(const Device& device, int64_t rows, int64_t classes, int64_t updates) {
  return printed(plan_table_set(weight_rows(rows, classes, updates), updates, device));
}

std::string table_sample(const Device& device, int64_t rows, int64_t draws) {
  require_sizes({rows, draws});
  return printed(plan_table_draws(rows, draws, device));
}

std::string table_probability(const Device&, int64_t rows, int64_t count) {
  require_sizes({rows, count});
  return printed(cuda::plan_table_probabilities(rows, count));
}

std::string randperm(const Device& device, int64_t rows, int64_t n, int64_t draws) {
  require(draws <= std::min<int64_t>(n, INT32_MAX), "at most n draws, and at most 2^31 - 1");
  return printed(plan_shuffle(uniform_call(rows, n, draws), device));
}

std::string randint(const Device&, int64_t rows, int64_t n, int64_t draws) {
  return printed(cuda::plan_bounded(uniform_call(rows, n, draws)));
}

std::string remainder(const Device& device, int64_t count, bool scalar_divisor, Name dtype) {
  require_sizes({count});
  RemainderCall call{};
  call.dtype = dtype_named(dtype);
  call.count = count;
  if (!scalar_divisor) call.divisor.rows = {true, 1, {{1, count, 1}}};
  return printed(plan_division(call, device));
}

std::string unary(const Device& device, int64_t count, Name dtype) {
  require_sizes({count});
  dispatch_float(dtype_named(dtype), [](auto) {});
  return printed(plan_special({dtype_named(dtype), count, nullptr, nullptr}, device));
}

// Of one order.
std::string polygamma(const Device& device, int64_t count, Name dtype) {
  require_sizes({count});
  dispatch_float(dtype_named(dtype), [](auto) {});
  return printed(plan_orders({dtype_named(dtype), count, {}, {}, nullptr}, device));
}

void define_device(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_ro("multiprocessors", &Device::multiprocessors)
      .def_ro("block_shared_bytes", &Device::block_shared_bytes)
      .def_ro("cluster_blocks", &Device::cluster_blocks)
      .def_ro("starts_early", &Device::starts_early)
      .def(
          "overridden",
          [](Device device, Names forced, Names forbidden) {
            device.overrides = {{forced.begin(), forced.end()},
                                {forbidden.begin(), forbidden.end()}};
            return device;
          },
          "forced"_a = nb::tuple(), "forbidden"_a = nb::tuple());
  module.def("known_devices", cuda::known_devices);
}

}  // namespace

void define_cuda_plans(nb::module_ module) {
  define_device(module);
  const auto define = [&](const char* op, auto function, auto... shape) {
    module.def(op, function, "device"_a, nb::kw_only(), shape...);
  };
  const auto rows = "rows"_a = 1, keys = "keys"_a = 1, dtype = "dtype"_a = "float32";
  define("multinomial", multinomial, rows, "classes"_a, "draws"_a, keys, dtype);
  define("resample", resample, rows, "classes"_a, "draws"_a, "method"_a, keys, dtype);
  const auto filters = "filters"_a = nb::tuple();
  define("sample_logits", sample_logits, rows, "classes"_a, filters, keys, dtype);
  define("sample_gumbel", sample_gumbel, rows, "classes"_a, filters, keys, dtype);
  define("filter_logits", filter_logits, rows, "classes"_a, filters, dtype);
  define("token_logprobs", token_logprobs, rows, "classes"_a, filters, "tokens"_a = 1, dtype);
  define("top_logprobs", top_logprobs, rows, "classes"_a, dtype);
  define("verify_draft", verify_draft, rows, "drafts"_a, "classes"_a, filters, dtype);
  define("multinomial_distinct", multinomial_distinct, rows, "classes"_a, "draws"_a,
         "log"_a = false, dtype);
  define("multinomial_counts", multinomial_counts, rows, "classes"_a);
  define("table_build", table_build, rows, "classes"_a);
  define("table_set", table_set, rows, "classes"_a, "updates"_a);
  define("table_sample", table_sample, rows, "draws"_a);
  define("table_probability", table_probability, rows, "count"_a);
  define("randperm", randperm, rows, "n"_a, "draws"_a);
  define("randint", randint, rows, "n"_a, "draws"_a);
  define("remainder", remainder, "count"_a, "scalar_divisor"_a = false, dtype);
  define("digamma", unary, "count"_a, dtype);
  define("trigamma", unary, "count"_a, dtype);
  define("polygamma", polygamma, "count"_a, "dtype"_a = "float32");
}

}  // namespace jaxfix
