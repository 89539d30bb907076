#include "state/deleted_keys.h"

#include "base/text.h"

namespace lakegate::state {
namespace {

constexpr size_t kHashesPerQuery = 32;

// Fewer hashes are filled up with the last.
template <size_t... I>
Result<std::vector<Row>> Select(Sql& sql, int64_t table_id, std::span<const int64_t> hashes,
                                std::index_sequence<I...>) {
  return sql.Query(
      "SELECT key_hash, key_hex, sequence_hex, deleted_ms FROM deleted_keys WHERE table_id = $1 "
      "AND key_hash IN ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, "
      "$18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32, $33)",
      {table_id, hashes[std::min(I, hashes.size() - 1)]...});
}

}  // namespace

Status InsertDeletedKey(Sql& sql, int64_t table_id, const DeletedKey& key, int64_t sequence_number,
                        int64_t now_ms) {
  LG_TRY(sql.Execute(
      "INSERT INTO deleted_keys VALUES ($1, $2, $3, $4, $5, $6)",
      {table_id, key.hash, ToHex(key.key), ToHex(key.sequence), sequence_number, now_ms}));
  return {};
}

Result<std::vector<DeletedKey>> FindDeletedKeys(Sql& sql, int64_t table_id,
                                                std::span<const int64_t> hashes, int64_t since_ms) {
  std::vector<DeletedKey> keys;
  if (LG_TRY(sql.Query("SELECT 1 FROM deleted_keys WHERE table_id = $1 LIMIT 1", {table_id}))
          .empty()) {
    return keys;
  }
  for (const auto some : hashes | std::views::chunk(kHashesPerQuery)) {
    for (const Row& row :
         LG_TRY(Select(sql, table_id, some, std::make_index_sequence<kHashesPerQuery>()))) {
      if (row.Integer(3) <= since_ms) continue;
      keys.push_back(
          {row.Integer(0), FromHex(row.Text(1)).value_or(""), FromHex(row.Text(2)).value_or("")});
    }
  }
  return keys;
}

Status ForgetKeysDeletedUntil(Sql& sql, int64_t table_id, int64_t time_ms) {
  LG_TRY(sql.Execute("DELETE FROM deleted_keys WHERE table_id = $1 AND deleted_ms <= $2",
                     {table_id, time_ms}));
  return {};
}

Status ForgetKeysDeletedAfterSnapshot(Sql& sql, int64_t table_id, int64_t sequence_number) {
  LG_TRY(sql.Execute("DELETE FROM deleted_keys WHERE table_id = $1 AND sequence_number > $2",
                     {table_id, sequence_number}));
  return {};
}

}  // namespace lakegate::state
