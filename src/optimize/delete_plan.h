#pragma once

#include <cstdint>

#include "optimize/task.h"
#include "scan/planner.h"
#include "table/difference.h"

namespace lakegate::optimize {

// A position delete file is not made larger, unless it names one data file. A scan of a data file
// reads all of each delete file that names it.
inline constexpr int64_t kTargetDeletesPerFile = 1 << 20;

// The delete files that one commit replaces.
struct DeletePlan {
  scan::Deletes equality;
  scan::Deletes positions;
  bool is_partial = false;
  // Whether some equality deletes must stay, since they or their data files cannot be read, or
  // such a file is listed twice.
  bool has_stuck = false;
};

Result<bool> HasDeleteFiles(const Context& context, const iceberg::Snapshot& snapshot);

// Takes no file that was added after `last_sequence_number`.
Result<DeletePlan> PlanDeletes(const Context& context, const table::TableVersion& table,
                               const scan::Planner& planner, const state::Job& job,
                               int64_t last_sequence_number);

// What has changed from the planned snapshot, whose manifests are `list`, to the draft's head.
// Fails with kConflict if files have come in that the snapshot's deletes could apply to, as they do
// with a rollback or a compaction.
Result<table::Difference> ChangesSince(table::Draft& draft, const iceberg::Snapshot& planned,
                                       const iceberg::ManifestList& list);

}  // namespace lakegate::optimize
