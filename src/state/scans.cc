#include "state/scans.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

constexpr int64_t kMaxScanningClients = 1000;

}  // namespace

Result<std::optional<int64_t>> FindScan(Sql& sql, int64_t table_id, std::string_view client) {
  return First(sql.Query("SELECT reported_ms FROM scans WHERE table_id = $1 AND client = $2",
                         {table_id, client}),
               AsInteger);
}

Status RecordScan(Sql& sql, int64_t table_id, std::string_view client, int64_t now_ms) {
  sql.QueueFor(table_id);
  LG_TRY(
      sql.Defer("INSERT INTO scans SELECT id, $2, $3 FROM entries WHERE id = $1 "
                "ON CONFLICT (table_id, client) DO UPDATE SET reported_ms = $3",
                {table_id, client, now_ms}));
  return sql.Defer(
      "DELETE FROM scans WHERE table_id = $1 AND client <> $2 AND reported_ms <= (SELECT "
      "reported_ms FROM scans WHERE table_id = $1 ORDER BY reported_ms DESC LIMIT 1 OFFSET $3)",
      {table_id, client, kMaxScanningClients});
}

}  // namespace lakegate::state
