#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>

#include "base/clock.h"

namespace lakegate::sources {

// Returns early if a stop is requested.
inline void Sleep(int64_t duration_ms, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, DeadlineIn(duration_ms),
                                           [] { return false; });
}

}  // namespace lakegate::sources
