#include "state/limits.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_LIMIT                                                                      \
  "SELECT subject, id, namespace, requests_per_second, bytes_per_second, stored_bytes FROM " \
  "limits "

// Pairs each limit on stored bytes with its namespace and those beneath it.
#define LG_WITH_COVERED                                                        \
  "WITH RECURSIVE covered (subject, name) AS ("                                \
  "SELECT subject, namespace FROM limits WHERE stored_bytes IS NOT NULL "      \
  "UNION ALL SELECT subject, namespaces.name FROM covered JOIN namespaces ON " \
  "namespaces.parent = covered.name) "

Limit LimitFromRow(const Row& row) {
  const auto amount = [&](size_t column) {
    return row.IsNull(column) ? std::nullopt : std::optional(row.Integer(column));
  };
  return {row.Text(0), row.Integer(1), row.Text(2), amount(3), amount(4), amount(5)};
}

Parameter AmountOrNull(std::optional<int64_t> amount) {
  return amount ? Parameter(*amount) : Parameter(nullptr);
}

}  // namespace

Result<std::vector<Limit>> ListLimits(Sql& sql) {
  return All(sql.Query(LG_SELECT_LIMIT), LimitFromRow);
}

Result<std::optional<Limit>> FindLimit(Sql& sql, std::string_view subject) {
  return First(sql.Query(LG_SELECT_LIMIT "WHERE subject = $1", {subject}), LimitFromRow);
}

Result<int64_t> CountLimits(Sql& sql) {
  return IntegerOrZero(sql.Query("SELECT COUNT(*) FROM limits"));
}

Result<int64_t> SumLimitIds(Sql& sql) {
  return IntegerOrZero(sql.Query("SELECT SUM(id) FROM limits"));
}

Status SaveLimit(Sql& sql, const Limit& limit) {
  LG_TRY(DeleteLimit(sql, limit.subject));
  LG_TRY(sql.Execute("INSERT INTO limits VALUES ($1, $2, $3, $4, $5, $6)",
                     {limit.subject, limit.id, limit.space, AmountOrNull(limit.requests_per_second),
                      AmountOrNull(limit.bytes_per_second), AmountOrNull(limit.stored_bytes)}));
  return {};
}

Result<bool> DeleteLimit(Sql& sql, std::string_view subject) {
  return LG_TRY(sql.Execute("DELETE FROM limits WHERE subject = $1", {subject})) == 1;
}

Result<std::map<int64_t, std::string>> ListTraffic(Sql& sql) {
  std::map<int64_t, std::string> traffic;
  for (const Row& row : LG_TRY(sql.Query("SELECT reporter_id, counts FROM traffic")))
    traffic[row.Integer(0)] = row.Text(1);
  return traffic;
}

Status SaveTraffic(Sql& sql, int64_t reporter_id, std::string_view counts, int64_t now_ms) {
  LG_TRY(
      sql.Execute("INSERT INTO traffic VALUES ($1, $2, $3) ON CONFLICT (reporter_id) "
                  "DO UPDATE SET counts = $2, reported_ms = $3",
                  {reporter_id, counts, now_ms}));
  return {};
}

Status ForgetTraffic(Sql& sql, int64_t before_ms) {
  LG_TRY(sql.Execute("DELETE FROM traffic WHERE reported_ms < $1", {before_ms}));
  return {};
}

// A snapshot's summary may claim any size, so the high and low halves of the sizes are summed
// separately, which cannot overflow.
Result<std::map<std::string, StoredSum>> SumStoredBytes(Sql& sql) {
  std::map<std::string, StoredSum> sums;
  for (const Row& row : LG_TRY(
           sql.Query(LG_WITH_COVERED
                     "SELECT subject, SUM(stored_bytes >> 32), SUM(stored_bytes & 4294967295), "
                     "SUM(1 - is_measured) FROM covered JOIN entries ON namespace = covered.name "
                     "WHERE is_view = 0 GROUP BY subject"))) {
    constexpr int64_t kMaxHighHalf = int64_t{1} << 30;
    sums[row.Text(0)] = {(std::min(row.Integer(1), kMaxHighHalf) << 32) + row.Integer(2),
                         row.Integer(3)};
  }
  return sums;
}

Result<std::vector<int64_t>> ListUnmeasured(Sql& sql, int64_t after_id, int64_t limit) {
  return All(sql.Query(LG_WITH_COVERED
                       "SELECT DISTINCT id FROM covered JOIN entries ON namespace = covered.name "
                       "WHERE is_view = 0 AND is_measured = 0 AND id > $1 ORDER BY id LIMIT $2",
                       {after_id, limit}),
             AsInteger);
}

Status SaveMeasurement(Sql& sql, int64_t table_id, std::string_view metadata_location,
                       int64_t stored_bytes) {
  sql.QueueFor(table_id);
  LG_TRY(
      sql.Execute("UPDATE entries SET stored_bytes = $3, "
                  "is_measured = CASE WHEN metadata_location = $2 THEN 1 ELSE 0 END "
                  "WHERE id = $1 AND is_measured = 0",
                  {table_id, metadata_location, stored_bytes}));
  return {};
}

}  // namespace lakegate::state
