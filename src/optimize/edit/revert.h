#pragma once

#include <optional>
#include <string>

#include "optimize/edit/row_removal.h"

namespace lakegate::optimize {

struct RevertRequest {
  int64_t snapshot_id = 0;
  std::string author;
  // Whether to leave the rows in the way as they are, and take back the rest.
  bool skips_conflicts = false;
  bool dry_run = false;
  // See CheckHead.
  std::optional<int64_t> if_head;
};

struct Reverted {
  Edited edited;
  int64_t added_rows = 0;
  int64_t skipped_rows = 0;
  // The head in which the rows were found.
  int64_t previous_id = 0;
};

// Fails with kConflict if `if_head` is given and is not the id of main's snapshot, or 0 where there
// is none. An undo that checks this as it commits does exactly what its dry run showed.
Status CheckHead(const iceberg::TableMetadata& table, std::optional<int64_t> if_head);

// Takes back one commit of main and keeps all later ones: it deletes the rows that the commit
// added, and writes again those that it removed. Rows are found by their values, so compaction does
// not matter. Fails with kConflict, naming some rows, if a later commit has changed or deleted a
// row that this one added, or has used a key that this one removed.
Result<Reverted> Revert(const Context& context, int64_t table_id, const RevertRequest& request);

}  // namespace lakegate::optimize
