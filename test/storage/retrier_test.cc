#include "storage/remote/retrier.h"

#include <atomic>
#include <latch>

#include "support/results.h"

namespace lakegate::storage {
namespace {

void RunTogether(int threads, const std::function<void()>& work) {
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int i = 0; i < threads; ++i) running.emplace_back(work);
}

TEST(Retrier, RepeatsOnlyWhatMayPass) {
  Retrier retrier({});
  int attempts = 0;
  const auto third_time = [&]() -> Attempt<int> {
    if (++attempts < 3) return StoreFault(Remedy::kRetry, "reset");
    return attempts;
  };
  EXPECT_EQ(Must(retrier.Run(RequestKind::kGet, third_time)), 3);
  const auto denied = []() -> Attempt<void> { return StoreFault(Remedy::kNone, "denied"); };
  EXPECT_TRUE(Refused(retrier.Run(RequestKind::kPut, denied), ErrorKind::kUnavailable, "denied"));
  EXPECT_THAT(retrier.counters(),
              testing::IsSupersetOf({testing::Pair("get", 3), testing::Pair("put", 1),
                                     testing::Pair("retries", 2), testing::Pair("failures", 1)}));
}

TEST(Retrier, WaitsLongerEachTimeAndThenGivesUp) {
  Retrier retrier({.timeout_ms = 300});
  const auto down = []() -> Attempt<void> { return StoreFault(Remedy::kRetry, "down"); };
  EXPECT_TRUE(Refused(retrier.Run(RequestKind::kGet, down), ErrorKind::kUnavailable, "down"));
  // The shortest waits are 13, 25, 50, 100 and 200 ms.
  EXPECT_LE(retrier.counters().at("get"), 5);
}

TEST(Retrier, SpendsItsBudgetInAnOutageAndThenFailsAtOnce) {
  // The refill can keep the last few callers retrying, so those end by the timeout.
  Retrier retrier({.timeout_ms = 8 * kSecondMs});
  std::atomic<int> out_of_budget = 0;
  const auto down = []() -> Attempt<void> { return StoreFault(Remedy::kRetry, "down"); };
  RunTogether(100, [&] {
    const Status status = retrier.Run(RequestKind::kGet, down);
    ASSERT_TRUE(Refused(status, ErrorKind::kUnavailable, "down"));
    if (status.error().message.contains("too many requests are failing")) ++out_of_budget;
  });
  EXPECT_GE(out_of_budget, 50);
  EXPECT_GE(retrier.counters().at("retries"), 200);
}

TEST(Retrier, HalvesItsConcurrencyOnceForABurstOfThrottlesAndRegainsIt) {
  Retrier retrier({.max_concurrency = 32});
  std::latch all_sent(32);
  RunTogether(32, [&] {
    bool first = true;
    Must(retrier.Run(RequestKind::kPut, [&]() -> Attempt<void> {
      if (!std::exchange(first, false)) return {};
      all_sent.arrive_and_wait();
      return StoreFault(Remedy::kSlowDown, "slow down");
    }));
  });
  EXPECT_EQ(retrier.counters().at("concurrency-limit"), 16 + 32 / 8);
  for (int i = 0; i < 200; ++i)
    Must(retrier.Run(RequestKind::kPut, [] { return Attempt<void>(); }));
  EXPECT_EQ(retrier.counters().at("concurrency-limit"), 32);
}

}  // namespace
}  // namespace lakegate::storage
