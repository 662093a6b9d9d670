// The cases of shuffle_index.
#include "core/ops/shuffle_index.h"

#include "tests/native/calls.h"
#include "tests/native/checker.h"

namespace jaxfix::testing {
namespace {

// Each run has a key and an n of its own. Its indices are its own too, unless they are shared.
struct Runs {
  int64_t count, length;
  bool shares_indices = false;
};

// The last two are so large that a GPU's threads take several indices at once.
constexpr Runs kRuns[] = {{1, 1},     {700, 1},    {300, 7},    {40, 131, true},
                          {3, 20001}, {9001, 131}, {1, 1200001}};

// Run 0 has the dtype's largest n, and runs 1 and 2 bad ones. Others have any number of bits.
uint64_t n_of(int64_t run, uint64_t largest) {
  if (run < 3) return run == 0 ? largest : run == 1 ? 0 : largest + 2;
  Random random(run);
  return max<uint64_t>((random.bits() & largest) >> random.below(bit_length(largest)), 1);
}

void check_runs(const Checker& checker, const Runs& runs, DType dtype, bool faults) {
  const int64_t count = runs.count * runs.length, size = size_of(dtype);
  const int64_t listed = runs.shares_indices ? runs.length : count;
  const uint64_t largest = largest_index(dtype);
  const Array keys(DType::kU64, runs.count, [&](void* out) {
    for (int64_t run = 0; run < runs.count; ++run) static_cast<uint64_t*>(out)[run] = run;
  });
  const Array sizes(DType::kU64, runs.count, [&](void* out) {
    for (int64_t run = 0; run < runs.count; ++run)
      static_cast<uint64_t*>(out)[run] = n_of(run, largest);
  });
  const Array indices(dtype, listed, [&](void* out) {
    Random random(count);
    for (int64_t i = 0; i < listed; ++i) {
      const uint64_t bits = random.bits(), n = n_of(i / runs.length, largest);
      const uint64_t index = i % 29 == 3 ? bits : multiply_high(bits, n);
      memcpy(static_cast<uint8_t*>(out) + i * size, &index, size);
    }
  });
  const Case which{text("shuffle_index ", name_of(dtype), " runs=", runs.count,
                        " length=", runs.length, faults ? " with faults" : ""),
                   count};
  checker.check(which, JAXFIX_EITHER(shuffle_index), [&](Memory& memory) {
    ShuffleIndexCall call{};
    call.count = count;
    call.run_length = runs.length;
    call.key = {memory.operand(keys), row_map(count, runs.count, 1, runs.length)};
    call.n = {memory.operand(sizes), call.key.rows};
    call.key_words = call.n_words = 2;
    call.indices = {memory.operand(indices), row_map(count, listed)};
    call.dtype = dtype;
    call.largest = largest;
    call.out = memory.result("places", dtype, runs.count, runs.length);
    if (faults) {
      call.faults =
          static_cast<IndexFault*>(memory.result("faults", DType::kU8, runs.count, runs.length));
    }
    return call;
  });
}

void usual(const Checker& checker) {
  for (const DType dtype : kIntegers) {
    for (const Runs& runs : kRuns) check_runs(checker, runs, dtype, true);
  }
  for (const Runs& runs : kRuns) check_runs(checker, runs, DType::kS32, false);
}

void at_limits(const Checker& checker) {
  constexpr int64_t kMost = int64_t{1} << 34;
  for (const int64_t length : {int64_t{1}, int64_t{128}, kMost})
    check_runs(checker, {kMost / length, length}, DType::kU8, true);
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
