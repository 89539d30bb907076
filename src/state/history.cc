#include "state/history.h"

#include "state/rows.h"

#define LG_SELECT_VERSION                                                              \
  "SELECT number, snapshot_id, since_ms, until_ms, is_jump, is_removal, is_landmark, " \
  "removed_bytes, last_column_id, manifest_list, snapshot FROM past_versions WHERE table_id = $1 "

namespace lakegate::state {
namespace {

PastVersion VersionFromRow(const Row& row) {
  return {row.Integer(0),      row.Integer(1),      row.Integer(2),      row.Integer(3),
          row.Integer(4) != 0, row.Integer(5) != 0, row.Integer(6) != 0, row.Integer(7),
          row.Integer(8),      row.Text(9),         row.Text(10)};
}

}  // namespace

Status AppendVersions(Sql& sql, int64_t table_id, std::span<const PastVersion> versions,
                      int64_t review_ms) {
  const auto counted = LG_TRY(
      sql.Query("INSERT INTO histories VALUES ($1, $2, 0, $3) ON CONFLICT (table_id) DO UPDATE SET "
                "due_ms = CASE WHEN histories.due_ms < $2 THEN histories.due_ms ELSE $2 END, "
                "last_number = histories.last_number + $3 RETURNING last_number",
                {table_id, review_ms, std::ssize(versions)}));
  int64_t number = counted.at(0).Integer(0) - std::ssize(versions);
  for (const PastVersion& version : versions) {
    if (version.is_jump || version.is_removal) {
      LG_TRY(
          sql.Defer("UPDATE past_versions SET is_landmark = 1 WHERE table_id = $1 AND number = $2",
                    {table_id, number}));
    }
    LG_TRY(sql.Defer(
        "INSERT INTO past_versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        {table_id, ++number, version.snapshot_id, version.since_ms, version.until_ms,
         int64_t{version.is_jump}, int64_t{version.is_removal}, int64_t{version.is_landmark},
         version.removed_bytes, version.last_column_id, version.manifest_list,
         version.snapshot_json}));
  }
  return {};
}

Status UpdateVersion(Sql& sql, int64_t table_id, const PastVersion& version) {
  return sql.Defer(
      "UPDATE past_versions SET manifest_list = $3, snapshot = $4 "
      "WHERE table_id = $1 AND number = $2",
      {table_id, version.number, version.manifest_list, version.snapshot_json});
}

Status SetRemovedBytes(Sql& sql, int64_t table_id, int64_t number, int64_t bytes) {
  return sql.Defer(
      "UPDATE past_versions SET removed_bytes = $3 WHERE table_id = $1 AND number = $2",
      {table_id, number, bytes});
}

Result<std::optional<PastVersion>> FindVersion(Sql& sql, int64_t table_id, int64_t snapshot_id) {
  return First(sql.Query(LG_SELECT_VERSION "AND snapshot_id = $2 ORDER BY number DESC LIMIT 1",
                         {table_id, snapshot_id}),
               VersionFromRow);
}

Result<std::optional<PastVersion>> LastVersionBy(Sql& sql, int64_t table_id, int64_t time_ms) {
  return First(
      sql.Query(LG_SELECT_VERSION "AND since_ms <= $2 ORDER BY since_ms DESC, number DESC LIMIT 1",
                {table_id, time_ms}),
      VersionFromRow);
}

Result<std::optional<PastVersion>> FirstVersionAfter(Sql& sql, int64_t table_id, int64_t time_ms) {
  return First(
      sql.Query(LG_SELECT_VERSION
                "AND since_ms > $2 AND until_ms > since_ms ORDER BY since_ms, number LIMIT 1",
                {table_id, time_ms}),
      VersionFromRow);
}

Result<std::vector<PastVersion>> VersionsAfter(Sql& sql, int64_t table_id, int64_t number,
                                               int64_t limit) {
  return All(sql.Query(LG_SELECT_VERSION "AND number > $2 ORDER BY number LIMIT $3",
                       {table_id, number, limit}),
             VersionFromRow);
}

Result<std::vector<PastVersion>> VersionsBefore(Sql& sql, int64_t table_id, int64_t number,
                                                int64_t limit) {
  return All(sql.Query(LG_SELECT_VERSION "AND number < $2 ORDER BY number DESC LIMIT $3",
                       {table_id, number, limit}),
             VersionFromRow);
}

