#pragma once

#include "core/base/op.h"
#include "core/sampling/filters.h"
#include "core/sampling/speculation.h"

namespace jaxfix {

// One model's logits, with a distribution for each position. Requests that read the same logits
// and settings share those.
struct ModelRows : FilteredRows {
  int64_t positions;
  RowMap sequences;     // By request.
  Workspace workspace;  // A KeptLayout for each distribution.

  JAXFIX_INLINE int64_t distribution(int64_t request, int64_t position) const {
    return sequences(request) * positions + position;
  }
};

struct VerifyDraftCall {
  int64_t requests;
  int64_t most_drafts;
  ModelRows target;  // Of most_drafts + 1 positions.
  ModelRows draft;   // Of most_drafts positions, or none. Its dtype and classes may differ.

  // By request.
  Keys keys;
  Operand drafts;  // int32
  Indices tokens;
  Indices counts;
  Fault* faults;
  Workspace workspace;  // A RequestLayout.
  int64_t reports = 1;  // Faults for each request: one, or one for each position.

  JAXFIX_INLINE const int32_t* drafts_of(int64_t request) const {
    return drafts.as<int32_t>() + drafts.rows(request) * most_drafts;
  }
};

// What became of a request's drafts. It ends at position `accepted`, with a last token or a fault.
struct Judgement {
  int32_t accepted;
  Taken taken;
  Fault fault;
};

// For one request. A short row has no room, as one block can do all its work.
struct RequestLayout : Layout {
  int64_t chunks = 0, judgement = 0, chunk_sums = 0;

