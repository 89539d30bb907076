#pragma once

#include <memory>
#include "access/secret_key.h"
#include "sources/source.h"

namespace lakegate::sources {

// The sources of the configuration file, and those in the state store. Thread-safe.
class Sources {
 public:
  // `section` holds the [[kafka]] tables, or is null. Checks them without waiting for a broker.
  static Result<std::unique_ptr<Sources>> Open(const Json& section, const Services& services,
                                               access::SecretKey key);
  Sources(const Services& services, access::SecretKey key);
  ~Sources();

  void Start();
  // No rows land once it returns. The other functions still answer.
  void Stop();

  // Each gives the documents of docs/reference/kafka.md and docs/reference/databases.md.
  Result<Json> List();
  Result<Json> Describe(std::string_view name);
  // Outlasts a restart.
  Result<Json> Pause(std::string_view name);
  Result<Json> Resume(std::string_view name);
  // See Source::Act.
  Result<Json> Act(std::string_view name, std::string_view action, const StringMap& parameters);
  Result<Json> Add(Json settings);
  // Replaces the `url` or `tables` of a database source, which goes on from its position.
  Result<Json> Change(std::string_view name, const Json& changes);

  // No batch of it begins to land afterwards, on any node. A Kafka source's offsets stay, for a
  // source of the same name. If a database cannot be told, the source is only paused, unless
  // `forces`.
  Status Remove(std::string_view name, bool forces);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lakegate::sources
