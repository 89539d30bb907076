#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "base/scheduler.h"
#include "catalog/names.h"
#include "ingest/publish/previews.h"
#include "scan/query.h"
#include "scan/read.h"
#include "scan/table_scan.h"
#include "state/consumers.h"
#include "storage/read_cache.h"
#include "table/table_version.h"

namespace lakegate::server {

class Lake;

// A read that has been planned, and whose rows are yet to be fetched.
struct OpenRead {
  std::unique_ptr<scan::Read> rows;
  std::optional<int64_t> snapshot_id;  // Absent if the table has none.
  int schema_id = 0;
  int last_column_id = 0;
  bool has_staged_rows = false;
  std::optional<scan::PlanCounts> counts;  // Of a scan.

  // The snapshot and the counts.
  Json Report() const;
};

// Where a read of changes starts: after a snapshot, after a consumer's, or else with all rows.
struct ChangesStart {
  std::optional<int64_t> snapshot_id;
  std::optional<std::string> consumer;
};

// Scans, changes and consumers. Reads take no lock on a table, and share a quarter of the memory
// limit. Thread-safe.
class Reads {
 public:
  // `lake` must outlive this, and this every OpenRead. `cache_bytes` bounds the copies of remote
  // files that are kept on the local disk.
  explicit Reads(Lake& lake, int64_t cache_bytes = 0);

  Lake& lake() const { return lake_; }

  // Unless the query names a version, the result has every acknowledged row, staged or not.
  Result<scan::BoundQuery> Bind(const catalog::TableName& name, const scan::Query& query);
  scan::Environment environment();

  // Without a format, chunks hold batches.
  Result<OpenRead> Scan(const catalog::TableName& name, const scan::Query& query,
                        std::optional<scan::RowFormat> format, scan::Share share = {});
  // Ends with the query's snapshot. Moves no consumer.
  Result<OpenRead> Changes(const catalog::TableName& name, const scan::Query& query,
                           const ChangesStart& start, scan::RowFormat format);

  Result<std::vector<state::Consumer>> ListConsumers(const catalog::TableName& name);
  Result<state::Consumer> FindConsumer(const catalog::TableName& name, std::string_view consumer);
  // Creates or moves a consumer, which then holds its snapshot for `lifetime_ms`. It cannot move
  // back to a snapshot that the table added earlier.
  Result<state::Consumer> Acknowledge(const catalog::TableName& name, std::string_view consumer,
                                      int64_t snapshot_id, int64_t lifetime_ms);
  Status DeleteConsumer(const catalog::TableName& name, std::string_view consumer);

  bool HasLapsed(const state::Consumer& consumer) const;

 private:
  // Another node may have erased rows that the cache has.
  Status WatchErasures();
  Result<table::TablePtr> Load(const catalog::TableName& name, const scan::Query& query);

  Lake& lake_;
  storage::ReadCache cache_;
  int64_t erased_ms_ = -1;
  ingest::Previews previews_;
  scan::DeleteLoader deletes_;
  scan::Scheduler scheduler_;
  Chore watching_;
};

}  // namespace lakegate::server