  explicit RequestLayout(int64_t classes) {
    if (classes <= kShortRow) return;
    chunks = min<int64_t>(ceil_div(classes, 4 * kTile), 128);
    judgement = reserve<Judgement>(1);
    chunk_sums = reserve<uint64_t>(chunks);
  }
};

// Only the positions that a request reaches count against it, and a bad row of the draft model
// makes its draft a certain one. `fault_of(model, position)` gives a row's. `probability(model,
// position, token)` is asked only of a good row, and a class that it has.
template <class FaultOf, class Probability>
JAXFIX_INLINE Judgement judge_request(const VerifyDraftCall& call, int64_t request,
                                      const Stream& stream, FaultOf fault_of,
                                      Probability probability) {
  const ModelRows &target = call.target, &draft = call.draft;
  for (int32_t i = 0;; ++i) {
    const int32_t token = i < call.most_drafts ? call.drafts_of(request)[i] : -1;
    const Fault fault = fault_of(target, i);
    if (fault != Fault::kNone || token == -1) return {i, Taken::kNothing, fault};
    if (token < 0 || token >= max(target.classes, draft.classes + draft.unread))
      return {i, Taken::kNothing, Fault::kDraftToken};
    const bool is_modelled = token < draft.classes && fault_of(draft, i) == Fault::kNone;
    const Taken taken = judge_draft(word64(stream, Purpose::kAccept, i),
                                    token < target.classes ? probability(target, i, token) : 0,
                                    is_modelled ? probability(draft, i, token) : 0);
    if (taken != Taken::kNothing) return {i, taken, Fault::kNone};
  }
}

// The last token is the first class at which the running sum of residual masses passes this.
JAXFIX_INLINE uint64_t residual_point(const Stream& stream, const Judgement& judgement,
                                      uint64_t total) {
  return multiply_high(word64(stream, Purpose::kResidual, judgement.accepted), total);
}

// Writes one of a request's most_drafts + 1 tokens and its fault, and with the first its count.
JAXFIX_INLINE void store_verified(const VerifyDraftCall& call, int64_t request, int64_t position,
                                  const Judgement& judgement, int64_t last_token) {
  const int64_t count = judgement.fault == Fault::kNone ? judgement.accepted + 1 : 0;
  call.tokens.store(request * (call.most_drafts + 1) + position,
                    position >= count       ? -1
                    : position == count - 1 ? last_token
                                            : call.drafts_of(request)[position]);
  if (position == 0) call.counts.store(request, count);
  if (position >= call.reports) return;
  const bool ends_here = position == min<int64_t>(judgement.accepted, call.reports - 1);
  call.faults[request * call.reports + position] = ends_here ? judgement.fault : Fault::kNone;
}

// With no draft model, "draft_logits" has no positions.
inline Signature verify_draft_signature() {
  const auto of_draft = [](const Sizes& sizes) {
    return sizes.at("draft_positions") * KeptLayout(sizes.at("draft_classes")).bytes;
  };
  const auto of_target = [](const Sizes& sizes) {
    return sizes.at("positions") * KeptLayout(sizes.at("classes")).bytes;
  };
  return {
      "verify_draft",
      with_settings({key_port(),
                     position_port(),
                     {"draft_tokens", {DType::kS32}, {"drafts"}},
                     {"draft_logits", floats(), {"draft_positions", "draft_classes"}},
                     {"target_logits", floats(), {"positions", "classes"}}},
                    4, Port{"mask", {DType::kU32}, {"mask_positions", "mask_words"}}.optional()),
      {{"tokens", indices(), {"positions"}},
       {"count", indices()},
       {"faults", {DType::kU8}, {"reports"}}},
      {{"filters"}},
      {{"of_draft", of_draft, distribution_operands("draft_logits")},
       {"of_target", of_target, distribution_operands("target_logits")},
       {"own", [](const Sizes& sizes) { return RequestLayout(sizes.at("classes")).bytes; }}}};
}

// A model's scratch has a row for each sequence of distributions, so its shape tells which requests
// share one.
inline ModelRows read_model(const Arguments& arguments, Name logits, Name scratch,
                            int64_t positions) {
  const Shape sequences = arguments.rows_of(scratch);
  ModelRows model{};
  model.positions = positions;
  model.sequences = map_rows(arguments.rows(), sequences);
  if (positions == 0) return model;
  std::vector<int64_t> distributions = sequences.copy();
  distributions.push_back(positions);
  static_cast<FilteredRows&>(model) =
      read_settings(arguments, read_weights(arguments, logits, distributions, true), sequences);
  for (Operand* setting : {&model.temperature, &model.top_k, &model.top_p, &model.min_p})
    setting->rows = setting->rows.repeated(positions);
  model.workspace = arguments.scratch(scratch);
  require(model.workspace.row_bytes % (16 * positions) == 0, "scratch for each position");
  model.workspace.row_bytes /= positions;
  if (!arguments.has("mask")) return model;

  // The mask has the target's positions and classes, and so allows none past those.
  const Array& mask = arguments.array("mask");
  model.mask = {mask.data, map_rows(distributions, {mask.shape.sizes, sequences.rank + 1}, true)};
  model.mask_words = arguments["mask_words"];
  model.unread = max<int64_t>(model.classes - arguments["classes"], 0);
  model.classes -= model.unread;
  require(model.mask_words == ceil_div(arguments["classes"], kMaskWordBits) &&
              (arguments["mask_positions"] == 1 || arguments["mask_positions"] >= positions),
          "a mask bit for each of the target's logits");
  return model;
}

inline VerifyDraftCall read_verify_draft(const Arguments& arguments) {
  const int64_t drafts = arguments["drafts"], draft_positions = arguments["draft_positions"];
  require(drafts < INT32_MAX && arguments["positions"] == drafts + 1,
          "a row of target logits for each draft, and one more");
  require(draft_positions == 0 || draft_positions == drafts, "a row of logits for each draft");
  require(arguments["reports"] == 1 || arguments["reports"] == drafts + 1, "a fault a position");
  return {arguments.rows().count(),
          drafts,
          read_model(arguments, "target_logits", "of_target", drafts + 1),
          read_model(arguments, "draft_logits", "of_draft", draft_positions),
          read_keys(arguments),
          arguments.operand("draft_tokens"),
          arguments.indices("tokens"),
          arguments.indices("count"),
          arguments.result<Fault>("faults"),
          arguments.scratch("own"),
          arguments["reports"]};
}

JAXFIX_DECLARE_OP(verify_draft, VerifyDraftCall);
JAXFIX_TARGET(verify_draft_signature(), read_verify_draft, verify_draft);

}  // namespace jaxfix
