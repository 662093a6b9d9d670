// The modes that need no CUDA.
#include <chrono>
#include <iostream>
#include <map>
#include <thread>

#include "tests/native/modes.h"

namespace jaxfix::testing {
namespace {

constexpr int kThreads = 4;

// One case of each op and size that threads share. The hash spreads dtypes and settings over them.
std::set<int64_t> cases_for_threads(const Options& options) {
  std::map<std::pair<std::string, int64_t>, std::pair<size_t, int64_t>> best;
  for_each_case(options, Shapes::kUsual, [&](int64_t number, const Case& which, const Bind&) {
    if (which.elements <= 2 * cpu::kGrain) return;
    const std::pair entry{std::hash<std::string>()(which.name), number};
    const std::string op = which.name.substr(0, which.name.find(' '));
    auto& kept = best.try_emplace({op, which.elements}, entry).first->second;
    kept = std::min(kept, entry);
  });
  std::set<int64_t> numbers;
  for (const auto& [kind, entry] : best) numbers.insert(entry.second);
  return numbers;
}

}  // namespace

bool compare_threads(const Options& options) {
  const std::set<int64_t> chosen = cases_for_threads(options);
  std::set<std::string> taken;
  int failures = 0;
  for_each_case(options, Shapes::kUsual, [&](int64_t number, const Case& which, const Bind& bind) {
    if (!chosen.count(number)) return;
    Memory alone(Memory::Place::kHost), shared(Memory::Place::kHost);
    const BoundCall call = bind(shared);
    for_each_route([&](const std::string& label, const Overrides& overrides) {
      // Forbidding a route only leads to one that is also forced.
      if (!overrides.forbidden.empty()) return;
      if (options.verbose) std::cout << which.name << " " << label << std::endl;
      cpu::Context context = with_threads(kThreads);
      context.overrides = overrides;
      shared.fill_with_junk();
      call.on_cpu(context);
      taken.merge(routes_taken());
      // Threads come first, as a function may build a table on its first use.
      if (label.empty()) bind(alone).on_cpu({});
      if (const auto difference = shared.difference_from(alone)) {
        std::cout << "FAILED " << which.name << " " << label << "\n  " << difference->text << "\n";
        ++failures;
      }
    });
  });
  for (const std::string& route : routes_ever_offered()) {
    if (taken.count(route) || !options.words.empty()) continue;
    std::cout << "NEVER TAKEN " << route << "\n";
    ++failures;
  }
  std::cout << chosen.size() << " cases, " << taken.size() << " routes, " << failures
            << " failed\n";
  return !chosen.empty() && failures == 0;
}

bool make_a_race(const Options&) {
  static volatile int64_t last;
  cpu::parallel_for(with_threads(kThreads), kThreads, 1, [](int64_t begin, int64_t) {
    last = begin;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
  return last < kThreads;
}

bool print_checksums(const Options& options) {
  int64_t printed = 0;
  for_each_case(options, Shapes::kUsual, [&](int64_t number, const Case& which, const Bind& bind) {
    if (number % options.shards != options.shard) return;
    Memory host(Memory::Place::kHost);
    const BoundCall call = bind(host);
    host.fill_with_junk();
    call.on_cpu({});
    std::cout << which.name << ": " << std::hex << host.checksum() << "\n";
    ++printed;
  });
  return printed > 0;
}

}  // namespace jaxfix::testing
