#pragma once

#include <future>
#include <mutex>
#include <optional>

#include "sources/kafka/cluster.h"

namespace lakegate::sources::kafka {

// Asks the brokers for what describing a source needs. Thread-safe.
class BrokerProbe {
 public:
  struct Reply {
    Topics topics;
    state::SourceOffsets ends;
  };

  // The cluster must outlive it.
  explicit BrokerProbe(const Cluster& cluster) : cluster_(cluster) {}

  // Once a question has failed, the next ones wait only briefly and then repeat that failure. So
  // brokers that are down do not hold up each listing, pause and resumption.
  Result<Reply> Ask();

 private:
  Result<Reply> AskAndWait() const;

  const Cluster& cluster_;
  std::mutex mutex_;
  std::optional<Error> failure_;
  // Finds out whether the failure lasts. It comes last, since destroying it waits for its thread.
  std::shared_future<Result<Reply>> retry_;
};

}  // namespace lakegate::sources::kafka
