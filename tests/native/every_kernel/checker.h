// Runs a case by every route and on every description of a device, and compares it with the CPU.
#pragma once

#include <sstream>

#include "cpu/platform/context.h"
#include "cuda/platform/context.h"
#include "tests/native/every_kernel/memory.h"

namespace jaxfix::testing {

struct Options {
  std::vector<std::string> words;  // A case runs if its name has them all.
  bool dry = false;
  bool junk = true;
  bool verbose = false;
  int64_t most_elements = INT64_MAX;
};

struct Case {
  std::string name;
  int64_t elements;
  std::vector<const char*> routes;
  std::function<std::string(int64_t row)> describe_row = nullptr;
};

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

cpu::Context every_core();

class Checker {
 public:
  explicit Checker(Options options);

  // `make_call(memory)` puts the call's buffers there, and returns its struct.
  template <class Call, class MakeCall>
  void check(const Case& which, void (*on_cpu)(const cpu::Context&, const Call&),
             void (*on_gpu)(const cuda::Context&, const Call&), MakeCall make_call) {
    if (!selects(which)) return;
    Memory host(Memory::Place::kHost);
    Memory gpu(options_.dry ? Memory::Place::kNowhere : Memory::Place::kGpu);
    if (!options_.dry) on_cpu(every_core(), make_call(host));
    const Call call = make_call(gpu);
    check_routes(which, host, gpu, [&](const cuda::Context& context) { on_gpu(context, call); });
  }

  // Prints a summary, and returns whether all is well.
  bool finish() const;

 private:
  using Run = std::function<void(const cuda::Context&)>;

  bool selects(const Case& which);
  void check_routes(const Case& which, const Memory& host, Memory& gpu, const Run& run);
  std::string run_and_compare(const Case& which, const cuda::Device& device, const Memory& host,
                              Memory& gpu, const Run& run);

  Options options_;
  std::vector<std::pair<const char*, cuda::Device>> devices_;
  cudaStream_t stream_ = nullptr;
  int64_t cases_ = 0, skipped_ = 0, runs_ = 0, failures_ = 0;
};

void check_weighted_draws(Checker& checker);
void check_counts(Checker& checker);
void check_tables(Checker& checker);
void check_decoding(Checker& checker);
void check_decoding_step(Checker& checker);
void check_shuffles(Checker& checker);
void check_elementwise(Checker& checker);

}  // namespace jaxfix::testing
