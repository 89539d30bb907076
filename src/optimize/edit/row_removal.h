#pragma once

#include <functional>
#include <map>
#include <string>

#include "optimize/context.h"
#include "scan/task_reader.h"
#include "table/snapshot_builder.h"

// What `delete` and `revert` have in common: one commit that takes chosen rows out of a table.
namespace lakegate::optimize {

// Live rows of one data file.
struct ChosenRows {
  scan::FileTask task;
  iceberg::PositionSet positions;
};

// A change of rows that is worked out against the head.
struct RowEdit {
  // Chooses the rows to take out. It runs a few times beside other writers, and last while they
  // wait, so it should remember what it has read.
  std::function<Result<std::vector<ChosenRows>>(const iceberg::TableMetadata&)> choose;
  // If set, writes the files to add, with that instant in their names. It runs once.
  std::function<Result<std::vector<iceberg::DataFile>>(int64_t instant_ms)> write;
  StringMap summary;
  bool dry_run = false;
};

struct Edited {
  int64_t deleted_rows = 0;
  iceberg::SnapshotPtr snapshot;  // Null if nothing changed, and in a dry run.
};

// The rows are those of the head on which the commit lands, so no writer can get in between.
Result<Edited> EditRows(const Context& context, int64_t table_id, const RowEdit& edit);

// Equal for two tasks exactly if they have the same live rows.
std::string LiveRowsKey(const scan::FileTask& task);

// Deletes the rows of main that match, in a commit that `revert` can take back.
Result<Edited> DeleteWhere(const Context& context, int64_t table_id, std::string_view where,
                           std::string_view author, bool dry_run);

}  // namespace lakegate::optimize
