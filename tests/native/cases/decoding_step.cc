// The cases of the other decoding ops, and of sample_logits with ties="first" or method="gumbel".
#include "core/ops/filter_logits.h"
#include "core/ops/sample_gumbel.h"
#include "core/ops/token_logprobs.h"
#include "core/ops/top_logprobs.h"
#include "core/ops/verify_draft.h"
#include "tests/native/rows.h"
#include "tests/native/settings.h"

namespace jaxfix::testing {
namespace {

// What one case of any of these ops is made of.
struct Round {
  const RowKinds& kinds;
  const RowKinds& draft_kinds;  // The same rows, rounded to another dtype.
  DrawShape shape;
  int turn;
  const char* filter_names;
  int filters;
  Random random{static_cast<uint64_t>(turn)};
  RandomSettings settings{random, shape, filters};
  SettingArrays arrays = settings.arrays();
  Array logits = kinds.batch(shape.distributions, turn);
  MaskArray mask{shape.distributions, shape.classes, turn};

  Case named(const char* op, const std::string& details = "") const {
    return {text(op, " ", name_of(logits.dtype()), " rows=", shape.distributions,
                 " classes=", shape.classes, " filters=", filter_names,
                 filters & kFirstTies ? " ties=first" : "", mask.name(), details, " case=", turn),
            logits.count(), [this](int64_t row) {
              row %= shape.distributions;
              return RowKinds::name(turn + row) + settings.describe(row, filters);
            }};
  }

  // `positions` rows in turn have the same settings.
  void fill(Memory& memory, FilteredRows& rows, const Array& values, int64_t positions = 1) const {
    const int64_t count = shape.distributions * positions;
    static_cast<WeightRows&>(rows) = {values.dtype(), true, count, shape.classes,
                                      by_row(memory, values, count)};
    const RowMap map = row_map(shape.distributions, shape.distributions).repeated(positions);
    rows.temperature = {memory.operand(arrays.temperature), map};
    rows.top_k = {memory.operand(arrays.top_k), map};
    rows.top_p = {memory.operand(arrays.top_p), map};
    rows.min_p = {memory.operand(arrays.min_p), map};
    rows.filters = filters;
    mask.put(memory, rows, positions);
  }

