// Tests the kernels with no JAX or Python. See "The native test program" in docs/building.md.
#include <iostream>
#include <map>

#include "tests/native/modes.h"

namespace jaxfix::testing {
namespace {

constexpr char kUsage[] = R"(usage: every_kernel [mode] [option ...] [word ...]

Runs the cases whose names have every word, such as: sample_logits bfloat16 rows=3

With no mode, each case runs on the GPU and must equal the CPU. It runs as planned for this GPU
("own"), a T4 and a MIG slice, with each route forced (+) or forbidden (-) in turn.

Modes:
  --dry          Needs a CUDA build but no GPU. Plans for five devices, up to the largest sizes.
                 Every launch must fit, and every kernel and route must have a case.
  --threads      Runs the CPU's routes on four threads and on one, which must agree.
  --race         Makes a race, to show that the thread sanitizer sees one.
  --checksums    Prints a checksum of each case's results on the CPU.
  --pinned       Prints what tests/data/checksums.txt holds.
  --float32      Checks on the CPU what a GPU with little float64 computes in float32.

Options:
  --once         Launches each kernel about once, for racecheck and initcheck.
  --once-near N  The same, on about N elements. --once takes 65536.
  --shard I/N    Takes share I of N, counting from 0.
  --most N       Leaves out cases of more than N elements.
  --no-junk      Leaves results and workspaces uninitialised, for initcheck.
  --verbose      Prints each run and its launches.
)";

const std::map<std::string, bool (*)(const Options&)> kModes = {
#ifdef JAXFIX_CUDA
    {"", compare_on_gpu},
    {"--dry", rehearse_launches},
#endif
    {"--threads", compare_threads},
    {"--race", make_a_race},
    {"--checksums", print_checksums},
    {"--pinned", print_pinned_checksums},
    {"--float32", compare_float32_arithmetic}};

int run(const std::vector<std::string>& arguments) {
  Options options;
  std::string mode;
  bool valid = true;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    const auto value = [&] {
      return std::istringstream(++i < arguments.size() ? arguments[i] : "");
    };
    char slash = 0;
    if (word == "--once") {
      options.once_near = 1 << 16;
    } else if (word == "--once-near") {
      valid &= value() >> options.once_near && options.once_near > 0;
    } else if (word == "--shard") {
      valid &= value() >> options.shard >> slash >> options.shards && slash == '/' &&
               0 <= options.shard && options.shard < options.shards;
    } else if (word == "--most") {
      valid &= !(value() >> options.most_elements).fail();
    } else if (word == "--no-junk") {
      options.junk = false;
    } else if (word == "--verbose") {
      options.verbose = true;
    } else if (word.rfind("-", 0) == 0) {
      valid &= mode.empty();
      mode = word;
    } else {
      options.words.push_back(word);
    }
  }
  if (!valid || !kModes.count(mode)) {
    std::cerr << kUsage << (kModes.count("") ? "" : "\nThis build has no CUDA.\n");
    return 2;
  }
  const cpu::KeepSubnormals keep;
  return kModes.at(mode)(options) ? 0 : 1;
}

}  // namespace
}  // namespace jaxfix::testing

int main(int count, char** arguments) try {
  return jaxfix::testing::run({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << "every_kernel: " << error.what() << "\n";
  return 2;
}
