#pragma once

#include <cstdint>

#include "maintain/context.h"
#include "maintain/rewrite.h"

// The commits of a compaction.
namespace lakegate::maintain {

struct Landed {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t new_files = 0;
  int64_t new_bytes = 0;
  int64_t delete_files = 0;
  // Groups whose files were changed meanwhile in a way that has to be read again.
  int64_t lost_groups = 0;
};

// Replaces the inputs of every group that still fits the head, and ends the write job. Rows that
// were deleted by position meanwhile are deleted from the outputs in the same commit.
Result<Landed> Land(const Context& context, int64_t table_id, const Rewrite& rewrite);

// Ends a write job that has not landed, which it then never can, and hands its files to the
// Collector. Does nothing to one that has landed.
Status AbandonWriteJob(const Context& context, int64_t table_id, int64_t instant_ms);

// Removes the delete files that apply to no data file, and gives their number. A dry run goes by
// manifests alone, and may find fewer.
Result<int64_t> DropDanglingDeletes(const Context& context, int64_t table_id, bool dry_run);

}  // namespace lakegate::maintain
