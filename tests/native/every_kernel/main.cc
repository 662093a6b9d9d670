// Launches every CUDA kernel, with no JAX or Python, and compares each result with the CPU's.
#include <iostream>

#include "tests/native/every_kernel/checker.h"

namespace {

constexpr char kUsage[] = R"(usage: every_kernel [option ...] [word ...]

Runs the cases whose names have every word, such as: sample_logits bfloat16 rows=3
Each runs as planned for this GPU ("own"), a T4 and a MIG slice, with each route forced (+) and
forbidden (-) in turn, wherever that changes its launches.

  --dry      Needs no GPU: plans for an H100 as its own, and for an A100 and an L4 too. Checks only
             that every launch fits and that no kernel is left out.
  --no-junk  Leaves results and workspaces uninitialised, for initcheck.
  --small    Leaves out cases of more than 2^20 elements, for racecheck.
  --verbose  Prints each run and its launches.
)";

}  // namespace

int main(int count, char** arguments) try {
  using namespace jaxfix::testing;
  Options options;
  for (const std::string& word : std::vector<std::string>(arguments + 1, arguments + count)) {
    if (word == "--dry") {
      options.dry = true;
    } else if (word == "--no-junk") {
      options.junk = false;
    } else if (word == "--small") {
      options.most_elements = 1 << 20;
    } else if (word == "--verbose") {
      options.verbose = true;
    } else if (word.rfind("-", 0) == 0) {
      std::cerr << kUsage;
      return 2;
    } else {
      options.words.push_back(word);
    }
  }
  Checker checker(options);
  check_elementwise(checker);
  check_shuffles(checker);
  check_weighted_draws(checker);
  check_counts(checker);
  check_tables(checker);
  check_decoding(checker);
  check_decoding_step(checker);
  return checker.finish() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "every_kernel: " << error.what() << "\n";
  return 2;
}
