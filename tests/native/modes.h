// The ways to run the cases. Each mode returns whether all is well.
#pragma once

#include "tests/native/checker.h"

namespace jaxfix::testing {

struct Options {
  std::vector<std::string> words;  // A case runs if its name has them all.
  int64_t most_elements = INT64_MAX;
  int64_t once_near = 0;  // If set, each kernel runs once, on about so many elements.
  int64_t shard = 0, shards = 1;
  bool junk = true;
  bool verbose = false;
};

enum class Shapes { kUsual, kAtLimits };

// Visits the cases that the words and the size select, with numbers that count from 0.
using Visitor = std::function<void(int64_t number, const Case&, const Bind&)>;
void for_each_case(const Options& options, Shapes shapes, const Visitor& visit);

// Gives each task a new thread, as a pool's queue would order tasks and so hide their races.
cpu::Context with_threads(int64_t count);

// Calls `run(label, overrides)` with none, and then with each route overruled that a plan offered.
using RouteVisitor = std::function<void(const std::string& label, const Overrides&)>;
void for_each_route(const RouteVisitor& run);

// The routes that plans have taken in the current call of a RouteVisitor.
std::set<std::string> routes_taken();

// The routes that plans have offered in any call.
std::set<std::string> routes_ever_offered();

bool compare_on_gpu(const Options& options);
bool rehearse_launches(const Options& options);
bool compare_threads(const Options& options);
bool make_a_race(const Options& options);
bool print_checksums(const Options& options);
bool print_pinned_checksums(const Options& options);
bool compare_float32_arithmetic(const Options& options);

}  // namespace jaxfix::testing
