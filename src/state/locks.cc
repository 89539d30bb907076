#include "state/locks.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_LOCK                                                                       \
  "SELECT namespace, name, token, holder, idempotency_key, ttl_ms, acquired_ms, expires_ms " \
  "FROM locks WHERE namespace = $1 AND expires_ms > $2 "

Lock LockFromRow(const Row& row) {
  return {row.Text(0), row.Text(1),    row.Integer(2), row.Text(3),
          row.Text(4), row.Integer(5), row.Integer(6), row.Integer(7)};
}

}  // namespace

Result<std::optional<Lock>> FindLock(Sql& sql, std::string_view space, std::string_view name,
                                     int64_t now_ms) {
  return First(sql.Query(LG_SELECT_LOCK "AND name = $3", {space, now_ms, name}), LockFromRow);
}

Result<std::vector<Lock>> ListLocks(Sql& sql, std::string_view space, int64_t now_ms) {
  return All(sql.Query(LG_SELECT_LOCK "ORDER BY name", {space, now_ms}), LockFromRow);
}

Status SaveLock(Sql& sql, const Lock& lock) {
  LG_TRY(DeleteLock(sql, lock));
  return sql.Defer("INSERT INTO locks VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
                   {lock.space, lock.name, lock.token, lock.holder, lock.idempotency_key,
                    lock.ttl_ms, lock.acquired_ms, lock.expires_ms});
}

Status DeleteLock(Sql& sql, const Lock& lock) {
  return sql.Defer("DELETE FROM locks WHERE namespace = $1 AND name = $2", {lock.space, lock.name});
}

Result<int64_t> SweepLocks(Sql& sql, std::string_view space, int64_t now_ms) {
  LG_TRY(sql.Defer("DELETE FROM locks WHERE namespace = $1 AND expires_ms <= $2", {space, now_ms}));
  return IntegerOrZero(sql.Query("SELECT COUNT(*) FROM locks WHERE namespace = $1", {space}));
}

Result<int64_t> NextLockToken(Sql& sql, int64_t now_ms) {
  const auto rows = LG_TRY(sql.Query(
      "INSERT INTO lock_tokens VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET token = CASE WHEN "
      "lock_tokens.token < $1 THEN $1 ELSE lock_tokens.token + 1 END RETURNING token",
      {now_ms}));
  return rows.at(0).Integer(0);
}

}  // namespace lakegate::state
