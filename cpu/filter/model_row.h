// A row of a draft or a target model, whose dtypes may differ.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/sampling/speculation.h"
#include "cpu/filter/kept_row.h"

namespace jaxfix::cpu {

class ModelRow {
 public:
  virtual ~ModelRow() = default;

  // Finds the row's fault, and nothing more.
  virtual Fault select(const Context& context, int64_t distribution) = 0;

  // For a selected row with no fault, before any of what follows.
  virtual void weigh(const Context& context) = 0;

  virtual bool has_mass_in(int64_t tile) const = 0;
  virtual void write_probabilities(int64_t first, int size, float* out) const = 0;
};

// What it finds is kept while requests select the same distribution.
template <class T>
class ModelRowOf final : public ModelRow {
 public:
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

  // The model's rows share the scratch for their filters, which can be as long as a row.
  ModelRowOf(const FilteredRows& model, std::shared_ptr<KeptScratch<T>> scratch)
      : model_(model), scratch_(std::move(scratch)) {}

  Fault select(const Context& context, int64_t distribution) override {
    if (distribution != distribution_) {
      distribution_ = distribution;
      probabilities_.reset();
      row_ = row_of(context, model_, distribution, masked_);
      tops_ = find_tops<Scale>(context, row_, ordered_tops_);
    }
    return Settings(model_, distribution).fault<Scale>(tops_.ordered_top);
  }

  void weigh(const Context& context) override {
    if (probabilities_) return;
    const Settings settings(model_, distribution_);
    const KeptRow<T> kept = filter_row(context, row_, tops_, settings, *scratch_);
    const RowSummary summary = weigh_kept(context, kept, settings, *scratch_).summary;
    probabilities_.emplace(kept.row.cutoff, summary, settings.temperature);
    least_ = max(kept.row.cutoff.floor, settings.deepest_with_mass(kept.top()));
  }

  bool has_mass_in(int64_t tile) const override {
    return Scale::value(tops_.ordered_tops[tile]) >= least_;
  }

  void write_probabilities(int64_t first, int size, float* __restrict out) const override {
    const Probabilities<Real> probability = *probabilities_;
    const int own = std::clamp<int64_t>(row_.classes - first, 0, size);
    const T* values = row_.values + min(first, row_.classes);
    for (int i = 0; i < own; ++i) out[i] = probability(widen(values[i]), uint32_t(first) + i);
    std::fill(out + own, out + size, 0.0f);  // The other model has more classes.
  }

 private:
  const FilteredRows& model_;
  std::shared_ptr<KeptScratch<T>> scratch_;
  Scratch<T> masked_;
  Scratch<uint64_t> ordered_tops_;
  int64_t distribution_ = -1;
  Row<T> row_ = {};
  TileTops tops_ = {};
  std::optional<Probabilities<Real>> probabilities_;
  Real least_ = 0;
};

inline std::vector<std::unique_ptr<ModelRow>> model_rows(const FilteredRows& model, int64_t count) {
  std::vector<std::unique_ptr<ModelRow>> rows(count);
  if (count == 0) return rows;
  dispatch_float(model.dtype, [&](auto element) {
    using T = decltype(element);
    const auto scratch = std::make_shared<KeptScratch<T>>();
    for (auto& row : rows) row = std::make_unique<ModelRowOf<T>>(model, scratch);
  });
  return rows;
}

}  // namespace jaxfix::cpu
