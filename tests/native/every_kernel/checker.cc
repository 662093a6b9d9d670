#include "tests/native/every_kernel/checker.h"

#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "cuda/platform/known_devices.h"
#include "tests/native/every_kernel/launches.h"

namespace jaxfix::testing {
namespace {

using cuda::Device;

// What is on the GPU, for when it hangs or faults.
char running[4096];

void stop(int) { _exit(write(STDOUT_FILENO, running, strlen(running)) < 0 ? 3 : 2); }

std::string describe(const std::vector<Launch>& launches) {
  std::string lines;
  for (const auto& [kernel, grid] : launches) {
    lines +=
        text("    ", kernel, " ", grid.blocks, "x", grid.threads, " shared=", grid.shared_bytes,
             " cluster=", grid.cluster_blocks, grid.starts_early ? " early\n" : "\n");
  }
  return lines;
}

// Only a GPU can say how much static shared memory a kernel has. Without one, the launch must leave
// the room that plans allow for it.
void require_fit(const Launch& launch, const Device& device, bool has_gpu) {
  const cuda::Grid& grid = launch.grid;
  if (grid.threads < 1 || grid.threads > cuda::kMaxBlockThreads ||
      grid.shared_bytes > (has_gpu ? device.block_shared_bytes : device.most_shared_bytes()) ||
      grid.cluster_blocks > device.cluster_blocks || grid.blocks % grid.cluster_blocks != 0 ||
      grid.starts_early > device.starts_early) {
    throw std::runtime_error(launch.kernel + " does not fit the device");
  }
}

}  // namespace

cpu::Context every_core() {
  return {std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, 8),
          [](std::function<void()> task) { std::thread(std::move(task)).detach(); }};
}

Checker::Checker(Options options) : options_(std::move(options)) {
  const auto known = cuda::known_devices();
  const Device own = options_.dry ? known.at("H100") : cuda::current_device();
  devices_ = {{"own", own}, {"T4", known.at("T4")}, {"MIG", known.at("MIG")}};
  if (options_.dry) {
    for (const char* name : {"A100", "L4"}) devices_.emplace_back(name, known.at(name));
  }
  for (auto& [name, device] : devices_) {
    device.block_shared_bytes = std::min(device.block_shared_bytes, own.block_shared_bytes);
  }
  if (!options_.dry) cuda::check(cudaStreamCreate(&stream_));
  std::signal(SIGTERM, stop);
  std::signal(SIGINT, stop);
}

bool Checker::selects(const Case& which) {
  bool selected = which.elements <= options_.most_elements;
  for (const std::string& word : options_.words) {
    selected &= (which.name + " ").find(word) != std::string::npos;
  }
  ++(selected ? cases_ : skipped_);
  return selected;
}

// Returns what is wrong, if anything.
std::string Checker::run_and_compare(const Case& which, const Device& device, const Memory& host,
                                     Memory& gpu, const Run& run) {
  if (options_.junk) gpu.fill_with_junk();
  run({stream_, device});
  if (const cudaError_t status = cudaDeviceSynchronize(); status != cudaSuccess) {
    // The process cannot use the GPU again.
    std::cout << cudaGetErrorString(status) << std::endl;
    stop(0);
  }
  const auto difference = gpu.difference_from(host);
  if (!difference) return "";
  return difference->text + (which.describe_row ? " " + which.describe_row(difference->row) : "");
}

void Checker::check_routes(const Case& which, const Memory& host, Memory& gpu, const Run& run) {
  std::vector<std::pair<std::string, Overrides>> variants = {{"", {}}};
  for (const char* route : which.routes) {
    variants.emplace_back(text("+", route), Overrides{}).second.forced = {route};
  }
  for (const char* route : which.routes) {
    variants.emplace_back(text("-", route), Overrides{}).second.forbidden = {route};
  }
  std::set<std::string> seen;
  std::string failed, passed, first_failure;
  for (auto [device_name, device] : devices_) {
    for (const auto& [change, overrides] : variants) {
      device.overrides = overrides;
      const std::string variant = text(" ", device_name, change);
      std::string launched, wrong;
      try {
        const auto launches = rehearse(!options_.dry, [&] { run({stream_, device}); });
        launched = describe(launches);
        for (const Launch& launch : launches) require_fit(launch, device, !options_.dry);
        if (!seen.insert(launched).second) continue;
        ++runs_;
        if (options_.verbose) std::cout << which.name << variant << "\n" << launched << std::flush;
        snprintf(running, sizeof(running), "STOPPED in or after %s on%s\n%s", which.name.c_str(),
                 variant.c_str(), launched.c_str());
        if (!options_.dry) wrong = run_and_compare(which, device, host, gpu, run);
      } catch (const std::exception& error) {
        wrong = error.what();
      }
      (wrong.empty() ? passed : failed) += variant;
      if (!wrong.empty() && first_failure.empty()) first_failure = wrong + "\n" + launched;
    }
  }
  if (failed.empty()) return;
  ++failures_;
  std::cout << "FAILED " << which.name << "\n  on" << failed << (passed.empty() ? "" : "; not on")
            << passed << "\n  " << first_failure << std::flush;
}

bool Checker::finish() const {
  // Some kernels may need clusters.
  const bool whole = skipped_ == 0 && devices_[0].second.cluster_blocks > 1;
  const auto missed = whole ? kernels_never_launched() : std::vector<std::string>();
  for (const std::string& kernel : missed) std::cout << "NEVER LAUNCHED " << kernel << "\n";
  std::cout << cases_ << " cases, " << runs_ << (options_.dry ? " dry runs, " : " runs, ")
            << failures_ << " failed";
  if (whole) std::cout << ", " << missed.size() << " kernels never launched";
  std::cout << std::endl;
  return cases_ > 0 && failures_ == 0 && missed.empty();
}

}  // namespace jaxfix::testing
