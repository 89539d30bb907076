#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "catalog/names.h"
#include "server/monitor/alerts.h"
#include "storage/object_store.h"

namespace lakegate::server {

struct NodeReply {
  std::string url;
  // Empty if the node's figures are in the picture.
  std::string error;
};

// All that the monitor knows at one time.
struct Picture {
  int64_t time_ms = 0;
  int64_t started_ms = 0;
  metrics::Totals totals;
  std::vector<metrics::TableCounts> tables;
  std::map<int64_t, double> rows_per_second;
  storage::ObjectStore::Counters storage;
  std::shared_ptr<const Survey> survey;
  std::vector<SourceState> sources;
  std::vector<Alert> alerts;
  // Parallel arrays, as History gives them. Only an overview has them.
  Json history;
  // Only a table's activity has these two. Both have the latest first.
  std::vector<metrics::Writer> writers;
  std::vector<metrics::Conflict> conflicts;
  // Empty unless other nodes were asked for their figures.
  std::vector<NodeReply> nodes;
};

// By id. A table that is not among them is left out of every document.
using TableNames = std::map<int64_t, std::string>;

// The tables that get a label, of which there are at most 200.
std::vector<int64_t> LabelledTables(const Picture& picture);
std::string ToPrometheus(const Picture& picture, const TableNames& names);

// Unless the caller `sees_all`, these documents name no source and no node, and the overview's
// totals cover only the named tables.
Json OverviewOf(const Picture& picture, const TableNames& names, bool sees_all);
Json ActivityOf(const Picture& picture, int64_t table_id, const std::string& name, bool sees_all);
// Has the tables in the order given.
Json ListingOf(const Picture& picture, std::span<const std::pair<int64_t, std::string>> tables,
               bool sees_all);

}  // namespace lakegate::server
