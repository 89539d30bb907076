#include "measure.h"

#include <algorithm>
#include <latch>
#include <thread>

namespace lakegate::load {

Result<double> RunTogether(int count, const std::function<Status(int)>& work) {
  std::vector<Status> outcomes(count);
  std::latch start(1);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      start.wait();
      outcomes[index] = work(index);
    });
  }
  const Stopwatch stopwatch;
  start.count_down();
  threads.clear();
  const double seconds = stopwatch.ElapsedMs() / 1000;
  for (const Status& outcome : outcomes) LG_TRY(outcome);
  return seconds;
}

Json Percentiles(std::vector<double> values) {
  if (values.empty()) return nullptr;
  std::ranges::sort(values);
  const auto at = [&](size_t percent) { return values[(values.size() * percent + 99) / 100 - 1]; };
  return {{"p50", at(50)}, {"p90", at(90)}, {"p99", at(99)}, {"max", at(100)}};
}

}  // namespace lakegate::load
