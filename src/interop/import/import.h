#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/json.h"
#include "base/result.h"
#include "catalog/tables.h"

namespace lakegate::interop::imports {

struct Request {
  // An absolute path or a URI: a table's folder, or an Iceberg metadata file.
  std::string source;
  // iceberg, delta, hudi, paimon or parquet. Empty to detect it.
  std::string format;
  // Copies even the files that could stay in place.
  bool rewrite = false;
  bool dry_run = false;
  // Keeps the table equal to a Delta, Hudi or Paimon table that others go on writing.
  bool follow = false;
  StringMap properties;
  // For a folder of Parquet files: Iceberg types, by partition column.
  StringMap partition_types;
  // For Delta: the zone of its writers, such as Europe/Berlin. Empty if it is unknown.
  std::string time_zone;
};

struct Resources {
  catalog::Tables& tables;
  table::Environment& env;
  int64_t memory_bytes = 0;
  // Fails once the import should be given up.
  std::function<Status()> check_running;
};

// Creates a table with the source's current rows in one transaction, and gives the report that
// docs/reference/import.md describes. The table gets a new folder, and the server deletes nothing
// outside a table's folder, so the source is only ever read.
Result<Json> Import(const Resources& resources, const catalog::TableName& name,
                    const Request& request);

}  // namespace lakegate::interop::imports
