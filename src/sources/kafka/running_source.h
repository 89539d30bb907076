#pragma once

#include <list>
#include <thread>
#include "sources/kafka/broker_probe.h"
#include "sources/kafka/consumer.h"
#include "sources/kafka/feed.h"
#include "sources/source.h"

namespace lakegate::sources::kafka {

// One source's consumers in this server, with their threads.
class RunningSource final : public Source {
 public:
  // Checks the client's properties, without waiting for a broker.
  static Result<std::shared_ptr<Source>> Open(const SourceConfig& config, int64_t definition_id,
                                              const Services& services, ConsumerMemory& memory);
  ~RunningSource() override { RequestStop(); }

  void Start() override;
  void RequestStop() override;
  void Join() override { threads_.clear(); }
  Result<Json> Describe() override;
  // The action is "seek", with the parameters `to`, `topic` and `partition`.
  Result<Json> Act(std::string_view action, const StringMap& parameters) override;

 private:
  RunningSource(const SourceConfig& config, int64_t definition_id, const Services& services,
                ConsumerMemory& memory, std::unique_ptr<Cluster> cluster);

  Feed feed_;
  BrokerProbe probe_{*feed_.cluster};
  bool has_memory_ = true;
  std::list<Consumer> consumers_;
  std::vector<std::jthread> threads_;
};

}  // namespace lakegate::sources::kafka
