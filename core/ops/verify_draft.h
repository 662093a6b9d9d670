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
  ModelRows draft;   // Of most_drafts positions, or none. Its dtype may differ.

  // By request.
  Keys keys;
  Operand drafts;  // int32
  Indices tokens;
  Indices counts;
  Fault* faults;
  Workspace workspace;  // A RequestLayout.

  JAXFIX_INLINE const int32_t* drafts_of(int64_t request) const {
    return drafts.as<int32_t>() + drafts.rows(request) * most_drafts;
  }
};

// What became of a request's drafts. Its last token is drawn at position `accepted`.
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
    judgement = reserve<Judgement>(2);
    chunk_sums = reserve<uint64_t>(chunks);
  }
};

// What counts against a request at a position that its drafts reach. `fault_of(model, position)`
// gives a row's. The request's fault is that of its first such position.
template <class FaultOf>
JAXFIX_INLINE Fault position_fault(const VerifyDraftCall& call, int64_t position, int32_t token,
                                   FaultOf fault_of) {
  const Fault of_target = fault_of(call.target, position);
  if (of_target != Fault::kNone || token == -1) return of_target;
  const Fault of_draft = call.draft.positions > 0 ? fault_of(call.draft, position) : Fault::kNone;
  if (of_draft != Fault::kNone) return of_draft;
  return token < 0 || token >= call.target.classes ? Fault::kDraftToken : Fault::kNone;
}

// `probability(model, position, token)` is from that row's Probabilities. Neither function is asked
// about a row that does not count, nor the second about a request with a fault.
template <class FaultOf, class Probability>
JAXFIX_INLINE Judgement judge_request(const VerifyDraftCall& call, int64_t request,
                                      const Stream& stream, FaultOf fault_of,
                                      Probability probability) {
  const int32_t* drafts = call.drafts_of(request);
  int32_t drafted = 0;
  for (;; ++drafted) {
    const int32_t token = drafted < call.most_drafts ? drafts[drafted] : -1;
    const Fault fault = position_fault(call, drafted, token, fault_of);
    if (fault != Fault::kNone) return {0, Taken::kNothing, fault};
    if (token == -1) break;
  }
  for (int32_t i = 0; i < drafted; ++i) {
    const Taken taken =
        judge_draft(word64(stream, Purpose::kAccept, i), probability(call.target, i, drafts[i]),
                    call.draft.positions > 0 ? probability(call.draft, i, drafts[i]) : 0);
    if (taken != Taken::kNothing) return {i, taken, Fault::kNone};
  }
  return {drafted, Taken::kNothing, Fault::kNone};
}

// The last token is the first class at which the running sum of residual masses passes this.
JAXFIX_INLINE uint64_t residual_point(const Stream& stream, const Judgement& judgement,
                                      uint64_t total) {
  return multiply_high(word64(stream, Purpose::kResidual, judgement.accepted), total);
}

// Writes one of a request's most_drafts + 1 tokens, and with the first its count and fault.
JAXFIX_INLINE void store_verified(const VerifyDraftCall& call, int64_t request, int64_t position,
                                  const Judgement& judgement, int64_t last_token) {
  const int64_t count = judgement.fault == Fault::kNone ? judgement.accepted + 1 : 0;
  call.tokens.store(request * (call.most_drafts + 1) + position,
                    position >= count       ? -1
                    : position == count - 1 ? last_token
                                            : call.drafts_of(request)[position]);
  if (position > 0) return;
  call.counts.store(request, count);
  call.faults[request] = judgement.fault;
}

JAXFIX_DECLARE_OP(verify_draft, VerifyDraftCall);

}  // namespace jaxfix
