#include "tests/native/modes.h"

#include <deque>
#include <mutex>
#include <thread>

namespace jaxfix::testing {
namespace {

std::vector<Cases::Source>& sources(Shapes shapes) {
  static std::vector<Cases::Source> usual, at_limits;
  return shapes == Shapes::kUsual ? usual : at_limits;
}

std::mutex routes_mutex;
std::set<std::string> offered, taken, ever_offered;

void observe(const char* name, bool is_taken) {
  const std::lock_guard lock(routes_mutex);
  offered.insert(name);
  if (is_taken) taken.insert(name);
}

}  // namespace

Cases::Cases(Source usual, Source at_limits) {
  sources(Shapes::kUsual).push_back(usual);
  sources(Shapes::kAtLimits).push_back(at_limits);
}

void for_each_case(const Options& options, Shapes shapes, const Visitor& visit) {
  int64_t number = 0;
  const Checker checker{[&](const Case& which, const Bind& bind) {
    for (const std::string& word : options.words) {
      if ((which.name + " ").find(word) == std::string::npos) return;
    }
    if (which.elements <= options.most_elements) visit(number++, which, bind);
  }};
  for (const Cases::Source source : sources(shapes)) source(checker);
}

cpu::Context with_threads(int64_t count) {
  return {count, [](std::function<void()> task) { std::thread(std::move(task)).detach(); }};
}

// A route that only an overruled plan offers is overruled on top of that.
void for_each_route(const RouteVisitor& run) {
  std::deque<std::pair<std::string, Overrides>> waiting = {{"", {{}, {}, observe}}};
  std::set<std::string> known;
  for (; !waiting.empty(); waiting.pop_front()) {
    const auto& [label, overrides] = waiting.front();
    offered.clear();
    taken.clear();
    run(label, overrides);
    for (const std::string& route : offered) {
      if (!known.insert(route).second) continue;
      ever_offered.insert(route);
      const bool forbid = taken.count(route);
      Overrides changed = overrides;
      (forbid ? changed.forbidden : changed.forced).insert(route);
      waiting.emplace_back(label + (forbid ? "-" : "+") + route, changed);
    }
  }
}

std::set<std::string> routes_taken() { return taken; }
std::set<std::string> routes_ever_offered() { return ever_offered; }

}  // namespace jaxfix::testing