  template <class Call>
  Call call_by_row(Memory& memory) const {
    Call call{};
    fill(memory, call, logits);
    call.faults = static_cast<Fault*>(memory.result("faults", DType::kU8, call.distributions, 1));
    call.workspace = memory.workspace(call.distributions, KeptLayout(shape.classes).bytes);
    return call;
  }
};

void check_draw(const Checker& checker, Round round, bool gumbel) {
  DrawShape& shape = round.shape;
  const bool logprobs = round.random.below(2);
  const int64_t many = round.logits.count() <= 50'000 ? 300 : 3;
  if (shape.sharers == 1) shape.sharers = round.random.one_of<int64_t>({1, 1, 1, 1, 2, many});
  const KeyArrays keys(shape.rows(), round.turn);
  const Case which = round.named(gumbel ? "sample_gumbel" : "sample_first_ties",
                                 text(" keys=", shape.sharers, logprobs ? " logprobs" : ""));
  const auto make_call = [&](Memory& memory) {
    SampleCall call =
        decoding_call(memory, shape, round.logits, keys, round.arrays, round.filters, logprobs);
    round.mask.put(memory, call);
    if (!gumbel) return call;
    call.workspace = memory.workspace(shape.distributions, KeptLayout(shape.classes).bytes);
    return call;
  };
  if (gumbel) return checker.check(which, JAXFIX_EITHER(sample_gumbel), make_call);
  checker.check(which, JAXFIX_EITHER(sample_logits), make_call);
}

void check_filter_logits(const Checker& checker, const Round& round) {
  checker.check(round.named("filter_logits"), JAXFIX_EITHER(filter_logits), [&](Memory& memory) {
    auto call = round.call_by_row<FilterLogitsCall>(memory);
    call.out = memory.result("logits", call.dtype, call.distributions, call.classes);
    return call;
  });
}

// A kept set has more than one form, so it is judged by what is looked up in it.
struct ScoreCall {
  KeptSetCall find;
  TokenLogprobsCall look_up;
};

void check_token_logprobs(const Checker& checker, Round round) {
  const int64_t rows = round.shape.distributions, classes = round.shape.classes;
  const bool every_class = round.random.below(4) > 0;
  const int64_t count = every_class ? classes + 2 : round.random.one_of({1, 5});
  const bool entropy = round.random.below(3) > 0;
  const int64_t token_rows = every_class ? 1 : rows;
  const Array tokens(DType::kS32, token_rows * count, [&](void* out) {
    for (int64_t i = 0; i < token_rows * count; ++i)
      static_cast<int32_t*>(out)[i] = (every_class ? i : round.random.below(classes + 2)) - 1;
  });
  const auto make_call = [&](Memory& memory) {
    auto find = round.call_by_row<KeptSetCall>(memory);
    const int64_t level_bytes = find.dtype == DType::kF64 ? 8 : 4;
    find.levels = memory.intermediate(rows * KeptSetCall::kLevels * level_bytes);
    find.words = static_cast<uint32_t*>(memory.intermediate(rows * KeptSetCall::kWords * 4));
    if (entropy) {
      find.entropies = static_cast<float*>(memory.result("entropies", DType::kF32, rows, 1));
      find.workspace = memory.workspace(rows, KeptSetLayout(classes, true).bytes);
    }
    return ScoreCall{find,
                     {find,
                      count,
                      find.temperature,
                      {find.levels, row_map(rows, rows)},
                      {find.words, row_map(rows, rows)},
                      {memory.operand(tokens), row_map(rows, token_rows)},
                      static_cast<float*>(memory.result("logprobs", DType::kF32, rows, count))}};
  };
  const auto score = [](const auto& context, const ScoreCall& call) {
    kept_set(context, call.find);
    token_logprobs(context, call.look_up);
  };
  checker.check(round.named("token_logprobs", text(" tokens=", count, entropy ? " entropy" : "")),
                score, make_call);
}

void check_top_logprobs(const Checker& checker, Round round) {
  const int64_t rows = round.shape.distributions, classes = round.shape.classes;
  const int64_t most = round.logits.count() <= 300'000 ? classes : 5000;
  const int64_t count =
      min(round.random.one_of<int64_t>({0, 1, 5, 20, 20, 33, 256, 1025, most}), classes);
  checker.check(round.named("top_logprobs", text(" n=", count)), JAXFIX_EITHER(top_logprobs),
                [&](Memory& memory) {
                  auto call = round.call_by_row<TopLogprobsCall>(memory);
                  call.count = count;
                  call.logprobs =
                      static_cast<float*>(memory.result("logprobs", DType::kF32, rows, count));
                  call.tokens = indices(memory, rows, count, round.shape.wide);
                  return call;
                });
}

// Most are drawn from `logits`, so that many are accepted. The rest are any class, or end the
// draft, or are outside the row.
void write_drafts(const Round& round, const Array& logits, int64_t most, int32_t* out) {
  const DrawShape shape{round.shape.distributions * most, round.shape.classes, 1,
                        round.shape.sharers};
  Memory host(Memory::Place::kHost);
  const KeyArrays keys(shape.rows(), round.turn);
  SampleCall call = sample_call(host, shape, logits, true, keys, Method::kIndependent);
  round.fill(host, call, logits, most);
  cpu::sample_logits({}, call);
  Random random(round.turn);
  for (int64_t i = 0; i < shape.rows(); ++i) {
    const int64_t odd = random.below(100);
    out[i] = odd < 1    ? random.one_of<int64_t>({-2, shape.classes, INT32_MAX})
             : odd < 7  ? -1
             : odd < 15 ? random.below(shape.classes)
                        : max<int64_t>(call.out.load(i), 0);
  }
}

void check_verify_draft(const Checker& checker, Round round) {
  Random& random = round.random;
  DrawShape& shape = round.shape;
  const bool small = round.logits.count() <= 50'000;
  const int64_t most = random.one_of({0, 1, 2, 4, 4, small ? 37 : 3});
  shape.sharers = random.one_of({1, 1, 1, small ? 50 : 2});
  const bool has_model = most > 0 && random.below(4) > 0, same_dtype = random.below(2);
  const auto any_kind = [&] {
    int64_t kind = random.below(RowKinds::count());
    while (RowKinds::is_bad(kind) && random.below(8) > 0) kind = random.below(RowKinds::count());
    return kind;
  };
  std::vector<int64_t> target_kinds, draft_kinds;
  for (int64_t i = 0; i < shape.distributions * (most + 1); ++i) {
    target_kinds.push_back(any_kind());
    if (i % (most + 1) < most)
      draft_kinds.push_back(random.below(4) > 0 ? target_kinds.back() : any_kind());
  }
  const Array target = round.kinds.batch(target_kinds);
  const Array draft = (same_dtype ? round.kinds : round.draft_kinds).batch(draft_kinds);
  const int64_t requests = shape.rows();
  const Array drafts(DType::kS32, requests * most, [&](void* out) {
    if (most > 0) write_drafts(round, draft, most, static_cast<int32_t*>(out));
  });
  const KeyArrays keys(requests, round.turn);

  Case which =
      round.named("verify_draft", text(" keys=", shape.sharers, " drafts=", most,
                                       " draft=", has_model ? name_of(draft.dtype()) : "none"));
  which.elements = target.count() + draft.count();
  which.describe_row = [&](int64_t request) {
    const int64_t row = request % shape.distributions;
    std::string rows;
    for (int64_t i = 0; i <= most; ++i) {
      rows += text(" ", RowKinds::name(target_kinds[row * (most + 1) + i]));
      if (i < most) rows += text("/", RowKinds::name(draft_kinds[row * most + i]));
    }
    return rows + round.settings.describe(row, round.filters);
  };
  checker.check(which, JAXFIX_EITHER(verify_draft), [&](Memory& memory) {
    const auto model = [&](const Array& logits, int64_t positions) {
      ModelRows rows{};
      rows.positions = positions;
      rows.sequences = row_map(requests, shape.distributions);
      if (positions == 0) return rows;
      round.fill(memory, rows, logits, positions);
      rows.workspace = memory.workspace(rows.distributions, KeptLayout(shape.classes).bytes);
      return rows;
    };
    const int64_t reports = round.turn % 2 ? most + 1 : 1;
    VerifyDraftCall call{
        requests,
        most,
        model(target, most + 1),
        model(draft, has_model ? most : 0),
        keys.in(memory),
        by_row(memory, drafts, requests),
        {memory.result("tokens", shape.wide ? DType::kS64 : DType::kS32, requests, most + 1),
         shape.wide},
        indices(memory, requests, 1, shape.wide),
        static_cast<Fault*>(memory.result("faults", DType::kU8, requests, reports)),
        memory.workspace(requests, RequestLayout(shape.classes).bytes),
        reports};
    // At times the draft model has fewer classes.
    if (round.turn % 5 == 0) call.draft.classes -= call.draft.unread = call.draft.classes / 3;
    return call;
  });
}

// Fewer for larger batches, and for the dtypes that models seldom use.
int rounds_for(DType dtype, int64_t elements) {
  const bool usual = dtype == DType::kF32 || dtype == DType::kBF16;
  if (elements > (usual ? 40'000'000 : 7'000'000)) return 0;
  return std::clamp<int64_t>((usual ? 12'000'000 : 3'000'000) / elements, 2, usual ? 6 : 3);
}

void usual(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : kFloats) {
    for (const int64_t classes : kVocabularies) {
      const RowKinds kinds(dtype, classes, true);
      const RowKinds others(dtype == DType::kF32 ? DType::kBF16 : DType::kF32, classes, true);
      for (const int64_t rows : kBatches) {
        for (int i = 0; i < rounds_for(dtype, rows * classes); ++i) {
          // The first round of each shape has no filter, as those routes are the most used.
          const auto [names, given] =
              i == 0 ? std::pair{"none", 0} : kFilterSets[(turn + rows) % std::size(kFilterSets)];
          const int filters = classes > 1 ? given : given & ~kAlwaysTopK;
          const int first = filters & (kHasTopK | kHasTopP) ? filters | kFirstTies : filters;
          const DrawShape shape{rows, classes, 1, 1, ++turn % 4 == 0};
          const Round round{kinds, others, shape, turn, names, turn % 2 ? first : filters};
          if (first != filters)
            check_draw(checker, {kinds, others, shape, turn, names, first}, false);
          check_draw(checker, round, true);
          check_filter_logits(checker, round);
          check_token_logprobs(checker, round);
          check_top_logprobs(checker, round);
          if (rows * classes <= 7'100'000) check_verify_draft(checker, round);
        }
      }
    }
  }
}

void at_limits(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : {DType::kBF16, DType::kF64}) {
    for (const DrawShape& shape : edge_shapes({1, 50, 5000})) {
      const RowKinds kinds(dtype, shape.classes, true);
      for (const int set : {0, 3, 4, 6, 8}) {
        const auto [names, given] = kFilterSets[set];
        const int filters = shape.classes > 1 ? given : given & ~kAlwaysTopK;
        Round round{kinds, kinds, shape, ++turn, names, filters};
        check_filter_logits(checker, round);
        check_token_logprobs(checker, round);
        check_top_logprobs(checker, round);
        check_verify_draft(checker, round);
        check_draw(checker, round, true);
        round.shape.sharers = 9000;
        if (round.logits.count() <= 1 << 24) check_draw(checker, round, true);
      }
    }
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
