// How a plan chooses among routes, which all give the same results, and how a test overrules it.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <set>
#include <stdexcept>
#include <string>
#include <tuple>

namespace jaxfix {

// Names of routes, such as "draw.tiles". Empty, except in tests and benchmarks.
struct Overrides {
  std::set<std::string, std::less<>> forced;     // Taken wherever possible.
  std::set<std::string, std::less<>> forbidden;  // Taken only where no other is possible.
  // Told of each option of each choice, from any thread.
  void (*observer)(const char* name, bool taken) = nullptr;
};

template <class Route>
struct Option {
  Route route;
  const char* name;
  bool possible;
  double cost;  // An estimated time, or one of the two below.
};

// Costs for a choice by rule: a route that `suits` comes before the usual one, and others after.
inline constexpr double kUsualRoute = 1;
inline constexpr double cost_if(bool suits) { return suits ? 0 : 2; }

// The cheapest possible option, and of equals the first.
template <class Route>
Option<Route> choose(const Overrides& overrides, std::initializer_list<Option<Route>> options) {
  const auto order = [&](const Option<Route>& option) {
    return std::tuple(!option.possible, !overrides.forced.count(option.name),
                      overrides.forbidden.count(option.name), option.cost);
  };
  const Option<Route> best =
      std::min(options, [&](auto& a, auto& b) { return order(a) < order(b); });
  if (!best.possible) throw std::invalid_argument("no route fits this device");
  if (overrides.observer) {
    for (const auto& option : options) {
      overrides.observer(option.name, option.name == best.name);
    }
  }
  return best;
}

}  // namespace jaxfix
