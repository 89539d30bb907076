#include "state/dropped.h"

#include "state/clones.h"
#include "state/rows.h"

#define LG_SELECT_DROPPED                                                                       \
  "SELECT table_id, namespace, name, 0, location, metadata_location, epoch, as_registered, 0, " \
  "dropped_ms, due_ms, purges FROM dropped_tables "

namespace lakegate::state {
namespace {

DroppedTable DroppedFromRow(const Row& row) {
  return {EntryFromRow(row), row.Integer(kEntryColumns), row.Integer(kEntryColumns + 1),
          row.Integer(kEntryColumns + 2) != 0};
}

}  // namespace

Status DropTable(Sql& sql, int64_t table_id, int64_t now_ms, int64_t due_ms, bool purges) {
  LG_TRY(sql.Defer(
      "INSERT INTO dropped_tables SELECT id, namespace, name, location, metadata_location, "
      "as_registered, epoch, last_ticket, last_instant_ms, $2, $3, $4 FROM entries WHERE id = $1",
      {table_id, now_ms, due_ms, int64_t{purges}}));
  return DeleteEntry(sql, table_id);
}

Status UndropTable(Sql& sql, int64_t table_id, std::string_view space, std::string_view name) {
  LG_TRY(sql.Defer(
      "INSERT INTO entries (id, namespace, name, is_view, location, metadata_location, "
      "as_registered, epoch, last_ticket, last_instant_ms, changed_ms) "
      "SELECT table_id, $2, $3, 0, location, metadata_location, as_registered, epoch, last_ticket, "
      "last_instant_ms, NOW_MS() FROM dropped_tables WHERE table_id = $1",
      {table_id, space, name}));
  return sql.Defer("DELETE FROM dropped_tables WHERE table_id = $1", {table_id});
}

Result<std::optional<DroppedTable>> FindDropped(Sql& sql, int64_t table_id) {
  return First(sql.Query(LG_SELECT_DROPPED "WHERE table_id = $1", {table_id}), DroppedFromRow);
}

Result<std::vector<DroppedTable>> ListDropped(Sql& sql, std::string_view space,
                                              std::string_view name) {
  return All(
      sql.Query(LG_SELECT_DROPPED "WHERE namespace = $1 AND name = $2 ORDER BY dropped_ms DESC",
                {space, name}),
      DroppedFromRow);
}

Result<std::vector<DroppedTable>> ListRecoverable(Sql& sql, int64_t now_ms, int64_t limit) {
  return All(sql.Query(LG_SELECT_DROPPED "WHERE due_ms > $1 ORDER BY dropped_ms DESC LIMIT $2",
                       {now_ms, limit}),
             DroppedFromRow);
}

Status PurgeAtOnce(Sql& sql, int64_t table_id) {
  return sql.Defer("UPDATE dropped_tables SET due_ms = 0, purges = 1 WHERE table_id = $1",
                   {table_id});
}

Status CancelPurgesAt(Sql& sql, std::string_view location) {
  return sql.Defer("UPDATE dropped_tables SET purges = 0 WHERE location COLLATE BINARY = $1",
                   {location});
}

Result<std::vector<int64_t>> ListDueDrops(Sql& sql, int64_t now_ms, int64_t limit) {
  return All(
      sql.Query("SELECT table_id FROM dropped_tables WHERE due_ms <= $1 ORDER BY due_ms LIMIT $2",
                {now_ms, limit}),
      AsInteger);
}

Status ForgetDropped(Sql& sql, int64_t table_id) {
  for (const char* statement :
       {"DELETE FROM dropped_tables WHERE table_id = $1",
        "DELETE FROM past_versions WHERE table_id = $1",
        "DELETE FROM histories WHERE table_id = $1", "DELETE FROM holds WHERE table_id = $1",
        "DELETE FROM unerased_files WHERE table_id = $1",
        "DELETE FROM borrowed_files WHERE table_id = $1",
        "DELETE FROM deleted_keys WHERE table_id = $1",
        "DELETE FROM followed_tables WHERE table_id = $1",
        "DELETE FROM followed_files WHERE table_id = $1",
        "DELETE FROM native_commits WHERE table_id = $1",
        "DELETE FROM delta_transactions WHERE table_id = $1",
        "DELETE FROM inferred_columns WHERE table_id = $1"}) {
    LG_TRY(sql.Defer(statement, {table_id}));
  }
  return ForgetClone(sql, table_id);
}

}  // namespace lakegate::state
