#pragma once

#include <cstdint>

#include "optimize/context.h"
#include "optimize/rewrite.h"

// The commit of a compaction.
namespace lakegate::optimize {

// The groups for which one commit writes delete files, while the table's writers wait.
inline constexpr size_t kMaxCarryingGroups = 32;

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

}  // namespace lakegate::optimize
