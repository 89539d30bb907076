#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

namespace lakegate {

class ManualClock final : public Clock {
 public:
  int64_t NowMs() override { return now_ms_; }
  void Advance(int64_t duration_ms) { now_ms_ += duration_ms; }

 private:
  std::atomic<int64_t> now_ms_ = 1'800'000'000'000;
};

}  // namespace lakegate
