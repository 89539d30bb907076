#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "server/monitor/publish_intervals.h"
#include "state/trouble.h"

namespace lakegate::server {

struct MirrorState {
  std::string format;
  // For how long it has been unable to follow the table, and why, if it has said. 0 and empty while
  // it can.
  int64_t lag_ms = 0;
  std::string reason;
  int64_t pinned_bytes = 0;
  // Since when this node has seen it at this revision with work to do. 0 if it has none.
  int64_t waiting_since_ms = 0;
  int64_t revision = 0;
};

// What the state database says of a table, and so is the same on every node.
struct TableState {
  int64_t backlog_rows = 0;
  // The age of the oldest row that waits to be published, and how far it is past the interval.
  int64_t freshness_ms = 0;
  int64_t overdue_ms = 0;
  state::SetAside set_aside;
  std::vector<state::FailingTask> failing;
  std::vector<MirrorState> mirrors;
  // Whether it waits to be reconciled with storage.
  bool is_held = false;
};

// Has only the tables of which there is something to say.
struct Survey {
  bool failed = false;
  std::map<int64_t, TableState> tables;
  int64_t backlog_rows = 0;
  int64_t freshness_ms = 0;
};

// Reads only the database, so that it fails or hangs only if that does. A mirror that hangs records
// nothing, and shows by not having moved since the `previous` survey.
Result<Survey> TakeSurvey(state::Database& database, const PublishIntervals& intervals,
                          const Survey& previous, int64_t now_ms);

struct SourceState {
  std::string name;
  std::optional<int64_t> lag;
  // Empty unless it has stopped, is retrying, or has a table that is not equal to its source.
  std::string error;
  // The rest is of a source that replicates a database.
  bool is_database = false;
  std::optional<int64_t> lag_ms;
  std::optional<int64_t> held_log_bytes;
  // The tables that suffer from its trouble. A Kafka source that makes its tables as it goes has
  // their namespace instead.
  std::vector<std::string> tables;
  std::string space;
};

// From the document that lists the sources.
Result<std::vector<SourceState>> ReadSources(const Json& listing);

}  // namespace lakegate::server
