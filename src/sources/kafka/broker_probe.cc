#include "sources/kafka/broker_probe.h"

namespace lakegate::sources::kafka {
namespace {

constexpr int64_t kRetryPatienceMs = 200;

}  // namespace

Result<BrokerProbe::Reply> BrokerProbe::AskAndWait() const {
  Topics topics = LG_TRY(cluster_.FindTopics());
  state::SourceOffsets ends = LG_TRY(cluster_.Locate(topics, {Start::Kind::kLatest}));
  return Reply{std::move(topics), std::move(ends)};
}

Result<BrokerProbe::Reply> BrokerProbe::Ask() {
  std::unique_lock lock(mutex_);
  const auto settle = [&] {
    if (!retry_.valid() || retry_.wait_until(DeadlineIn(0)) != std::future_status::ready) return;
    const Result<Reply> outcome = std::exchange(retry_, {}).get();
    failure_ = outcome ? std::nullopt : std::optional(outcome.error());
  };
  settle();
  if (failure_) {
    if (!retry_.valid()) retry_ = std::async(std::launch::async, [this] { return AskAndWait(); });
    const auto retry = retry_;
    lock.unlock();
    retry.wait_until(DeadlineIn(kRetryPatienceMs));
    lock.lock();
    settle();
    if (failure_) return std::unexpected(*failure_);
  }
  // A retry may have begun before this call, so its offsets would be too old.
  lock.unlock();
  Result<Reply> reply = AskAndWait();
  lock.lock();
  if (!reply) failure_ = reply.error();
  return reply;
}

}  // namespace lakegate::sources::kafka
