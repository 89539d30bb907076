#include "state/principals.h"

#include "state/limits.h"
#include "state/rows.h"

namespace lakegate::state {

Status EnsureAccessState(Sql& sql, const AccessState& fresh) {
  return sql.Defer("INSERT INTO access_state VALUES (1, $1, $2, 0, 0) ON CONFLICT DO NOTHING",
                   {fresh.revision, fresh.salt});
}

Result<AccessState> GetAccessState(Sql& sql) {
  const auto rows =
      LG_TRY(sql.Query("SELECT revision, salt, copy_number, uncopied_revision FROM access_state"));
  if (rows.empty())
    return Fail(ErrorKind::kUnavailable, "the state was replaced; restart Lakegate");
  return AccessState{rows[0].Integer(0), rows[0].Text(1), rows[0].Integer(2), rows[0].Integer(3)};
}

Status SetAccessRevision(Sql& sql, int64_t revision) {
  return sql.Defer("UPDATE access_state SET revision = $1", {revision});
}

Status SetCopyNumber(Sql& sql, int64_t number) {
  return sql.Defer("UPDATE access_state SET copy_number = $1", {number});
}

Status NoteUncopied(Sql& sql, int64_t revision) {
  return sql.Defer("UPDATE access_state SET uncopied_revision = $1", {revision});
}

Status NoteCopied(Sql& sql, int64_t revision) {
  return sql.Defer("UPDATE access_state SET uncopied_revision = 0 WHERE uncopied_revision = $1",
                   {revision});
}

Result<std::vector<Principal>> ListPrincipals(Sql& sql) {
  std::vector<Principal> principals;
  for (const Row& row :
       LG_TRY(sql.Query("SELECT name, token_hash, issued_ms FROM principals ORDER BY name"))) {
    principals.push_back({row.Text(0), row.Text(1), row.Integer(2)});
  }
  return principals;
}

Result<int64_t> CountPrincipals(Sql& sql) {
  return IntegerOrZero(sql.Query("SELECT COUNT(*) FROM principals"));
}

Result<bool> HasPrincipal(Sql& sql, std::string_view name) {
  return HasAny(sql.Query("SELECT name FROM principals WHERE name = $1", {name}));
}

Status SavePrincipal(Sql& sql, const Principal& principal) {
  return sql.Defer(
      "INSERT INTO principals VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE "
      "SET token_hash = excluded.token_hash, issued_ms = excluded.issued_ms",
      {principal.name, principal.token_hash, principal.issued_ms});
}

Status DeletePrincipal(Sql& sql, std::string_view name) {
  LG_TRY(DeleteLimit(sql, name));
  LG_TRY(sql.Defer("DELETE FROM principals WHERE name = $1", {name}));
  return sql.Defer("DELETE FROM grants WHERE principal = $1", {name});
}

Result<std::vector<Grant>> ListGrants(Sql& sql) {
  std::vector<Grant> grants;
  for (const Row& row :
       LG_TRY(sql.Query("SELECT principal, scope, level FROM grants ORDER BY principal, scope"))) {
    grants.push_back({row.Text(0), row.Text(1), row.Integer(2)});
  }
  return grants;
}

Result<int64_t> CountGrants(Sql& sql) {
  return IntegerOrZero(sql.Query("SELECT COUNT(*) FROM grants"));
}

Result<int64_t> FindGrantLevel(Sql& sql, std::string_view principal, std::string_view scope) {
  return IntegerOrZero(sql.Query("SELECT level FROM grants WHERE principal = $1 AND scope = $2",
                                 {principal, scope}));
}

Status SaveGrant(Sql& sql, const Grant& grant) {
  return sql.Defer(
      "INSERT INTO grants VALUES ($1, $2, $3) "
      "ON CONFLICT (principal, scope) DO UPDATE SET level = excluded.level",
      {grant.principal, grant.scope, grant.level});
}

Result<bool> DeleteGrant(Sql& sql, std::string_view principal, std::string_view scope) {
  return LG_TRY(sql.Execute("DELETE FROM grants WHERE principal = $1 AND scope = $2",
                            {principal, scope})) > 0;
}

Result<std::optional<std::string>> FindTransactionOwner(Sql& sql, std::string_view id) {
  return First(
      sql.Query("SELECT principal FROM transaction_owners WHERE transaction_id = $1", {id}),
      AsText);
}

Status SetTransactionOwner(Sql& sql, std::string_view id, std::string_view principal) {
  return sql.Defer("INSERT INTO transaction_owners VALUES ($1, $2) ON CONFLICT DO NOTHING",
                   {id, principal});
}

Result<std::optional<std::string>> FindConsumerOwner(Sql& sql, int64_t table_id,
                                                     std::string_view name) {
  return First(sql.Query("SELECT principal FROM consumer_owners WHERE table_id = $1 AND name = $2",
                         {table_id, name}),
               AsText);
}

Status SetConsumerOwner(Sql& sql, int64_t table_id, std::string_view name,
                        std::string_view principal) {
  return sql.Defer("INSERT INTO consumer_owners VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                   {table_id, name, principal});
}

}  // namespace lakegate::state
