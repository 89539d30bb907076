#include "state/transactions.h"

#include "base/text.h"
#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_TRANSACTION                                                               \
  "SELECT id, status, opened_ms, updated_ms, timeout_ms, prepared_timeout_ms, last_write, " \
  "reason FROM transactions "

Transaction TransactionFromRow(const Row& row) {
  return {row.Text(0),    static_cast<TransactionStatus>(row.Integer(1)),
          row.Integer(2), row.Integer(3),
          row.Integer(4), row.Integer(5),
          row.Integer(6), row.Text(7)};
}

TransactionTable TableFromRow(const Row& row) {
  return {row.Integer(0), row.Text(1),    static_cast<int>(row.Integer(2)),
          row.Text(3),    row.Integer(4), row.Integer(5)};
}

TransactionWrite WriteFromRow(const Row& row) {
  const Ticket ticket{.number = row.Integer(1),
                      .uri = row.Text(2),
                      .slices = row.Text(3),
                      .instant_ms = row.Integer(4),
                      .rows = row.Integer(5),
                      .size_bytes = row.Integer(6)};
  return {row.Integer(0), ticket};
}

int64_t Stored(TransactionStatus status) { return std::to_underlying(status); }

}  // namespace

Result<std::optional<Transaction>> FindTransaction(Sql& sql, std::string_view id) {
  return First(sql.Query(LG_SELECT_TRANSACTION "WHERE id = $1", {id}), TransactionFromRow);
}

Status SaveTransaction(Sql& sql, const Transaction& transaction) {
  return sql.Defer(
      "INSERT INTO transactions VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) "
      "DO UPDATE SET status = $2, updated_ms = $4, last_write = $7, reason = $8",
      {transaction.id, Stored(transaction.status), transaction.opened_ms, transaction.updated_ms,
       transaction.timeout_ms, transaction.prepared_timeout_ms, transaction.last_write,
       transaction.reason});
}

Result<std::vector<Transaction>> ListTransactions(Sql& sql, TransactionStatus first,
                                                  TransactionStatus last, std::string_view prefix,
                                                  std::string_view after, int64_t limit) {
  return All(sql.Query(LG_SELECT_TRANSACTION
                       "WHERE status >= $1 AND status <= $2 AND substr(id, 1, length($3)) = $3 "
                       "AND id > $4 ORDER BY id LIMIT $5",
                       {Stored(first), Stored(last), prefix, after, limit}),
             TransactionFromRow);
}

Result<int64_t> CountUnfinishedTransactions(Sql& sql) {
  return IntegerOrZero(sql.Query("SELECT COUNT(*) FROM transactions WHERE status < 2"));
}

Result<std::vector<Transaction>> ListOverdueTransactions(Sql& sql, int64_t now_ms, int64_t limit) {
  return All(sql.Query(LG_SELECT_TRANSACTION
                       "WHERE (status = 0 AND $1 - updated_ms >= timeout_ms) OR (status = 1 AND "
                       "prepared_timeout_ms > 0 AND $1 - updated_ms >= prepared_timeout_ms) "
                       "LIMIT $2",
                       {now_ms, limit}),
             TransactionFromRow);
}

Status ForgetTransactions(Sql& sql, int64_t cutoff_ms, int64_t limit) {
  return sql.Defer(
      "DELETE FROM transactions WHERE id IN (SELECT id FROM transactions t "
      "WHERE status IN (2, 3) AND updated_ms < $1 "
      "AND NOT EXISTS (SELECT 1 FROM transaction_writes WHERE transaction_id = t.id) LIMIT $2)",
      {cutoff_ms, limit});
}

Result<std::vector<TransactionTable>> ListTransactionTables(Sql& sql, std::string_view id) {
  return All(sql.Query("SELECT table_id, name, spec_id, replaces, row_count, "
                       "snapshot_id FROM transaction_tables WHERE transaction_id = $1 "
                       "ORDER BY table_id",
                       {id}),
             TableFromRow);
}

