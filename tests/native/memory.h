// The buffers of one call. Each is an allocation of its own, of exactly its size, so that a
// sanitizer sees any access past its end.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/base/buffers.h"
#include "tests/native/arrays.h"

namespace jaxfix::testing {

struct Difference {
  int64_t row;  // The first that differs.
  std::string text;
};

class Memory {
 public:
  enum class Place { kHost, kGpu, kNowhere };

  explicit Memory(Place place) : place_(place) {}

  // `skew` puts so many elements before a buffer, to misalign it.
  const void* operand(const Array& array, int skew = 0);
  void* result(const char* name, DType dtype, int64_t rows, int64_t length, int skew = 0);
  // A result that starts each run as `initial`, which must outlive this object.
  void* updated(const char* name, const Array& initial, int64_t rows);
  Workspace workspace(int64_t rows, int64_t row_bytes);
  // What one op hands to the next. It is not compared.
  void* intermediate(int64_t bytes);

  // Either prepares a run. The second also overwrites the other results and the workspaces, with
  // other bytes each time.
  void restore_updated() const;
  void fill_with_junk() const;

  // Of the results, on the host. All NaNs count as equal, here and below.
  uint64_t checksum() const;

  // Compares the results with those of the same call on the host.
  std::optional<Difference> difference_from(const Memory& host) const;

 private:
  struct Result {
    const char* name;
    DType dtype;
    int64_t rows, length;
    uint8_t* data;
    const Array* initial = nullptr;

    int64_t bytes() const { return rows * length * size_of(dtype); }
  };

  uint8_t* allocate(int64_t bytes);
  void copy(void* to, const void* from, int64_t bytes) const;
  void set(void* data, int value, int64_t bytes) const;

  Place place_;
  uintptr_t unused_address_ = 1 << 20;  // For kNowhere, where plans still look at alignment.
  std::vector<std::shared_ptr<void>> owned_;
  std::vector<Result> results_;
  std::vector<std::pair<uint8_t*, int64_t>> workspaces_;
};

}  // namespace jaxfix::testing
