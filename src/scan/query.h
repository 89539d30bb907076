#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/json.h"
#include "base/result.h"
#include "iceberg/expression.h"
#include "iceberg/table_metadata.h"

namespace lakegate::scan {

// A read as its user puts it.
struct Query {
  std::string columns;  // Empty for all.
  std::string where;
  std::optional<int64_t> limit;

  // At most one of the next three may be set. With none, the query reads the head of main.
  std::optional<int64_t> snapshot_id;
  std::optional<int64_t> as_of_ms;
  std::optional<std::string> ref;

  // Overrides the schema that goes with the snapshot.
  std::optional<int> schema_id;
  // The table's last column id when that schema was chosen. It tells the schema's columns once the
  // schema has retired.
  int last_column_id = INT32_MAX;
};

// A time as the parameter "as-of" gives it.
Result<int64_t> ParseTimeMs(std::string_view text);
// From "columns", "where", "limit", "snapshot", "as-of" and "ref". Refuses any other name.
Result<Query> ParseQuery(const StringMap& parameters);

struct StagedRows;

// A query tied to one version of a table.
struct BoundQuery {
  std::shared_ptr<const iceberg::TableMetadata> table;
  iceberg::SnapshotPtr snapshot;  // Null if the table has none yet.
  iceberg::Schema schema;         // Of the selected columns.
  iceberg::Expression filter;
  std::optional<int64_t> limit;
  std::shared_ptr<const StagedRows> staged;  // Null if the read has none.
};

// The query may have no time: table/history/recall.h finds its snapshot.
// A branch is read with the table's current schema; a tag, snapshot or time with its snapshot's.
Result<BoundQuery> Bind(std::shared_ptr<const iceberg::TableMetadata> table, const Query& query);

// Fails with kNotFound, and says how far back the table goes.
Result<iceberg::SnapshotPtr> RequireSnapshot(const iceberg::TableMetadata& table, int64_t id);

}  // namespace lakegate::scan
