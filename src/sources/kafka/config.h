#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "catalog/names.h"

namespace lakegate::sources::kafka {

enum class Format { kJson, kAvro, kDebezium, kProtobuf };

// A place in every partition.
struct Start {
  enum class Kind { kEarliest, kLatest, kGroup, kTime };

  // "earliest", "latest", "group" or an ISO time.
  static Result<Start> Parse(std::string_view text);

  Kind kind = Kind::kEarliest;
  int64_t time_ms = 0;
};

struct RegistryConfig {
  std::string url;  // Without a slash at its end.
  std::string user;
  std::string password;
  std::string token;
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  std::string key_password;
};

// One [[kafka]] table of the configuration file. docs/reference/kafka.md explains each setting.
struct SourceConfig {
  std::string name;
  std::string brokers;
  std::string group;
  // Names, and patterns that begin with ^.
  std::vector<std::string> topics;
  Format format = Format::kJson;
  // If events are routed to tables of its namespace, it only names the table of dead letters.
  catalog::TableName table;
  bool routed = false;
  Start start;
  bool keeps_dead_letters = true;
  int consumers = 1;
  int64_t linger_ms = 0;
  std::set<std::string, std::less<>> metadata;
  StringMap options;
  // For librdkafka. These and the registry's settings hold secrets, so no message quotes them.
  StringMap properties;
  std::optional<RegistryConfig> registry;
};

// `section` is an array of tables, or null.
Result<std::vector<SourceConfig>> ParseSources(const Json& section);

std::string_view ToString(Format format);

}  // namespace lakegate::sources::kafka
