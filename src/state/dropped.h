#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/entries.h"

// Tables that have been dropped. Until its record is due, a table keeps its files, history,
// borrowed files, deleted keys and inferred columns, and can be brought back.
namespace lakegate::state {

struct DroppedTable {
  Entry entry;
  int64_t dropped_ms = 0;
  int64_t due_ms = 0;
  // Whether its files are deleted when it is due.
  bool purges = false;
};

// Replaces the table's entry with a record.
Status DropTable(Sql& sql, int64_t table_id, int64_t now_ms, int64_t due_ms, bool purges);
// Gives the table its entry back, under a name that must be free.
Status UndropTable(Sql& sql, int64_t table_id, std::string_view space, std::string_view name);

Result<std::optional<DroppedTable>> FindDropped(Sql& sql, int64_t table_id);
// The tables of that name, the last dropped first.
Result<std::vector<DroppedTable>> ListDropped(Sql& sql, std::string_view space,
                                              std::string_view name);
// The tables that are not due yet, the last dropped first.
Result<std::vector<DroppedTable>> ListRecoverable(Sql& sql, int64_t now_ms, int64_t limit);
// Has the table's files deleted at once. From then on it cannot be brought back.
Status PurgeAtOnce(Sql& sql, int64_t table_id);
// Calls off the purges of a folder that has come into use again.
Status CancelPurgesAt(Sql& sql, std::string_view location);

// The ids of the tables that are due, the earliest first.
Result<std::vector<int64_t>> ListDueDrops(Sql& sql, int64_t now_ms, int64_t limit);
// Forgets all that the state holds about the table.
Status ForgetDropped(Sql& sql, int64_t table_id);

}  // namespace lakegate::state
