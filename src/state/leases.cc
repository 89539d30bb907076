#include "state/leases.h"

#include "state/rows.h"

namespace lakegate::state {

Status InsertNode(Sql& sql, const Node& node, int64_t lease_ms) {
  return sql.Defer(
      "INSERT INTO nodes VALUES ($1, $2, $3, $4, NOW_MS(), NOW_MS() + $5) ON CONFLICT DO NOTHING",
      {node.id, node.process_id, node.url, node.warehouse, lease_ms});
}

Result<bool> RenewNode(Sql& sql, int64_t id, int64_t lease_ms) {
  return LG_TRY(sql.Execute("UPDATE nodes SET expires_ms = NOW_MS() + $2 WHERE id = $1",
                            {id, lease_ms})) == 1;
}

Status RemoveNode(Sql& sql, int64_t id) {
  return sql.Defer("DELETE FROM nodes WHERE id = $1", {id});
}

Result<bool> RemoveNodeIfExpired(Sql& sql, int64_t id) {
  return LG_TRY(sql.Execute("DELETE FROM nodes WHERE id = $1 AND expires_ms < NOW_MS()", {id})) ==
         1;
}

Result<std::vector<Node>> ListNodes(Sql& sql) {
  std::vector<Node> nodes;
  for (const Row& row :
       LG_TRY(sql.Query("SELECT id, process_id, url, warehouse, NOW_MS() - joined_ms, expires_ms - "
                        "NOW_MS() FROM nodes ORDER BY id"))) {
    nodes.push_back(
        {row.Integer(0), row.Integer(1), row.Text(2), row.Text(3), row.Integer(4), row.Integer(5)});
  }
  return nodes;
}

Result<bool> IsNodeProcess(Sql& sql, int64_t process_id) {
  return HasAny(sql.Query("SELECT 1 FROM nodes WHERE process_id = $1", {process_id}));
}

Result<std::optional<Committer>> FindCommitter(Sql& sql, int64_t table_id) {
  const auto rows =
      LG_TRY(sql.Query("SELECT node_id, token FROM committers WHERE table_id = $1", {table_id}));
  if (rows.empty()) return std::nullopt;
  return Committer{rows[0].Integer(0), rows[0].Integer(1)};
}

Result<Committer> SetCommitter(Sql& sql, int64_t table_id, int64_t node_id) {
  const auto rows =
      LG_TRY(sql.Query("INSERT INTO committers VALUES ($1, $2, 1) ON CONFLICT (table_id) DO UPDATE "
                       "SET node_id = $2, token = committers.token + 1 RETURNING token",
                       {table_id, node_id}));
  return Committer{node_id, rows.at(0).Integer(0)};
}

Result<int64_t> CountTablesOf(Sql& sql, int64_t node_id) {
  return IntegerOrZero(sql.Query("SELECT COUNT(*) FROM committers WHERE node_id = $1", {node_id}));
}

}  // namespace lakegate::state
