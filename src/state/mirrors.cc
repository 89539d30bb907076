#include "state/mirrors.h"

#include "base/text.h"
#include "state/entries.h"
#include "state/rows.h"

namespace lakegate::state {
namespace {

std::string HashesText(const std::set<uint64_t>& hashes) {
  std::string text;
  for (const uint64_t hash : hashes) text += std::to_string(static_cast<int64_t>(hash)) + ' ';
  return text;
}

std::set<uint64_t> ParseHashes(std::string_view text) {
  std::set<uint64_t> hashes;
  for (const std::string& word : Split(text, ' ')) {
    if (const auto hash = ParseInteger(word)) hashes.insert(static_cast<uint64_t>(*hash));
  }
  return hashes;
}

Status CheckFound(int64_t rows) {
  if (rows > 0) return {};
  return Fail(ErrorKind::kConflict, "another node has taken over the mirror");
}

MirrorRecord MirrorFromRow(const Row& row) {
  return {row.Integer(0), row.Text(1), row.Integer(2),           row.Text(3),
          row.Text(4),    row.Text(5), ParseHashes(row.Text(6)), row.Text(7)};
}

}  // namespace

Result<std::vector<MirrorRecord>> ListMirrors(Sql& sql, int64_t table_id) {
  return All(sql.Query("SELECT table_id, format, revision, seen_location, shown_list, next_list, "
                       "wanted_files, progress FROM mirrors WHERE table_id = $1 ORDER BY format",
                       {table_id}),
             MirrorFromRow);
}

Result<std::vector<MirrorRecord>> ListAllMirrors(Sql& sql) {
  return All(sql.Query("SELECT table_id, format, revision, seen_location, shown_list, next_list, "
                       "CAST('' AS TEXT), progress FROM mirrors"),
             MirrorFromRow);
}

Result<std::vector<int64_t>> TablesAheadOfMirrors(Sql& sql) {
  return All(sql.Query("SELECT DISTINCT table_id FROM mirrors CROSS JOIN entries "
                       "WHERE id = table_id AND seen_location <> metadata_location"),
             AsInteger);
}

Result<bool> IsAheadOfMirrors(Sql& sql, int64_t table_id) {
  return HasAny(
      sql.Query("SELECT 1 FROM mirrors JOIN entries ON id = table_id "
                "WHERE table_id = $1 AND seen_location <> metadata_location",
                {table_id}));
}

Status AddMirror(Sql& sql, int64_t table_id, std::string_view format, int64_t revision) {
  LG_TRY(GetEntry(sql, table_id));
  return sql.Defer(
      "INSERT INTO mirrors VALUES ($1, $2, $3, '', '', '', '', '') ON CONFLICT DO NOTHING",
      {table_id, format, revision});
}

Status CheckMirror(Sql& sql, const MirrorRecord& mirror) {
  const auto rows = LG_TRY(
      sql.Query("SELECT 1 FROM mirrors WHERE table_id = $1 AND format = $2 AND revision = $3",
                {mirror.table_id, mirror.format, mirror.revision}));
  return CheckFound(std::ssize(rows));
}

Status UpdateMirror(Sql& sql, const MirrorRecord& mirror) {
  const std::string wanted = HashesText(mirror.wanted_files);
  return CheckFound(LG_TRY(sql.Execute(
      "UPDATE mirrors SET revision = revision + 1, seen_location = $4, shown_list = $5, "
      "next_list = $6, wanted_files = $7, progress = $8 "
      "WHERE table_id = $1 AND format = $2 AND revision = $3",
      {mirror.table_id, mirror.format, mirror.revision, mirror.seen_location, mirror.shown_list,
       mirror.next_list, wanted, mirror.progress})));
}

Status DeleteMirror(Sql& sql, const MirrorRecord& mirror) {
  return CheckFound(LG_TRY(
      sql.Execute("DELETE FROM mirrors WHERE table_id = $1 AND format = $2 AND revision = $3",
                  {mirror.table_id, mirror.format, mirror.revision})));
}

Result<std::set<uint64_t>> FilesWantedByMirrors(Sql& sql, int64_t table_id) {
  std::set<uint64_t> wanted;
  for (MirrorRecord& mirror : LG_TRY(ListMirrors(sql, table_id))) wanted.merge(mirror.wanted_files);
  return wanted;
}

Status PinForMirrors(Sql& sql, int64_t table_id, std::string_view manifest_list, int64_t now_ms,
                     int64_t until_ms) {
  LG_TRY(sql.Defer("DELETE FROM mirror_pins WHERE table_id = $1 AND until_ms <= $2",
                   {table_id, now_ms}));
  return sql.Defer(
      "INSERT INTO mirror_pins VALUES ($1, $2, $3) "
      "ON CONFLICT (table_id, manifest_list) DO UPDATE SET until_ms = $3",
      {table_id, manifest_list, until_ms});
}

Result<std::vector<std::string>> ListsPinnedByMirrors(Sql& sql, int64_t table_id, int64_t now_ms) {
  const auto rows = LG_TRY(
      sql.Query("SELECT shown_list FROM mirrors WHERE table_id = $1 "
                "UNION SELECT next_list FROM mirrors WHERE table_id = $1 UNION "
                "SELECT manifest_list FROM mirror_pins WHERE table_id = $1 AND until_ms > $2",
                {table_id, now_ms}));
  std::vector<std::string> lists;
  for (const Row& row : rows) {
    if (std::string list = row.Text(0); !list.empty()) lists.push_back(std::move(list));
  }
  return lists;
}

Status UnpinForMirrors(Sql& sql, int64_t table_id) {
  return sql.Defer("DELETE FROM mirror_pins WHERE table_id = $1", {table_id});
}

}  // namespace lakegate::state
