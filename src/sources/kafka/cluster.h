#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <regex.h>

#include "sources/kafka/client.h"

namespace lakegate::sources::kafka {

struct Topic {
  std::string id;  // Empty if the broker gives none.
  int32_t partitions = 0;

  bool Replaces(const state::SourceOffset& offset) const {
    return !id.empty() && !offset.topic_id.empty() && id != offset.topic_id;
  }
};
using Topics = std::map<std::string, Topic>;

// Asks a source's brokers about topics and offsets. It has its own connections, so that a question
// never waits behind a fetch. Trouble with Kafka is kUnavailable. Thread-safe.
class Cluster {
 public:
  static Result<std::unique_ptr<Cluster>> Open(const SourceConfig& source);

  // Those of the source's topics that exist.
  Result<Topics> FindTopics() const;
  // The source's patterns that match none of the topics.
  std::vector<std::string> UnmatchedPatterns(const Topics& topics) const;
  // Leaves out those that do not exist.
  Result<Topics> Describe(const std::set<std::string>& names) const;

  // For every partition of the topics. The latest offset is the first that is not committed yet.
  // The epochs are those of the present leaders.
  Result<state::SourceOffsets> Locate(const Topics& topics, const Start& place) const;

 private:
  Result<std::set<std::string>> MatchPatterns() const;
  Result<PartitionList> ListAt(Offsets partitions, int64_t time_ms) const;
  Result<Offsets> OffsetsAt(const Offsets& partitions, int64_t time_ms) const;
  Result<Offsets> Committed(const Offsets& partitions) const;

  std::unique_ptr<Client> client_;
  std::set<std::string> names_;
  std::map<std::string, std::shared_ptr<regex_t>> patterns_;
};

}  // namespace lakegate::sources::kafka
