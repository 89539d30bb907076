#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json.h"
#include "state/database.h"
#include "table/table_version.h"

// How far mirrors have come, from the state database alone.
namespace lakegate::interop {

// By format, for the mirrors that the table asks for. docs/reference/mirrors.md explains the
// members.
Result<Json> DescribeMirrors(state::Database& database, const table::TableVersion& table,
                             int64_t now_ms);

struct MirrorLag {
  int64_t table_id = 0;
  std::string format;
  // Since when the mirror has been unable to go on, and why. 0 and empty while it can.
  int64_t behind_since_ms = 0;
  std::string reason;
  int64_t pinned_bytes = 0;
  // Whether the mirror has yet to deal with the table's current metadata.
  bool has_work = false;
  // Advances whenever the mirror records a step.
  int64_t revision = 0;
};

// Covers every mirror of every table.
Result<std::vector<MirrorLag>> ListMirrorLags(state::Sql& sql);

}  // namespace lakegate::interop
