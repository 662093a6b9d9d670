// What the three files behind draws with replacement share.
#pragma once

#include "core/ops/multinomial.h"
#include "core/ops/resample.h"
#include "core/ops/sample_logits.h"
#include "cuda/draw/end_table.cuh"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

// Up to here each block scans the row's records itself, which saves a launch.
inline constexpr int kSelfScannedTiles = 1024;
static_assert(kSelfScannedTiles * kTile <= kUnshiftedClasses);

struct SampleJob {
  SampleLayout layout;
  SampleCall call;
  Purpose purpose = Purpose::kDraw;

  JAXFIX_INLINE bool is_self_scanned() const { return layout.tiles <= kSelfScannedTiles; }

  int64_t self_scan_bytes() const {
    return is_self_scanned() ? layout.tiles * sizeof(TileRecord) : 0;
  }

  // One draw from each long row: see lone_draw.cuh.
  JAXFIX_INLINE bool is_lone() const {
    return call.sharers * call.draws == 1 && !layout.short_row && layout.table == Table::kNone &&
           is_self_scanned();
  }

  JAXFIX_INLINE bool has_only_min_p() const {
    return call.filters == kHasMinP && !layout.short_row;
  }

  // Trials are drawn before the filters run.
  __device__ bool is_filtered() const { return call.filters && purpose == Purpose::kDraw; }

  template <class T>
  __device__ T* at(int64_t distribution, int64_t offset) const {
    return call.workspace.at<T>(distribution, offset);
  }

  __device__ RowSummary& summary(int64_t distribution) const {
    return *at<RowSummary>(distribution, layout.summary);
  }

  // A short row has room only for the floor.
  __device__ FilterState& filter(int64_t distribution) const {
    return *at<FilterState>(distribution, layout.filter);
  }

  // Sets up what weigh_trials reads.
  __device__ void begin_weighing(int64_t distribution, const RowSummary& unfiltered) const {
    summary(distribution) = unfiltered;
    for (uint64_t& sum : filter(distribution).sums) sum = 0;
  }

  // Makes a kept trial the row's one draw. A floor of NaN tells the later kernels.
  __device__ void settle(int64_t distribution, int kept) const {
    call.out.store(distribution, kept);
    call.faults[distribution] = Fault::kNone;
    filter(distribution).floor = kNaN<double>;
  }

  // Whether this pass has nothing to draw from a distribution.
  __device__ bool skips(int64_t distribution, const Settings& settings) const {
    if (!settings.has_trials(call.classes)) return purpose == Purpose::kTrial;
    return purpose == Purpose::kDraw && isnan(filter(distribution).floor);
  }

  __device__ const int32_t* trials(int64_t row) const {
    return reinterpret_cast<const int32_t*>(call.row_workspace.data) + row * kTrials;
  }

  __device__ TileRecord* records(int64_t distribution) const {
    return at<TileRecord>(distribution, layout.records);
  }

  // The table of what is drawn at random: under the residual method, the residual masses.
  __device__ EndTable table(int64_t distribution) const {
    const int64_t ends = call.method == Method::kResidual ? layout.residual_ends : layout.ends;
    return EndTable(at<uint64_t>(distribution, ends), call.classes,
                    at<GuideBucket>(distribution, layout.guide), layout.guide_bits);
  }
};

// Stores a draw from a long row, or in its place a trial that the filters keep.
template <class T>
__device__ __forceinline__ void store_unless_tried(const SampleJob& job, int64_t distribution,
                                                   int64_t row, int64_t draw, int64_t index,
                                                   const RowSummary& summary,
                                                   const Settings& settings) {
  if (JAXFIX_RARELY(settings.has_trials(job.call.classes) && job.is_filtered() && index >= 0)) {
    index = first_kept(job.call.weights_of<T>(distribution), job.trials(row),
                       job.filter(distribution).floor, index);
  }
  store_draw<T>(job.call, distribution, row, draw, index, summary, settings);
}

// filters.cu: writes each distribution's floor and filters a long row's records. Unless the job has
// only min-p, it also makes a lone draw.
void apply_filters(const Context& context, const SampleJob& job);

// resample.cu: from the class ends on, for the methods that use spacings.
void take_whole_copies(const Context& context, const SampleJob& job);
void draw_sorted(const Context& context, const SampleJob& job);

}  // namespace jaxfix::cuda
