#include "state/garbage.h"

#include "state/rows.h"

namespace lakegate::state {

Result<std::vector<int64_t>> TablesWithGarbage(Sql& sql) {
  return All(sql.Query("SELECT DISTINCT table_id FROM retired_snapshots UNION SELECT DISTINCT "
                       "table_id FROM dead_files"),
             AsInteger);
}

Result<Garbage> GarbageOf(Sql& sql, int64_t table_id) {
  const auto rows = LG_TRY(
      sql.Query("SELECT (SELECT COUNT(*) FROM retired_snapshots WHERE table_id = $1), COUNT(*), "
                "MIN(due_ms), COUNT(CASE WHEN asked = 1 THEN 1 END), "
                "MIN(CASE WHEN asked = 1 THEN due_ms END), "
                "(SELECT MIN(retired_ms) FROM retired_snapshots WHERE table_id = $1) FROM "
                "dead_files WHERE table_id = $1",
                {table_id}));
  return Garbage{rows.at(0).Integer(0), rows[0].Integer(1), rows[0].Integer(2),
                 rows[0].Integer(3),    rows[0].Integer(4), rows[0].Integer(5)};
}

Result<std::vector<RetiredSnapshot>> ListRetiredSnapshots(Sql& sql, int64_t table_id,
                                                          int64_t until_ms, int64_t limit) {
  std::vector<RetiredSnapshot> snapshots;
  for (const Row& row : LG_TRY(sql.Query(
           "SELECT manifest_list, retired_ms, asked, version_number FROM retired_snapshots "
           "WHERE table_id = $1 AND (retired_ms <= $2 OR version_number > 0) ORDER BY retired_ms, "
           "version_number LIMIT $3",
           {table_id, until_ms, limit}))) {
    snapshots.push_back({row.Text(0), row.Integer(1), row.Integer(2) != 0, row.Integer(3)});
  }
  return snapshots;
}

Status ForgetRetiredSnapshot(Sql& sql, int64_t table_id, const RetiredSnapshot& snapshot) {
  return sql.Defer(
      "DELETE FROM retired_snapshots "
      "WHERE table_id = $1 AND retired_ms = $2 AND manifest_list = $3",
      {table_id, snapshot.retired_ms, snapshot.manifest_list});
}

Result<std::vector<std::string>> ClaimDeadFiles(Sql& sql, int64_t table_id, int64_t now_ms,
                                                int64_t limit, bool only_asked) {
  return All(sql.Query("UPDATE dead_files SET claimed = claimed + 1 WHERE uri IN "
                       "(SELECT uri FROM dead_files "
                       "WHERE table_id = $1 AND due_ms <= $2 AND asked >= $3 "
                       "ORDER BY due_ms LIMIT $4) RETURNING uri",
                       {table_id, now_ms, int64_t{only_asked}, limit}),
             AsText);
}

Result<std::vector<std::string>> ClaimDeadMetadata(Sql& sql, int64_t table_id, int64_t now_ms,
                                                   int64_t limit) {
  return All(sql.Query("UPDATE dead_files SET claimed = claimed + 1 WHERE uri IN "
                       "(SELECT uri FROM dead_files WHERE table_id = $1 AND due_ms <= $2 "
                       "AND uri LIKE '%.metadata.json' ORDER BY due_ms LIMIT $3) RETURNING uri",
                       {table_id, now_ms, limit}),
             AsText);
}

Status ReleaseDeadFile(Sql& sql, std::string_view uri, int64_t due_ms) {
  // Claims are counted, since a paused node may still act on the claim that it made.
  return sql.Defer(
      "UPDATE dead_files SET claimed = CASE WHEN claimed > 0 THEN claimed - 1 ELSE 0 END, "
      "due_ms = $2 WHERE uri = $1",
      {uri, due_ms});
}

Status HastenDeadFiles(Sql& sql, int64_t table_id) {
  return sql.Defer(
      "UPDATE dead_files SET due_ms = 0, asked = 1 WHERE table_id = $1 AND claimed = 0",
      {table_id});
}

Status BarFile(Sql& sql, int64_t table_id, std::string_view uri, int64_t until_ms) {
  return sql.Defer(
      "INSERT INTO dead_files (uri, table_id, due_ms, claimed, asked) VALUES ($1, $2, $3, 1, 1) "
      "ON CONFLICT (uri) DO UPDATE SET due_ms = $3, claimed = dead_files.claimed + 1",
      {uri, table_id, until_ms});
}

Status ForgetDeadFile(Sql& sql, std::string_view uri) {
  return sql.Defer("DELETE FROM dead_files WHERE uri = $1", {uri});
}

Result<bool> IsDeadFile(Sql& sql, std::string_view uri, int64_t due_after_ms) {
  return HasAny(
      sql.Query("SELECT 1 FROM dead_files WHERE uri = $1 AND due_ms > $2", {uri, due_after_ms}));
}

Result<bool> IsBorrowedByAnother(Sql& sql, int64_t table_id, std::string_view uri) {
  return HasAny(sql.Query("SELECT 1 FROM borrowed_files WHERE uri = $1 AND table_id <> $2 LIMIT 1",
                          {uri, table_id}));
}

Result<std::vector<std::string>> ListBorrowedFiles(Sql& sql, int64_t table_id) {
  return All(sql.Query("SELECT uri FROM borrowed_files WHERE table_id = $1", {table_id}), AsText);
}

Status ReturnBorrowedFile(Sql& sql, int64_t table_id, std::string_view uri) {
  return sql.Defer("DELETE FROM borrowed_files WHERE uri = $1 AND table_id = $2", {uri, table_id});
}

Result<std::vector<std::string>> ListStagedUris(Sql& sql, int64_t table_id) {
  return All(sql.Query("SELECT uri FROM tickets WHERE table_id = $1 UNION ALL "
                       "SELECT uri FROM transaction_writes WHERE table_id = $1",
                       {table_id}),
             AsText);
}

Result<int64_t> CountSetAsideRows(Sql& sql, int64_t table_id) {
  return IntegerOrZero(
      sql.Query("SELECT SUM(row_count) FROM tickets WHERE table_id = $1 AND set_aside IS NOT NULL",
                {table_id}));
}

Result<std::vector<int64_t>> ListPinnedInstants(Sql& sql, int64_t table_id) {
  return All(sql.Query("SELECT instant_ms FROM write_jobs WHERE table_id = $1 UNION "
                       "SELECT instant_ms FROM tickets WHERE table_id = $1 AND instant_ms <> 0",
                       {table_id}),
             AsInteger);
}

Status LapseWriteJobs(Sql& sql, int64_t cutoff_ms) {
  return sql.Defer(
      "DELETE FROM write_jobs WHERE instant_ms < $1 AND NOT EXISTS (SELECT 1 FROM tickets t "
      "WHERE t.table_id = write_jobs.table_id AND t.instant_ms = write_jobs.instant_ms) "
      "AND NOT EXISTS (SELECT 1 FROM transaction_writes w "
      "WHERE w.table_id = write_jobs.table_id AND w.instant_ms = write_jobs.instant_ms)",
      {cutoff_ms});
}

}  // namespace lakegate::state
