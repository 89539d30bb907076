#include "state/producers.h"

namespace lakegate::state {

Result<int64_t> LastSequence(Sql& sql, int64_t table_id, std::string_view producer) {
  const auto rows =
      LG_TRY(sql.Query("SELECT MAX(sequence) FROM receipts WHERE table_id = $1 AND producer = $2",
                       {table_id, producer}));
  return rows.at(0).Integer(0);
}

Result<std::optional<Receipt>> FindReceipt(Sql& sql, int64_t table_id, std::string_view producer,
                                           int64_t sequence) {
  const auto rows =
      LG_TRY(sql.Query("SELECT body_hash, row_count, ticket, dead_letters FROM receipts "
                       "WHERE table_id = $1 AND producer = $2 AND sequence = $3",
                       {table_id, producer, sequence}));
  if (rows.empty()) return std::nullopt;
  return Receipt{sequence, rows[0].Text(0), rows[0].Integer(1), rows[0].Integer(2),
                 rows[0].Integer(3)};
}

Status InsertReceipt(Sql& sql, int64_t table_id, std::string_view producer, const Receipt& receipt,
                     int64_t now_ms) {
  LG_TRY(sql.Execute("INSERT INTO receipts VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
                     {table_id, producer, receipt.sequence, receipt.body_hash, receipt.rows,
                      receipt.ticket, now_ms, receipt.dead_letters}));
  return {};
}

Status TrimReceipts(Sql& sql, int64_t table_id, std::string_view producer, int64_t last_sequence) {
  if (last_sequence <= kReceiptsPerProducer) return {};
  LG_TRY(
      sql.Execute("DELETE FROM receipts WHERE table_id = $1 AND producer = $2 AND sequence <= $3",
                  {table_id, producer, last_sequence - kReceiptsPerProducer}));
  return {};
}

Result<int64_t> ForgetReceipts(Sql& sql, int64_t cutoff_ms, int64_t limit) {
  return sql.Execute(
      "DELETE FROM receipts WHERE (table_id, producer, sequence) IN "
      "(SELECT table_id, producer, sequence FROM receipts WHERE received_ms < $1 LIMIT $2)",
      {cutoff_ms, limit});
}

}  // namespace lakegate::state
