#include "tests/native/rows.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <string_view>

namespace jaxfix::testing {
namespace {

constexpr double kInf = kInfinity<double>;

// Straight between powers of two. Unlike the C library's, these give the same bits everywhere.
double rough_exp2(double x) { return std::ldexp(1 + x - std::floor(x), std::floor(x)); }
double rough_log2(double x) { return std::ilogb(x) + std::ldexp(x, -std::ilogb(x)) - 1; }

// One class of a row.
struct Place {
  int64_t index, classes;
  double lowest;  // Of the dtype.
  Random& random;

  double usual() const { return 3 * random.normal(); }
  double masked(int64_t left, double mask) const {
    return index == classes / 3 || random.below(classes) < left ? usual() : mask;
  }
  double with_one(int64_t at, double value) const { return index == at ? value : usual(); }
};

struct Kind {
  const char* name;
  double (*logit)(const Place&);  // Null for random bits.
};

constexpr Kind kKinds[] = {
    {"random", [](const Place& p) { return p.usual(); }},
    {"flat", [](const Place& p) { return p.usual() / 300; }},
    {"NaN", [](const Place& p) { return p.with_one(p.classes - 1, kNaN<double>); }},
    {"equal", [](const Place&) { return 1.5; }},
    {"tied", [](const Place& p) { return std::rint(p.random.normal()); }},
    {"rising", [](const Place& p) { return 20.0 * p.index / p.classes - 10; }},
    {"falling", [](const Place& p) { return 10 - 20.0 * p.index / p.classes; }},
    {"crowded", [](const Place& p) { return p.usual() / 2 + (p.index < 1500 ? 0 : -9); }},
    {"ten_among_-inf", [](const Place& p) { return p.masked(10, -kInf); }},
    {"inf", [](const Place& p) { return p.with_one(p.classes / 2, kInf); }},
    {"ten_among_-1e9", [](const Place& p) { return p.masked(10, max(-1e9, p.lowest)); }},
    {"ten_among_lowest", [](const Place& p) { return p.masked(10, p.lowest); }},
    {"thousands_among_-inf", [](const Place& p) { return p.masked(3000, -kInf); }},
    {"thousands_among_-1e9", [](const Place& p) { return p.masked(3000, max(-1e9, p.lowest)); }},
    {"thousands_among_lowest", [](const Place& p) { return p.masked(3000, p.lowest); }},
    {"all_-inf", [](const Place&) { return -kInf; }},
    {"bits", nullptr},
    {"one_giant", [](const Place& p) { return p.with_one(p.classes - 1, 6e4); }},
    {"peaked",
     [](const Place& p) {
       return p.random.below(p.classes) < 40 ? 14 + p.usual() / 2 : p.usual();
     }},
    {"signed_zeros", [](const Place& p) { return p.random.one_of({0.0, -0.0, -1.0}); }},
    {"falling_by_rank",
     [](const Place& p) { return p.usual() / 9 - 0.83 * rough_log2(p.index + 1); }},
    {"far_from_zero", [](const Place& p) { return p.usual() - 1000; }},
    {"first_is_lowest", [](const Place& p) { return p.with_one(0, p.lowest); }},
};

// Any finite value, and for weights none that is negative.
template <class T>
T random_bits(Random& random, bool log) {
  for (;;) {
    const uint64_t bits = random.bits();
    T x;
    memcpy(&x, &bits, sizeof(T));
    if (std::isfinite(widen(x)) && (log || !std::signbit(widen(x)))) return x;
  }
}

template <class T>
double lowest() {
  if constexpr (std::is_class_v<T>) {
    return widen(T{static_cast<uint16_t>(narrow<T>(-kInfinity<float>).bits - 1)});
  } else {
    return std::numeric_limits<T>::lowest();
  }
}

// Every dtype holds it. The row whose first logit is the lowest gets a negative weight.
double weight_of(double logit, const Place& place) {
  if (place.index == 0 && logit == place.lowest) return -1;
  return std::isfinite(logit) ? rough_exp2(std::clamp(logit, -2000.0, 15.0))
         : logit < 0          ? 0
                              : logit;
}

template <class T>
void fill(const Kind& kind, int64_t classes, bool log, T* out) {
  Random random(classes * 64 + (&kind - kKinds));
  for (Place place{0, classes, lowest<T>(), random}; place.index < classes; ++place.index) {
    if (kind.logit == nullptr) {
      out[place.index] = random_bits<T>(random, log);
    } else {
      const double logit = kind.logit(place);
      out[place.index] = narrow<T>(log ? logit : weight_of(logit, place));
    }
  }
}

}  // namespace

int RowKinds::count() { return std::size(kKinds); }
const char* RowKinds::name(int64_t kind) { return kKinds[kind % count()].name; }

bool RowKinds::is_bad(int64_t kind) {
  const std::string_view own = name(kind);
  return own == "NaN" || own == "inf" || own == "all_-inf";
}

RowKinds::RowKinds(DType dtype, int64_t classes, bool log) {
  for (const Kind& kind : kKinds) {
    rows_.emplace_back(dtype, classes, [=, &kind](void* out) {
      dispatch_float(dtype, [&](auto element) {
        fill(kind, classes, log, static_cast<decltype(element)*>(out));
      });
    });
  }
}

Array RowKinds::batch(int64_t rows, int64_t first) const {
  std::vector<int64_t> kinds(rows);
  std::iota(kinds.begin(), kinds.end(), first);
  return batch(std::move(kinds));
}

Array RowKinds::batch(std::vector<int64_t> kinds) const {
  return {rows_[0].dtype(), int64_t(kinds.size()) * rows_[0].count(), [this, kinds](void* out) {
            for (size_t i = 0; i < kinds.size(); ++i) {
              const Array& row = rows_[kinds[i] % count()];
              memcpy(static_cast<uint8_t*>(out) + i * row.bytes(), row.data(), row.bytes());
            }
          }};
}

}  // namespace jaxfix::testing
