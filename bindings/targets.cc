// One FFI handler serves every op. It checks XLA's buffers against the op's signature, and has the
// op read them into its call.
#include <deque>

#include "bindings/backend.h"
#include "bindings/check.h"
#include "bindings/registry.h"

#define JAXFIX_JOIN_EXPANDED(a, b) a##b
#define JAXFIX_JOIN(a, b) JAXFIX_JOIN_EXPANDED(a, b)
#define JAXFIX_TARGET(signature, read, entry_point)                                   \
  const Op& JAXFIX_JOIN(op_, __COUNTER__) = ops().emplace_back(                       \
      Op{signature, [](const backend::Context& context, const Arguments& arguments) { \
           backend::entry_point(context, read(arguments));                            \
         }})

#include "core/base/op.h"

namespace jaxfix {
namespace {

struct Op {
  Signature signature;
  void (*run)(const backend::Context&, const Arguments&);
};

std::deque<Op>& ops() {
  static std::deque<Op> declared;
  return declared;
}

}  // namespace
}  // namespace jaxfix

#include "every_op.h"  // CMake lists the headers of core/ops/ there.

namespace jaxfix {
namespace {

struct Target {
  std::string name;
  const Op* op;
  Sizes implied = {};  // Attributes that its calls leave out.
};

const Op* op_named(Name name) {
  return &*std::find_if(ops().begin(), ops().end(),
                        [&](const Op& op) { return op.signature.name == name; });
}

const std::vector<Target> kTargets = [] {
  // Names that only stored programs call.
  std::vector<Target> all = {
      {"sample_first_ties", op_named("sample_logits")},
      {"resample_residual", op_named("resample"), {{"method", int(Method::kResidual)}}},
  };
  for (const Op& op : ops()) all.push_back({std::string(op.signature.name), &op});
  return all;
}();

Array array_of(const ffi::AnyBuffer& buffer) {
  using X = ffi::DataType;
  constexpr std::pair<X, DType> kDTypes[] = {
      {X::F32, DType::kF32}, {X::U32, DType::kU32}, {X::U8, DType::kU8},     {X::S32, DType::kS32},
      {X::F16, DType::kF16}, {X::F64, DType::kF64}, {X::BF16, DType::kBF16}, {X::S64, DType::kS64},
      {X::S8, DType::kS8},   {X::S16, DType::kS16}, {X::U16, DType::kU16},   {X::U64, DType::kU64},
  };
  const auto sizes = buffer.dimensions();
  for (const auto& [theirs, ours] : kDTypes) {
    if (buffer.element_type() == theirs)
      return {ours, {sizes.begin(), static_cast<int>(sizes.size())}, buffer.untyped_data()};
  }
  throw std::invalid_argument("expected an integer or real floating-point buffer");
}

void require_count(const std::vector<Port>& ports, size_t count) {
  require(count == ports.size() || (count < ports.size() && ports[count].is_optional),
          "other operands or results; was this program exported by a later jaxfix?");
}

int64_t attribute_of(const Target& target, const Attribute& attribute,
                     const ffi::Dictionary& given) {
  const auto [name, is_flag] = attribute;
  if (given.contains(name))
    return is_flag ? value_of(given.get<bool>(name)) : value_of(given.get<int64_t>(name));
  const auto implied = target.implied.find(name);
  return implied == target.implied.end() ? 0 : implied->second;
}

void call(const Target& target, ExecutorValue executor, const ffi::RemainingArgs& inputs,
          const ffi::RemainingRets& outputs, const ffi::Dictionary& attributes) {
  const Signature& signature = target.op->signature;
  const auto input = [&](size_t i) { return value_of(inputs.get<ffi::AnyBuffer>(i)); };
  const auto output = [&](size_t i) { return *value_of(outputs.get<ffi::AnyBuffer>(i)); };
  const size_t results = outputs.size() - signature.scratch.size();
  require_count(signature.operands, inputs.size());
  require_count(signature.results, results);

  Arguments arguments;
  bool is_empty = true;
  for (size_t i = 0; i < results; ++i) {
    const Port& port = signature.results[i];
    const Array array = array_of(output(i));
    arguments.add_result(port, array);
    is_empty &= array.shape.count() == 0;
    for (size_t j = 0; port.is_in_place && j < inputs.size(); ++j) {
      if (signature.operands[j].name == port.like) carry_over(executor, input(j), output(i));
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    arguments.add_operand(signature.operands[i], array_of(input(i)));
  for (size_t i = results; i < outputs.size(); ++i)
    arguments.add_scratch(signature.scratch[i - results], array_of(output(i)));
  for (const Attribute& attribute : signature.attributes)
    arguments.add_number(attribute.name, attribute_of(target, attribute, attributes));
  arguments.require_dtypes();
  if (is_empty) return;

  with_context(executor, [&](const auto& context) { target.op->run(context, arguments); });
#ifndef JAXFIX_CUDA
  if (attributes.contains("messages"))
    raise_first_fault(arguments.array("faults"), value_of(attributes.get<Name>("messages")));
#endif
}

std::vector<std::unique_ptr<ffi::Ffi>> bind_targets() {
  std::vector<std::unique_ptr<ffi::Ffi>> bound;
  for (const Target& target : kTargets) {
    const auto run = [&target](ExecutorValue executor, ffi::RemainingArgs inputs,
                               ffi::RemainingRets outputs, ffi::Dictionary attributes) {
      return report_errors([&] { call(target, executor, inputs, outputs, attributes); });
    };
    bound.push_back(
        ffi::Ffi::Bind().Ctx<Executor>().RemainingArgs().RemainingRets().Attrs().To(run, kTraits));
  }
  return bound;
}

const auto kBound = bind_targets();

// XLA takes a plain function with no state, so each target needs one of its own.
template <size_t... kIndex>
std::array<XLA_FFI_Handler*, sizeof...(kIndex)> functions(std::index_sequence<kIndex...>) {
  return {[](XLA_FFI_CallFrame* frame) { return kBound[kIndex]->Call(frame); }...};
}

}  // namespace

std::map<std::string, void*> handlers() {
  const auto all = functions(std::make_index_sequence<64>());
  std::map<std::string, void*> named = {{"jaxfix_check", reinterpret_cast<void*>(jaxfix_check)}};
  for (size_t i = 0; i < kTargets.size(); ++i)
    named["jaxfix_" + kTargets[i].name] = reinterpret_cast<void*>(all.at(i));
  return named;
}

std::vector<const Signature*> signatures() {
  std::vector<const Signature*> all;
  for (const Op& op : ops()) all.push_back(&op.signature);
  return all;
}

}  // namespace jaxfix
