#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "base/json.h"
#include "base/result.h"

namespace lakegate::load {

class Stopwatch {
 public:
  double ElapsedMs() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Runs work(0) to work(count - 1), each on its own thread, all released at once. Gives the seconds
// until the last one ended, or the first error.
Result<double> RunTogether(int count, const std::function<Status(int)>& work);

// {"p50", "p90", "p99", "max"} by nearest rank, or null if there are no values.
Json Percentiles(std::vector<double> values);

}  // namespace lakegate::load
