#include "core/ops/verify_draft.h"

#include "bindings/decoding.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

// A model's logits have two core axes. Its workspace has a row for each sequence of distributions,
// so its shape tells which requests share one.
ModelRows read_model(const Shape& requests, AnyInput logits, const SettingBuffers& settings,
                     Output<ffi::U8> workspace) {
  const Shape sequences = batch_shape(*workspace), logit_rows = batch_shape(logits);
  require(logit_rows.size() == requests.size() + 1, "logits with an axis of positions");
  ModelRows model{};
  model.positions = logit_rows.back();
  model.sequences = map_rows(requests, sequences);
  if (model.positions == 0) return model;
  Shape distributions = sequences;
  distributions.push_back(model.positions);
  static_cast<WeightRows&>(model) = read_weights(distributions, logits, true);
  settings.read_into(model, sequences);
  for (Operand* setting : {&model.temperature, &model.top_k, &model.top_p, &model.min_p}) {
    setting->rows = setting->rows.repeated(model.positions);
  }
  model.workspace = read_workspace(sequences, workspace);
  require(model.workspace.row_bytes % (16 * model.positions) == 0, "a workspace for each position");
  model.workspace.row_bytes /= model.positions;
  return model;
}

// With no draft model, `draft_logits` has no positions.
void verify_draft(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                  Input<ffi::S32> drafts, AnyInput draft_logits, AnyInput target_logits,
                  Input<ffi::F32> temperature, Input<ffi::S32> top_k, Input<ffi::F32> top_p,
                  Input<ffi::F32> min_p, AnyOutput tokens, AnyOutput counts, Output<ffi::U8> faults,
                  Output<ffi::U8> draft_workspace, Output<ffi::U8> target_workspace,
                  Output<ffi::U8> request_workspace, int64_t filters) {
  const Shape requests = batch_shape(*faults);
  const SettingBuffers settings{temperature, top_k, top_p, min_p, filters};
  const int64_t most_drafts = core_size(drafts);
  const VerifyDraftCall call{row_count(requests),
                             most_drafts,
                             read_model(requests, target_logits, settings, target_workspace),
                             read_model(requests, draft_logits, settings, draft_workspace),
                             read_keys(requests, keys, positions),
                             read_operand(requests, drafts, most_drafts),
                             read_indices(requests, tokens, most_drafts + 1),
                             read_indices(requests, counts, 1),
                             static_cast<Fault*>(read_result(requests, faults)),
                             read_workspace(requests, request_workspace)};
  require(most_drafts < INT32_MAX && call.target.positions == most_drafts + 1,
          "a row of target logits for each draft, and one more");
  require(call.draft.positions == 0 ||
              (call.draft.positions == most_drafts && call.draft.classes == call.target.classes),
          "a row of draft logits for each draft, as long as the target's");
  if (call.requests > 0) backend::verify_draft(context, call);
}

const Target<verify_draft> kVerifyDraft("jaxfix_verify_draft", "filters");

}  // namespace
}  // namespace jaxfix