Status AddTransactionTable(Sql& sql, std::string_view id, const TransactionTable& table) {
  return sql.Defer(
      "INSERT INTO transaction_tables VALUES ($1, $2, $3, $4, $5, $6, 0) "
      "ON CONFLICT (transaction_id, table_id) DO UPDATE SET "
      "row_count = transaction_tables.row_count + $6",
      {id, table.table_id, table.name, int64_t{table.spec_id}, table.replaces, table.rows});
}

Status SetTransactionSnapshot(Sql& sql, std::string_view id, int64_t table_id,
                              int64_t snapshot_id) {
  return sql.Defer(
      "UPDATE transaction_tables SET snapshot_id = $3 WHERE transaction_id = $1 AND table_id = $2",
      {id, table_id, snapshot_id});
}

Status NoteCommittedInTable(Sql& sql, std::string_view id, int64_t table_id, int64_t snapshot_id,
                            int64_t committed_ms) {
  const std::optional<Transaction> found = LG_TRY(FindTransaction(sql, id));
  if (!found || found->status == TransactionStatus::kCommitted || found->opened_ms > committed_ms)
    return {};
  LG_TRY(sql.Defer("DELETE FROM transaction_writes WHERE transaction_id = $1 AND table_id = $2",
                   {id, table_id}));
  return sql.Defer(
      "UPDATE transaction_tables SET replaces = '', snapshot_id = $3 "
      "WHERE transaction_id = $1 AND table_id = $2",
      {id, table_id, snapshot_id});
}

Status InsertWrite(Sql& sql, std::string_view id, const TransactionWrite& write) {
  const Ticket& ticket = write.ticket;
  return sql.Defer("INSERT INTO transaction_writes VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
                   {id, ticket.number, write.table_id, ticket.uri, ticket.slices, ticket.instant_ms,
                    ticket.rows, ticket.size_bytes});
}

Result<std::vector<TransactionWrite>> ListWrites(Sql& sql, std::string_view id, int64_t limit) {
  return All(sql.Query("SELECT table_id, number, uri, slices, instant_ms, row_count, size_bytes "
                       "FROM transaction_writes WHERE transaction_id = $1 ORDER BY number LIMIT $2",
                       {id, limit}),
             WriteFromRow);
}

Status DeleteWrites(Sql& sql, std::string_view id, int64_t through_number) {
  return sql.Defer("DELETE FROM transaction_writes WHERE transaction_id = $1 AND number <= $2",
                   {id, through_number});
}

Result<std::vector<std::string>> ListAbortedWithWrites(Sql& sql, int64_t limit) {
  return All(sql.Query("SELECT id FROM transactions t WHERE status = 3 AND EXISTS "
                       "(SELECT 1 FROM transaction_writes WHERE transaction_id = t.id) "
                       "LIMIT $1",
                       {limit}),
             AsText);
}

Result<std::optional<std::string>> FindTransactionOn(Sql& sql, int64_t table_id,
                                                     TransactionStatus status) {
  return First(sql.Query("SELECT id FROM transactions t WHERE status = $2 AND EXISTS (SELECT 1 "
                         "FROM transaction_tables WHERE transaction_id = t.id AND table_id = $1) "
                         "ORDER BY id LIMIT 1",
                         {table_id, Stored(status)}),
               AsText);
}

Status CheckNonePrepared(Sql& sql, int64_t table_id, std::string_view change) {
  const auto id = LG_TRY(FindTransactionOn(sql, table_id, TransactionStatus::kPrepared));
  if (!id) return {};
  return Fail(ErrorKind::kConflict,
              "the prepared transaction '{}' could not commit if {}; first commit or abort it with "
              "`lakegate transactions`",
              *id, change);
}

Status EvictTransactions(Sql& sql, int64_t table_id, std::string_view change) {
  LG_TRY(CheckNonePrepared(sql, table_id, change));
  return sql.Defer(
      "UPDATE transactions SET status = 3, reason = $2 WHERE status = 0 AND EXISTS (SELECT 1 FROM "
      "transaction_tables WHERE transaction_id = transactions.id AND table_id = $1)",
      {table_id, Printable(change)});
}

}  // namespace lakegate::state
