#include "state/deleted_keys.h"

#include <array>

#include "base/text.h"
#include "state/rows.h"

namespace lakegate::state {
namespace {

constexpr size_t kHashesPerQuery = 32;
constexpr size_t kKeysPerInsert = 64;
constexpr size_t kValuesPerKey = 3;

// If there are fewer hashes than parameters, the last hash is repeated.
template <size_t... I>
Result<std::vector<Row>> Select(Sql& sql, int64_t table_id, std::span<const int64_t> hashes,
                                std::index_sequence<I...>) {
  return sql.Query(
      "SELECT key_hash, key_hex, sequence_hex, deleted_ms FROM deleted_keys WHERE table_id = $1 "
      "AND key_hash IN ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, "
      "$18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32, $33)",
      {table_id, hashes[std::min(I, hashes.size() - 1)]...});
}

// Rows whose key is "-" are padding, which lets the statement have a fixed number of rows.
const char* InsertStatement() {
  static const std::string statement = [] {
    std::vector<std::string> rows;
    for (size_t n = 4; rows.size() < kKeysPerInsert; n += kValuesPerKey)
      rows.push_back(fmt::format("(${}, ${}, ${})", n, n + 1, n + 2));
    return fmt::format(
        "INSERT INTO deleted_keys SELECT $1, column1, column2, column3, $2, $3 "
        "FROM (VALUES {}) AS given WHERE column2 <> '-'",
        Join(rows, ", "));
  }();
  return statement.c_str();
}

template <size_t... I>
Result<int64_t> Insert(Sql& sql, const std::array<Parameter, sizeof...(I)>& values,
                       std::index_sequence<I...>) {
  return sql.Execute(InsertStatement(), {values[I]...});
}

}  // namespace

Status InsertDeletedKeys(Sql& sql, int64_t table_id, std::span<const DeletedKey> keys,
                         int64_t sequence_number, int64_t now_ms) {
  if (keys.empty()) return {};
  constexpr size_t kValues = 3 + kKeysPerInsert * kValuesPerKey;
  std::array<Parameter, kValues> values = {table_id, sequence_number, now_ms};
  std::array<std::pair<std::string, std::string>, kKeysPerInsert> texts;
  for (size_t start = 0; start < keys.size(); start += kKeysPerInsert) {
    for (size_t i = 0; i < kKeysPerInsert; ++i) {
      const DeletedKey* key = start + i < keys.size() ? &keys[start + i] : nullptr;
      texts[i].first = key == nullptr ? "-" : ToHex(key->key);
      texts[i].second = key == nullptr ? "" : ToHex(key->sequence);
      Parameter* row = &values[3 + i * kValuesPerKey];
      row[0] = key == nullptr ? int64_t{0} : key->hash;
      row[1] = std::string_view(texts[i].first);
      row[2] = std::string_view(texts[i].second);
    }
    LG_TRY(Insert(sql, values, std::make_index_sequence<kValues>()));
  }
  return sql.Defer("UPDATE entries SET deletes_revision = deletes_revision + 1 WHERE id = $1",
                   {table_id});
}

Result<int64_t> DeletedKeysRevision(Sql& sql, int64_t table_id) {
  return IntegerOrZero(sql.Query("SELECT deletes_revision FROM entries WHERE id = $1", {table_id}));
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
  return sql.Defer("DELETE FROM deleted_keys WHERE table_id = $1 AND deleted_ms <= $2",
                   {table_id, time_ms});
}

Status ForgetKeysDeletedAfterSnapshot(Sql& sql, int64_t table_id, int64_t sequence_number) {
  return sql.Defer("DELETE FROM deleted_keys WHERE table_id = $1 AND sequence_number > $2",
                   {table_id, sequence_number});
}

}  // namespace lakegate::state
