#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "catalog/tables.h"
#include "commit/committer.h"

namespace lakegate::ingest {

class Gateway;

// The Kafka sources of the configuration file. Thread-safe between Start and Stop.
class KafkaSources {
 public:
  // `section` holds the [[kafka]] tables, or is null. Checks them without waiting for a broker.
  static Result<std::unique_ptr<KafkaSources>> Open(const Json& section, Gateway& gateway,
                                                    catalog::Tables& tables,
                                                    commit::Committer& committer);
  KafkaSources();
  ~KafkaSources();

  void Start();
  // No rows land once it returns. The other functions still answer.
  void Stop();

  // Each gives the documents of docs/kafka.md, for which it asks the brokers.
  Result<Json> List();
  Result<Json> Describe(std::string_view name);
  // Outlasts a restart.
  Result<Json> Pause(std::string_view name);
  Result<Json> Resume(std::string_view name);
  // The parameters are `to`, `topic` and `partition`.
  Result<Json> Seek(std::string_view name, const StringMap& parameters);

 private:
  struct Entry;

  Result<Entry*> Find(std::string_view name);

  std::vector<std::unique_ptr<Entry>> entries_;
};

}  // namespace lakegate::ingest
