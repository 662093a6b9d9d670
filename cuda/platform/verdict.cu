// A kernel writes its verdict to host memory, which the host polls. That is sooner than a copy and
// a wait for the stream. The device never traps, as that would end its context.
#include <chrono>
#include <mutex>
#include <vector>

#include "cuda/platform/launch.cuh"
#include "cuda/platform/verdict.h"

namespace jaxfix::cuda {
namespace {

enum Verdict : uint32_t { kPending, kAllZero, kSomeNonzero };

constexpr int kMostBlocks = 16;
constexpr int kBytesForEachThread = 64;
// After so long, a wait for the stream adds little, and notices if an earlier kernel has failed.
constexpr std::chrono::microseconds kLongestPoll{500};

__global__ void __launch_bounds__(kMaxBlockThreads)
    find_nonzero(const uint8_t* data, int64_t bytes, volatile uint32_t* verdicts) {
  const int64_t threads = gridDim.x * blockDim.x;
  const int64_t packs = reinterpret_cast<uintptr_t>(data) % 16 == 0 ? bytes / 16 : 0;
  uint32_t seen = 0;
#pragma unroll 4
  for (int64_t i = grid_thread(); i < packs; i += threads) {
    const uint4 pack = reinterpret_cast<const uint4*>(data)[i];
    seen |= pack.x | pack.y | pack.z | pack.w;
  }
  for (int64_t i = 16 * packs + grid_thread(); i < bytes; i += threads) seen |= data[i];
  const bool found = __syncthreads_or(seen != 0);
  if (threadIdx.x == 0) verdicts[blockIdx.x] = found ? kSomeNonzero : kAllZero;
}

// A verdict for each block, in memory that every GPU can write. Such memory is slow to allocate, so
// it is kept for later checks.
class Mailbox {
 public:
  Mailbox() {
    const std::lock_guard lock(mutex_);
    if (unused_.empty()) {
      check(cudaHostAlloc(&words_, kMostBlocks * sizeof(uint32_t),
                          cudaHostAllocPortable | cudaHostAllocMapped));
    } else {
      words_ = unused_.back();
      unused_.pop_back();
    }
    std::fill_n(words_, kMostBlocks, kPending);
  }

  ~Mailbox() {
    const std::lock_guard lock(mutex_);
    unused_.push_back(words_);
  }

  volatile uint32_t* words() const { return words_; }

 private:
  static inline std::mutex mutex_;
  static inline std::vector<uint32_t*> unused_;
  uint32_t* words_;
};

}  // namespace

bool any_nonzero(cudaStream_t stream, const void* data, int64_t bytes) {
  using Clock = std::chrono::steady_clock;
  const Context context{stream, current_device()};
  const int64_t threads = round_up(ceil_div(bytes, kBytesForEachThread), kWarp);
  const Grid grid{std::min<int64_t>(ceil_div(threads, kMaxBlockThreads), kMostBlocks),
                  static_cast<int>(std::min<int64_t>(threads, kMaxBlockThreads))};
  const Mailbox mailbox;
  launch(context, find_nonzero, grid, static_cast<const uint8_t*>(data), bytes, mailbox.words());
  const Clock::time_point deadline = Clock::now() + kLongestPoll;
  bool found = false;
  for (int block = 0; block < grid.blocks; ++block) {
    while (mailbox.words()[block] == kPending) {
      if (Clock::now() > deadline) check(cudaStreamSynchronize(stream));
    }
    found |= mailbox.words()[block] == kSomeNonzero;
  }
  return found;
}

}  // namespace jaxfix::cuda
