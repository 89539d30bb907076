#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "table/draft.h"

namespace lakegate::table {

struct Retirement {
  std::vector<std::string> refs;
  std::set<int64_t> snapshot_ids;
  // Whether a bound on the list took a snapshot under the minimum age, or a reader's position.
  bool cut_short = false;
};

// The snapshots that the table's tags and branches keep.
std::set<int64_t> HeldByRefs(const iceberg::TableMetadata& table, const Settings& settings,
                             int64_t now_ms);

// The time from which RetireSnapshots may find something with no further commit, or INT64_MAX.
int64_t FirstRetirementMs(const iceberg::TableMetadata& table, const Settings& settings);

// Removes the refs and snapshots that are due, but keeps what readers hold and what the draft has
// added. A streaming writer's marker that would be lost is repeated at the head first. Then it
// retires schemas.
Result<Retirement> RetireSnapshots(Draft& draft, const Settings& settings);

}  // namespace lakegate::table
