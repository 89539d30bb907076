#include "state/folders.h"

#include "base/units.h"
#include "state/rows.h"

namespace lakegate::state {
namespace {

// Longer than any CREATE TABLE AS SELECT.
constexpr int64_t kReservationMs = 7 * kDayMs;

}  // namespace

// In byte order '0' follows '/', so the range holds every location beneath the folder.
#define LG_IS_WITHIN_FOLDER                                                                        \
  "location COLLATE BINARY >= $1 AND location COLLATE BINARY < $1 || '0' "                         \
  "AND (length(location) = length(CAST($1 AS TEXT)) OR substr(location, length(CAST($1 AS TEXT)) " \
  "+ 1, 1) = '/') "

Result<bool> HoldsAnEntry(Sql& sql, std::string_view folder, int64_t except_id) {
  return HasAny(sql.Query("SELECT 1 FROM entries WHERE " LG_IS_WITHIN_FOLDER "AND id <> $2 LIMIT 1",
                          {folder, except_id}));
}

Result<std::vector<int64_t>> EntriesAt(Sql& sql, std::string_view location) {
  return All(sql.Query("SELECT id FROM entries WHERE location COLLATE BINARY = $1", {location}),
             AsInteger);
}

Result<std::vector<Entry>> EntriesThatMayUse(Sql& sql, std::string_view folder) {
  std::vector<Later<std::vector<Row>>> answers = {
      sql.Ask("SELECT " LG_ENTRY_COLUMNS " FROM entries WHERE " LG_IS_WITHIN_FOLDER
              "AND self_contained = 1",
              {folder}),
      sql.Ask("SELECT " LG_ENTRY_COLUMNS " FROM entries WHERE self_contained = 0")};
  for (std::string_view above = folder; above.contains('/');) {
    above = above.substr(0, above.rfind('/'));
    answers.push_back(
        sql.Ask("SELECT " LG_ENTRY_COLUMNS
                " FROM entries WHERE location COLLATE BINARY = $1 AND self_contained = 1",
                {above}));
  }
  std::vector<Entry> entries;
  for (const auto& answer : answers) entries.append_range(LG_TRY(All(answer(), EntryFromRow)));
  return entries;
}

Result<std::vector<std::string>> DroppedFoldersBeneath(Sql& sql, std::string_view folder) {
  return All(sql.Query("SELECT location FROM dropped_tables WHERE " LG_IS_WITHIN_FOLDER
                       "AND location <> $1 AND due_ms > 0",
                       {folder}),
             AsText);
}

Result<bool> IsBorrowedBy(Sql& sql, int64_t table_id, std::string_view uri) {
  return HasAny(
      sql.Query("SELECT 1 FROM borrowed_files WHERE uri = $1 AND table_id = $2", {uri, table_id}));
}

Result<std::vector<int64_t>> BorrowersOf(Sql& sql, std::string_view uri) {
  return All(sql.Query("SELECT id FROM borrowed_files JOIN entries ON id = table_id WHERE uri = $1",
                       {uri}),
             AsInteger);
}

Status ReserveFolder(Sql& sql, std::string_view location, std::string_view space,
                     std::string_view name, int64_t now_ms) {
  LG_TRY(sql.Defer("DELETE FROM reserved_folders WHERE expires_ms <= $1 OR location = $2",
                   {now_ms, location}));
  return sql.Defer("INSERT INTO reserved_folders VALUES ($1, $2, $3, $4)",
                   {location, space, name, now_ms + kReservationMs});
}

Result<std::vector<std::string>> FoldersReservedFor(Sql& sql, std::string_view space,
                                                    std::string_view name, int64_t now_ms) {
  return All(sql.Query("SELECT location FROM reserved_folders "
                       "WHERE namespace = $1 AND name = $2 AND expires_ms > $3 ORDER BY expires_ms",
                       {space, name, now_ms}),
             AsText);
}

Result<bool> IsReserved(Sql& sql, std::string_view location) {
  return HasAny(sql.Query("SELECT 1 FROM reserved_folders WHERE location = $1", {location}));
}

Status ReleaseFolder(Sql& sql, std::string_view location) {
  return sql.Defer("DELETE FROM reserved_folders WHERE location = $1", {location});
}

}  // namespace lakegate::state
