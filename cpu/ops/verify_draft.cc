#include "core/ops/verify_draft.h"

#include "cpu/filter/residual.h"

namespace jaxfix::cpu {
namespace {

// Verifies requests in turn.
class Verifier {
 public:
  Verifier(const Context& context, const VerifyDraftCall& call)
      : context_(context),
        call_(call),
        target_(model_rows(call.target, call.target.positions)),
        draft_(model_rows(call.draft, call.draft.positions)) {}

  void verify(int64_t request) {
    const Stream stream = call_.keys.stream(request);
    const auto fault_of = [&](const ModelRows& model, int64_t position) {
      return row(model, position).select(context_, model.distribution(request, position));
    };
    const auto probability = [&](const ModelRows& model, int64_t position, int32_t token) {
      float value;
      weighed(model, position).write_probabilities(token, 1, &value);
      return value;
    };
    const Judgement judgement = judge_request(call_, request, stream, fault_of, probability);
    const int64_t last = judgement.fault == Fault::kNone ? draw(request, stream, judgement) : -1;
    for (int64_t position = 0; position <= call_.most_drafts; ++position)
      store_verified(call_, request, position, judgement, last);
  }

 private:
  ModelRow& row(const ModelRows& model, int64_t position) {
    return *(&model == &call_.target ? target_ : draft_)[position];
  }

  const ModelRow& weighed(const ModelRows& model, int64_t position) {
    row(model, position).weigh(context_);
    return row(model, position);
  }

  int64_t draw(int64_t request, const Stream& stream, const Judgement& judgement) {
    const int64_t position = judgement.accepted;
    const Residual whole{call_.target.classes, weighed(call_.target, position)};
    Residual left = whole;
    if (judgement.taken == Taken::kDraftModel) left.draft = &weighed(call_.draft, position);
    if (judgement.taken == Taken::kDraftToken)
      left.certain_token = call_.drafts_of(request)[position];
    const auto point_of = [&](uint64_t total) { return residual_point(stream, judgement, total); };
    const std::optional<int64_t> token = left.draw(context_, point_of, tile_sums_);
    return token ? *token : *whole.draw(context_, point_of, tile_sums_);
  }

  const Context& context_;
  const VerifyDraftCall& call_;
  std::vector<std::unique_ptr<ModelRow>> target_, draft_;
  Scratch<uint64_t> tile_sums_;
};

}  // namespace

void verify_draft(const Context& context, const VerifyDraftCall& call) {
  const int64_t rows = call.target.positions + call.draft.positions;
  const ThreadPlan plan = plan_threads(context, call.requests, rows * call.target.classes);
  parallel_rows(context, plan, [&](const Context& inner, int64_t begin, int64_t end) {
    Verifier verifier(inner, call);
    for (int64_t request = begin; request < end; ++request) verifier.verify(request);
  });
}

}  // namespace jaxfix::cpu