Result<std::vector<PastVersion>> RemovalsBefore(Sql& sql, int64_t table_id, int64_t number,
                                                int64_t limit) {
  return All(sql.Query(LG_SELECT_VERSION "AND is_landmark = 1 AND is_removal = 1 AND number < $2 "
                                         "ORDER BY number DESC LIMIT $3",
                       {table_id, number, limit}),
             VersionFromRow);
}

Result<std::optional<PastVersion>> LandmarkAfter(Sql& sql, int64_t table_id, int64_t number) {
  return First(
      sql.Query(LG_SELECT_VERSION "AND is_landmark = 1 AND number > $2 ORDER BY number LIMIT 1",
                {table_id, number}),
      VersionFromRow);
}

Result<std::vector<std::string>> ListJumps(Sql& sql, int64_t table_id) {
  return All(sql.Query("SELECT manifest_list FROM past_versions "
                       "WHERE table_id = $1 AND is_landmark = 1 AND is_jump = 1",
                       {table_id}),
             AsText);
}

Result<int64_t> CountVersionsUpTo(Sql& sql, int64_t table_id, int64_t number) {
  return IntegerOrZero(
      sql.Query("SELECT COUNT(*) FROM past_versions WHERE table_id = $1 AND number <= $2",
                {table_id, number}));
}

Result<int64_t> SumRemovedBytes(Sql& sql, int64_t table_id) {
  return IntegerOrZero(
      sql.Query("SELECT CAST(SUM(removed_bytes) AS BIGINT) FROM past_versions "
                "WHERE table_id = $1 AND removed_bytes > 0 AND number > "
                "(SELECT MIN(number) FROM past_versions WHERE table_id = $1)",
                {table_id}));
}

Result<int64_t> FirstVersionOfConsumers(Sql& sql, int64_t table_id, int64_t now_ms) {
  const auto rows = LG_TRY(
      sql.Query("SELECT MIN((SELECT MAX(v.number) FROM past_versions v WHERE v.table_id = $1 AND "
                "v.snapshot_id = c.snapshot_id)) FROM consumers c WHERE c.table_id = $1 AND "
                "c.expires_ms > $2",
                {table_id, now_ms}));
  return rows.at(0).IsNull(0) ? INT64_MAX : rows[0].Integer(0);
}

Status RetireVersions(Sql& sql, int64_t table_id, int64_t first, int64_t last, int64_t now_ms,
                      bool asked) {
  LG_TRY(sql.Defer(
      "INSERT INTO retired_snapshots SELECT table_id, $4, manifest_list, $5, number "
      "FROM past_versions WHERE table_id = $1 AND number BETWEEN $2 AND $3 ON CONFLICT DO NOTHING",
      {table_id, first, last, now_ms, int64_t{asked}}));
  return sql.Defer("DELETE FROM past_versions WHERE table_id = $1 AND number BETWEEN $2 AND $3",
                   {table_id, first, last});
}

Result<std::optional<Review>> FindReview(Sql& sql, int64_t table_id) {
  return First(
      sql.Query("SELECT due_ms, thinned_number, last_number FROM histories WHERE table_id = $1",
                {table_id}),
      +[](const Row& row) { return Review{row.Integer(0), row.Integer(1), row.Integer(2)}; });
}

Status UpdateReview(Sql& sql, int64_t table_id, const Review& review) {
  return sql.Defer("UPDATE histories SET due_ms = $2, thinned_number = $3 WHERE table_id = $1",
                   {table_id, review.due_ms, review.thinned_number});
}

Status ReviewAtOnce(Sql& sql, int64_t table_id) {
  return sql.Defer("UPDATE histories SET due_ms = 0 WHERE table_id = $1", {table_id});
}

Result<std::vector<int64_t>> TablesToReview(Sql& sql, int64_t now_ms, int64_t limit) {
  return All(sql.Query("SELECT table_id FROM histories JOIN entries ON id = table_id "
                       "WHERE due_ms <= $1 ORDER BY due_ms LIMIT $2",
                       {now_ms, limit}),
             AsInteger);
}

Result<StoredPositions> FindPositions(Sql& sql, int64_t table_id) {
  const auto rows = LG_TRY(
      sql.Query("SELECT positions, known_since_ms FROM readers WHERE table_id = $1", {table_id}));
  return rows.empty() ? StoredPositions() : StoredPositions{rows[0].Text(0), rows[0].Integer(1)};
}

Status PutPositions(Sql& sql, int64_t table_id, std::string_view json) {
  return sql.Defer(
      "INSERT INTO readers SELECT id, $2, 0 FROM entries WHERE id = $1 "
      "ON CONFLICT (table_id) DO UPDATE SET positions = $2",
      {table_id, json});
}

}  // namespace lakegate::state
