#include "state/native_commits.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_NATIVE_COMMIT \
  "SELECT number, commit_key, staged_name, record, expires_ms FROM native_commits "

NativeCommitRow NativeCommitFromRow(const Row& row) {
  return {row.Integer(0), row.Integer(1), row.Text(2), row.Text(3), row.Integer(4)};
}

}  // namespace

Status InsertNativeCommit(Sql& sql, int64_t table_id, std::string_view format,
                          const NativeCommitRow& commit) {
  const int64_t inserted = LG_TRY(sql.Execute(
      R"(INSERT INTO native_commits SELECT $1, $2, $3, $4, $5, $6, $7
         WHERE NOT EXISTS (SELECT 1 FROM native_commits
                           WHERE table_id = $1 AND format = $2 AND number >= $3)
         ON CONFLICT DO NOTHING)",
      {table_id, format, commit.number, commit.key, commit.staged_name, commit.record,
       commit.expires_ms}));
  if (inserted > 0) return {};
  return Fail(ErrorKind::kConflict, "another commit has landed first");
}

Result<std::optional<NativeCommitRow>> FindNativeCommit(Sql& sql, int64_t table_id, int64_t key) {
  return First(
      sql.Query(LG_SELECT_NATIVE_COMMIT "WHERE table_id = $1 AND commit_key = $2", {table_id, key}),
      NativeCommitFromRow);
}

Result<bool> HasStagedCommit(Sql& sql, int64_t table_id, std::string_view staged_name) {
  return HasAny(
      sql.Query("SELECT 1 FROM native_commits WHERE table_id = $1 AND format = 'delta' "
                "AND staged_name = $2",
                {table_id, staged_name}));
}

Result<std::optional<NativeCommitRow>> LastNativeCommit(Sql& sql, int64_t table_id,
                                                        std::string_view format) {
  return First(sql.Query(LG_SELECT_NATIVE_COMMIT
                         "WHERE table_id = $1 AND format = $2 ORDER BY number DESC LIMIT 1",
                         {table_id, format}),
               NativeCommitFromRow);
}

Result<std::vector<NativeCommitRow>> ListNativeCommits(Sql& sql, int64_t table_id,
                                                       std::string_view format, int64_t after,
                                                       int64_t through) {
  return All(
      sql.Query(
          LG_SELECT_NATIVE_COMMIT
          "WHERE table_id = $1 AND format = $2 AND number > $3 AND number <= $4 ORDER BY number",
          {table_id, format, after, through}),
      NativeCommitFromRow);
}

Status SettleNativeCommits(Sql& sql, int64_t table_id, std::string_view format, int64_t after,
                           int64_t through, int64_t now_ms) {
  LG_TRY(
      sql.Defer("UPDATE native_commits SET record = '' WHERE table_id = $1 AND format = $2 AND "
                "number > $3 AND number <= $4",
                {table_id, format, after, through}));
  // The "+ 0" keeps both databases on the index of expiry times.
  return sql.Defer(
      "DELETE FROM native_commits WHERE table_id = $1 AND format = $2 AND number + 0 <= $3 AND "
      "expires_ms <= $4",
      {table_id, format, through, now_ms});
}

Result<DeltaTransactions> GetDeltaTransactions(Sql& sql, int64_t table_id) {
  DeltaTransactions transactions;
  for (const Row& row : LG_TRY(sql.Query(
           "SELECT application, version FROM delta_transactions WHERE table_id = $1", {table_id})))
    transactions.emplace(row.Text(0), row.Integer(1));
  return transactions;
}

Status SetDeltaTransactions(Sql& sql, int64_t table_id, const DeltaTransactions& transactions) {
  for (const auto& [application, version] : transactions) {
    LG_TRY(
        sql.Defer("INSERT INTO delta_transactions VALUES ($1, $2, $3) ON CONFLICT (table_id, "
                  "application) DO UPDATE SET version = $3",
                  {table_id, application, version}));
  }
  return {};
}

}  // namespace lakegate::state
