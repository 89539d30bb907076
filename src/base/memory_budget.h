#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "base/result.h"

namespace lakegate {

// Admission control: work reserves what it expects to hold before it allocates.
class MemoryBudget {
 public:
  struct Release {
    int64_t bytes;
    void operator()(MemoryBudget* budget) const;
  };
  // Gives its bytes back when destroyed.
  using Reservation = std::unique_ptr<MemoryBudget, Release>;

  explicit MemoryBudget(int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // Waits first come, first served, and fails with kOverloaded after `wait_ms`. More than the whole
  // limit fails at once with kTooLarge.
  Result<Reservation> Reserve(int64_t bytes, int64_t wait_ms);

  int64_t limit_bytes() const { return limit_bytes_; }
  int64_t used_bytes() const;

 private:
  void WakeFirst();

  const int64_t limit_bytes_;
  mutable std::mutex mutex_;
  int64_t used_bytes_ = 0;
  std::list<std::condition_variable> waiting_;
};

}  // namespace lakegate
