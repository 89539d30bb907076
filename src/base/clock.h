#pragma once

#include <chrono>
#include <cstdint>

namespace lakegate {

// The time that gets stored or compared with stored times. Waits use the steady clock instead.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual int64_t NowMs() = 0;
};

class SystemClock final : public Clock {
 public:
  int64_t NowMs() override {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
  }
};

using Deadline = std::chrono::steady_clock::time_point;

inline Deadline DeadlineIn(int64_t duration_ms) {
  return std::chrono::steady_clock::now() + std::chrono::milliseconds(duration_ms);
}

inline bool HasPassed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

}  // namespace lakegate
