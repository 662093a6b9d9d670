// The modes that plan each case for several GPUs, by every route, and may then run it.
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "cuda/platform/context.h"
#include "cuda/platform/known_devices.h"
#include "tests/native/launches.h"
#include "tests/native/modes.h"

namespace jaxfix::testing {
namespace {

using cuda::Device;
using Devices = std::vector<std::pair<std::string, Device>>;

// One way to run a case.
struct Variant {
  std::string label;  // The device, and the routes that are forced (+) and forbidden (-).
  Device device;
  std::vector<Launch> launches;
  std::string error;
};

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
std::string misfit(const std::vector<Launch>& launches, const Device& device, bool ask_gpu) {
  for (const auto& [kernel, grid] : launches) {
    if (grid.threads < 1 || grid.threads > cuda::kMaxBlockThreads ||
        grid.threads % cuda::kWarp != 0 ||
        grid.shared_bytes > (ask_gpu ? device.block_shared_bytes : device.most_shared_bytes()) ||
        grid.cluster_blocks > device.cluster_blocks || grid.blocks % grid.cluster_blocks != 0 ||
        grid.starts_early > device.starts_early) {
      return text(kernel, " does not fit the device");
    }
  }
  return launches.empty() ? "nothing is launched" : "";
}

void for_each_variant(const Devices& devices, const BoundCall& call, bool ask_gpu,
                      const std::function<void(const Variant&)>& visit) {
  for (const auto& named : devices) {
    for_each_route([&](const std::string& label, const Overrides& overrides) {
      Variant variant{named.first + label, named.second, {}, {}};
      variant.device.overrides = overrides;
      try {
        variant.launches = rehearse(ask_gpu, [&] { call.on_gpu({nullptr, variant.device}); });
        variant.error = misfit(variant.launches, variant.device, ask_gpu);
      } catch (const std::exception& error) {
        variant.error = error.what();
      }
      visit(variant);
    });
  }
}

void report(const Case& which, const Variant& variant, const std::string& error) {
  std::cout << "FAILED " << which.name << " on " << variant.label << "\n  " << error << "\n"
            << describe(variant.launches) << std::flush;
}

int report_missed(const char* heading, const std::set<std::string>& all,
                  const std::set<std::string>& reached) {
  int missed = 0;
  for (const std::string& name : all) {
    if (reached.count(name)) continue;
    std::cout << heading << " " << name << "\n";
    ++missed;
  }
  return missed;
}

// What is on the GPU, for when it hangs or faults.
char running[4096];

void stop(int) { _exit(write(STDOUT_FILENO, running, strlen(running)) < 0 ? 3 : 2); }

Devices own_and_smaller_devices() {
  const auto known = cuda::known_devices();
  const Device own = cuda::current_device();
  Devices devices = {{"own", own}, {"T4", known.at("T4")}, {"MIG", known.at("MIG")}};
  for (auto& [name, device] : devices) {
    device.block_shared_bytes = std::min(device.block_shared_bytes, own.block_shared_bytes);
  }
  return devices;
}

// The labels of the variants to run, by the number of their case.
using Selection = std::map<int64_t, std::set<std::string>>;

// For each kernel, with and without clusters, the run whose size is nearest to the one asked for.
// The smallest would have one row or one class, and so no race. Shards get like shares of the work.
Selection each_kernel_once(const Options& options, const Devices& devices) {
  // Distance, work, case and label.
  using Choice = std::tuple<double, int64_t, int64_t, std::string>;
  std::map<std::pair<std::string_view, bool>, Choice> best;
  for_each_case(options, Shapes::kUsual, [&](int64_t number, const Case& which, const Bind& bind) {
    Memory nowhere(Memory::Place::kNowhere);
    for_each_variant(devices, bind(nowhere), false, [&](const Variant& variant) {
      int64_t work = which.elements;
      for (const auto& [kernel, grid] : variant.launches) work += grid.blocks * grid.threads;
      const double over = 1.0 * work / options.once_near;
      const double under = 1.0 * options.once_near / which.elements;
      const Choice run{std::max(over, under), work, number, variant.label};
      for (const auto& [kernel, grid] : variant.launches) {
        Choice& kept = best.try_emplace({kernel, grid.cluster_blocks > 1}, run).first->second;
        if (std::get<0>(run) < std::get<0>(kept)) kept = run;
      }
    });
  });
  std::set<std::tuple<int64_t, int64_t, std::string>> by_work;
  for (const auto& [kernel, run] : best) {
    by_work.emplace(std::get<1>(run), std::get<2>(run), std::get<3>(run));
  }
  Selection selection;
  int64_t turn = 0;
  for (const auto& [work, number, label] : by_work) {
    if (turn++ % options.shards == options.shard) selection[number].insert(label);
  }
  return selection;
}

// Visits the usual cases of this shard, with a test of whether to run a variant.
using Wanted = std::function<bool(const Variant&)>;
void for_each_selected(const Options& options, const Devices& devices,
                       const std::function<void(const Case&, const Bind&, const Wanted&)>& visit) {
  const Selection once = options.once_near ? each_kernel_once(options, devices) : Selection();
  for_each_case(options, Shapes::kUsual, [&](int64_t number, const Case& which, const Bind& bind) {
    if (options.once_near ? !once.count(number) : number % options.shards != options.shard) return;
    std::set<std::string> seen;
    visit(which, bind, [&](const Variant& variant) {
      if (options.once_near) return once.at(number).count(variant.label) > 0;
      return !variant.error.empty() || seen.insert(describe(variant.launches)).second;
    });
  });
}

}  // namespace

bool compare_on_gpu(const Options& options) {
  const Devices devices = own_and_smaller_devices();
  cudaStream_t stream;
  cuda::check(cudaStreamCreate(&stream));
  std::signal(SIGTERM, stop);
  std::signal(SIGINT, stop);
  const int64_t cores = std::thread::hardware_concurrency() / options.shards;
  int64_t runs = 0, failures = 0;
  for_each_selected(
      options, devices, [&](const Case& which, const Bind& bind, const Wanted& wanted) {
        Memory host(Memory::Place::kHost), gpu(Memory::Place::kGpu);
        bind(host).on_cpu(with_threads(std::clamp<int64_t>(cores, 1, 8)));
        const BoundCall call = bind(gpu);
        // Asking about a kernel loads it, which is slow under a sanitizer.
        for_each_variant(devices, call, !options.once_near, [&](const Variant& variant) {
          if (!wanted(variant)) return;
          ++runs;
          const std::string run =
              text(which.name, " on ", variant.label, "\n", describe(variant.launches));
          if (options.verbose) std::cout << run << std::flush;
          snprintf(running, sizeof(running), "STOPPED in or after %s", run.c_str());
          std::string error = variant.error;
          if (error.empty()) {
            options.junk ? gpu.fill_with_junk() : gpu.restore_updated();
            try {
              call.on_gpu({stream, variant.device});
            } catch (const std::exception& thrown) {
              error = thrown.what();
            }
            if (const cudaError_t status = cudaDeviceSynchronize(); status != cudaSuccess) {
              std::cout << cudaGetErrorString(status) << std::endl;
              stop(0);  // The process cannot use the GPU again.
            }
          }
          if (const auto difference = error.empty() ? gpu.difference_from(host) : std::nullopt) {
            error = difference->text;
            if (which.describe_row) error += " " + which.describe_row(difference->row);
          }
          if (error.empty()) return;
          report(which, variant, error);
          ++failures;
        });
      });
  std::cout << runs << " runs, " << failures << " failed" << std::endl;
  return runs > 0 && failures == 0;
}

bool rehearse_launches(const Options& options) {
  const auto known = cuda::known_devices();
  Devices devices(known.begin(), known.end());
  if (options.once_near) {  // As a run on an H100 would choose.
    devices = {{"H100", known.at("H100")}, {"T4", known.at("T4")}, {"MIG", known.at("MIG")}};
  }
  std::set<std::string> launched, taken_freely;
  int64_t plans = 0, failures = 0;
  const auto judge = [&](const Case& which, const Variant& variant) {
    ++plans;
    const Overrides& overrides = variant.device.overrides;
    const bool overruled = !overrides.forced.empty() || !overrides.forbidden.empty();
    if (!overruled) taken_freely.merge(routes_taken());
    if (options.verbose) {
      std::cout << which.name << " on " << variant.label << ":";
      for (const std::string& route : routes_taken()) std::cout << " " << route;
      std::cout << "\n" << describe(variant.launches);
    }
    // Forced on billions of draws, a route may need too many blocks, and `launch` refuses it.
    if (variant.error.empty() || (overruled && variant.error.rfind("too many rows", 0) == 0))
      return;
    if (++failures <= 20) report(which, variant, variant.error);
  };
  for_each_selected(options, devices,
                    [&](const Case& which, const Bind& bind, const Wanted& wanted) {
                      Memory nowhere(Memory::Place::kNowhere);
                      for_each_variant(devices, bind(nowhere), false, [&](const Variant& variant) {
                        if (options.once_near && !wanted(variant)) return;
                        for (const Launch& launch : variant.launches)
                          launched.emplace(launch.kernel);
                        judge(which, variant);
                      });
                    });
  const bool whole =
      options.words.empty() && options.most_elements == INT64_MAX && options.shards == 1;
  if (whole) failures += report_missed("NEVER LAUNCHED", compiled_kernels(), launched);
  if (!options.once_near) {
    for_each_case(options, Shapes::kAtLimits, [&](int64_t, const Case& which, const Bind& bind) {
      Memory nowhere(Memory::Place::kNowhere);
      for_each_variant(devices, bind(nowhere), false, [&](const Variant& v) { judge(which, v); });
    });
    if (whole) failures += report_missed("ONLY FORCED", routes_ever_offered(), taken_freely);
  }
  std::cout << plans << " plans, " << launched.size() << " kernels, " << failures << " failed\n";
  return plans > 0 && failures == 0;
}

}  // namespace jaxfix::testing
