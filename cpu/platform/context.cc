#include "cpu/platform/context.h"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include "core/base/platform.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace jaxfix::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // FTZ and DAZ
uint64_t float_control() { return _mm_getcsr(); }
void set_float_control(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24 | 1 << 19;  // FZ and FZ16
uint64_t float_control() {
  uint64_t bits;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
#error "jaxfix supports x86-64 and aarch64"
#endif

// The caller works too, and waits only for ranges that another thread has begun. So a busy pool
// cannot deadlock it, and a helper that starts late finds nothing left and never touches `body`.
// Taking or finishing a range does not order it after another, so the thread sanitizer sees a race
// between two even if they did not overlap in time.
class SharedLoop {
 public:
  SharedLoop(int64_t count, int64_t step, const RangeBody& body)
      : count_(count), step_(step), body_(body), unfinished_(ceil_div(count, step)) {}

  void work() {
    const KeepSubnormals keep;
    for (int64_t begin; (begin = next_.fetch_add(step_, std::memory_order_relaxed)) < count_;) {
      try {
        body_(begin, std::min(count_, begin + step_));
      } catch (...) {
        const std::lock_guard lock(mutex_);
        error_ = std::current_exception();
      }
      if (unfinished_.fetch_sub(1, std::memory_order_release) == 1) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  void wait() {
    for (int spin = 0; spin < kSpinsBeforeSleep && unfinished_.load() != 0;) ++spin;
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return unfinished_.load() == 0; });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const int64_t count_;
  const int64_t step_;
  const RangeBody& body_;
  std::atomic<int64_t> next_{0};
  std::atomic<int64_t> unfinished_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr error_;
};

}  // namespace

KeepSubnormals::KeepSubnormals() : saved_(float_control()) {
  set_float_control(saved_ & ~kFlushBits);
}

KeepSubnormals::~KeepSubnormals() { set_float_control(saved_); }

void share_ranges(const Context& context, int64_t count, int64_t grain, const RangeBody& body) {
  const int64_t step = round_up(ceil_div(count, kRangesPerThread * context.threads), grain);
  const auto loop = std::make_shared<SharedLoop>(count, step, body);
  const int64_t helpers = std::min(context.threads, ceil_div(count, step)) - 1;
  for (int64_t i = 0; i < helpers; ++i) context.schedule([loop] { loop->work(); });
  loop->work();
  loop->wait();
}

}  // namespace jaxfix::cpu
