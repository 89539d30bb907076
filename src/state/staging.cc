#include "state/staging.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_BACKLOG                                                                     \
  "SELECT table_id, COUNT(*), SUM(row_count), SUM(size_bytes), MIN(staged_ms), MAX(ticket), " \
  "MAX(instant_ms) FROM tickets WHERE set_aside IS NULL "

#define LG_TAKE_NUMBER "UPDATE entries SET last_ticket = last_ticket + 1 WHERE id = $1 "
#define LG_RETURNING_NUMBER "RETURNING last_ticket, epoch, paused_until_ms - NOW_MS()"

NextTicket NextTicketFromRow(const Row& row) {
  return {row.Integer(0), row.Integer(1), row.Integer(2) > 0};
}

Backlog BacklogFromRow(const Row& row) {
  return {row.Integer(0), row.Integer(1), row.Integer(2),     row.Integer(3),
          row.Integer(4), row.Integer(5), row.Integer(6) != 0};
}

}  // namespace

Later<std::optional<NextTicket>> TryTakeTicketNumber(Sql& sql, int64_t table_id) {
  return [rows = sql.Ask(LG_TAKE_NUMBER "AND TRY_LOCK($1) " LG_RETURNING_NUMBER, {table_id})] {
    return First(rows(), NextTicketFromRow);
  };
}

Result<NextTicket> TakeTicketNumber(Sql& sql, int64_t table_id) {
  sql.QueueFor(table_id);
  if (const auto next = LG_TRY(
          First(sql.Query(LG_TAKE_NUMBER LG_RETURNING_NUMBER, {table_id}), NextTicketFromRow)))
    return *next;
  return Fail(ErrorKind::kNoSuchTable, "Table does not exist: it was just dropped");
}

Status PauseStaging(Sql& sql, int64_t table_id, int64_t duration_ms) {
  sql.QueueFor(table_id);
  return sql.Defer(
      "UPDATE entries SET paused_until_ms = CASE WHEN $2 = 0 THEN 0 ELSE NOW_MS() + $2 END WHERE "
      "id = $1",
      {table_id, duration_ms});
}

Status CheckNoTickets(Sql& sql, int64_t table_id) {
  if (LG_TRY(sql.Query("SELECT 1 FROM tickets WHERE table_id = $1 LIMIT 1", {table_id})).empty())
    return {};
  return Fail(ErrorKind::kOverloaded, "rows keep being staged for the table; send it again");
}

Status NoteMissedTicket(Sql& sql, int64_t table_id, int64_t number) {
  sql.QueueFor(table_id);
  return sql.Defer("UPDATE entries SET missed_ticket = $2 WHERE id = $1 AND missed_ticket < $2",
                   {table_id, number});
}

Result<int64_t> MissedTicket(Sql& sql, int64_t table_id) {
  return IntegerOrZero(sql.Query("SELECT missed_ticket FROM entries WHERE id = $1", {table_id}));
}

Status InsertTicket(Sql& sql, int64_t table_id, const Ticket& ticket) {
  return sql.Defer(
      "INSERT INTO tickets VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULL, $9, $10)",
      {table_id, ticket.number, ticket.uri, ticket.slices, ticket.instant_ms, ticket.rows,
       ticket.size_bytes, ticket.staged_ms, static_cast<int64_t>(ticket.kind), ticket.authors});
}

Result<std::vector<Ticket>> ListTickets(Sql& sql, int64_t table_id, bool set_aside, int64_t limit,
                                        std::optional<Ticket::Kind> kind) {
  std::vector<Ticket> tickets;
  for (const Row& row : LG_TRY(sql.Query(
           "SELECT ticket, uri, slices, instant_ms, row_count, size_bytes, staged_ms, set_aside, "
           "kind, authors FROM tickets WHERE table_id = $1 AND (set_aside IS NULL) = ($2 = 0) "
           "AND (kind = $4 OR $4 < 0) ORDER BY ticket LIMIT $3",
           {table_id, int64_t{set_aside}, limit, kind ? static_cast<int64_t>(*kind) : -1}))) {
    tickets.push_back({row.Integer(0), row.Text(1), row.Text(2), row.Integer(3), row.Integer(4),
                       row.Integer(5), row.Integer(6), row.Text(7),
                       static_cast<Ticket::Kind>(row.Integer(8)), row.Text(9)});
  }
  return tickets;
}

Result<std::pair<int64_t, int64_t>> WaitingRange(Sql& sql, int64_t table_id) {
  const auto rows = LG_TRY(sql.Query(
      "SELECT (SELECT MIN(ticket) FROM tickets WHERE table_id = $1 AND set_aside IS NULL), "
      "(SELECT MAX(ticket) FROM tickets WHERE table_id = $1 AND set_aside IS NULL)",
      {table_id}));
  return std::pair(rows.at(0).Integer(0), rows.at(0).Integer(1));
}

Result<Backlog> BacklogOf(Sql& sql, int64_t table_id) {
  const auto rows =
      LG_TRY(sql.Query(LG_SELECT_BACKLOG "AND table_id = $1 GROUP BY table_id", {table_id}));
  return rows.empty() ? Backlog{table_id} : BacklogFromRow(rows[0]);
}

Result<std::vector<Backlog>> ListBacklogs(Sql& sql) {
  return All(sql.Query(LG_SELECT_BACKLOG "GROUP BY table_id"), BacklogFromRow);
}

Status RetireTickets(Sql& sql, int64_t table_id, std::span<const Ticket> tickets) {
  const auto follows = [](const Ticket& a, const Ticket& b) { return a.number + 1 == b.number; };
  for (const auto run : tickets | std::views::chunk_by(follows)) {
    const int64_t first = run.front().number;
    if (LG_TRY(sql.Execute("DELETE FROM tickets WHERE table_id = $1 AND ticket BETWEEN $2 AND $3",
                           {table_id, first, run.back().number})) != std::ssize(run)) {
      return Fail(ErrorKind::kConflict, "tickets from {} on are published already", first);
    }
  }
  return {};
}

Result<bool> SetTicketAside(Sql& sql, int64_t table_id, int64_t number, std::string_view reason) {
  return LG_TRY(sql.Execute("UPDATE tickets SET set_aside = $3 WHERE table_id = $1 AND ticket = $2",
                            {table_id, number, reason})) == 1;
}

Result<std::optional<std::string>> WhySetAside(Sql& sql, int64_t table_id, int64_t number) {
  const auto rows = LG_TRY(sql.Query(
      "SELECT set_aside FROM tickets WHERE table_id = $1 AND ticket = $2", {table_id, number}));
  if (rows.empty() || rows[0].IsNull(0)) return std::nullopt;
  return rows[0].Text(0);
}

}  // namespace lakegate::state
