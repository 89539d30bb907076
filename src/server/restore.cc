#include "server/restore.h"

#include <filesystem>

#include "base/random.h"
#include "base/thread_pool.h"
#include "catalog/names.h"
#include "ingest/stage/staged_object.h"
#include "server/backup.h"
#include "server/backup_contents.h"
#include "server/data_folder.h"
#include "state/backup.h"
#include "state/entries.h"
#include "state/files.h"
#include "state/holds.h"
#include "state/move.h"
#include "state/sqlite.h"
#include "storage/uri.h"
#include "table/borrowing.h"
#include "table/table_version.h"

namespace lakegate::server {
namespace {

namespace fs = std::filesystem;
using state::Sql;

Status FileFault(std::string_view doing, std::string_view path, const std::error_code& error) {
  return error ? Fail(ErrorKind::kUnavailable, "cannot {} {}: {}", doing, path, error.message())
               : Status();
}

// Gives a table a first version in the drill's own warehouse.
class DrillMover {
 public:
  DrillMover(DataFolder& folder, Json& report)
      : folder_(folder), store_(*folder.store), database_(*folder.database), report_(report) {}

  Status Move(state::Entry entry) {
    const catalog::TableName name{catalog::FromStored(entry.space), entry.name};
    const std::string location = DefaultLocation(folder_.options.warehouse, name, random_.Uuid());
    const auto saved = LG_TRY(Attachment(entry.metadata_location));
    const std::string expected = entry.metadata_location;
    if (saved) {
      entry.metadata_location = location + "/metadata/backup.json";
      LG_TRY(store_.Put(entry.metadata_location, *saved));
    }
    Result<table::TableVersion> table = table::ReadTableVersion(store_, entry);
    if (!table) {
      report_["problems"].push_back(fmt::format("{}: {}", ToString(name), table.error().message));
      return database_.Write([&](Sql& sql) { return DeleteEntry(sql, entry.id); });
    }
    iceberg::TableMetadata& metadata = table->metadata;
    table::MarkAsBorrower(metadata, metadata.location);
    metadata.properties[std::string(table::kMaintenanceProperty)] = "off";
    metadata.location = location;
    metadata.metadata_log.clear();
    entry.location = storage::CanonicalUri(location);
    entry.metadata_location = location + "/metadata/" + table::NextMetadataName("", random_.Uuid());
    LG_TRY(store_.Put(entry.metadata_location, ToJsonText(metadata)));
    if (const iceberg::SnapshotPtr head = metadata.current_snapshot()) {
      const Status whole = manifests_.VisitLiveFiles(*head, [](auto&&) { return Status(); });
      if (!whole)
        report_["problems"].push_back(fmt::format("{}: {}", ToString(name), whole.error().message));
    }
    const std::set<std::string> borrowed =
        FilesOutsideItsFolder(env_, metadata, entry.metadata_location)
            .value_or(std::set<std::string>());
    LG_TRY(MoveTickets(entry, name));
    return database_.Write([&](Sql& sql) -> Status {
      for (const std::string& uri : borrowed) LG_TRY(BorrowFile(sql, entry.id, uri));
      return SwapPointer(sql, entry, expected).transform([](bool) {});
    });
  }

 private:
  Result<std::optional<std::string>> Attachment(std::string_view name) {
    return database_.Read([&](Sql& sql) { return FindAttachment(sql, name); });
  }

  Status MoveTickets(const state::Entry& entry, const catalog::TableName& name) {
    for (const state::Ticket& ticket : LG_TRY(TicketsOf(database_, entry.id))) {
      const auto object = LG_TRY(Attachment(ticket.uri));
      const std::string uri = ingest::StagedUri(entry.location, random_.Uuid());
      if (object) LG_TRY(store_.Put(uri, *object));
      LG_TRY(database_.Write([&](Sql& sql) {
        return object ? MoveTicket(sql, entry.id, ticket.number, uri)
                      : RetireTickets(sql, entry.id, {&ticket, 1});
      }));
      if (object) continue;
      report_["problems"].push_back(
          fmt::format("{} lacks {} rows that were published while the backup was taken",
                      ToString(name), ticket.rows));
    }
    return {};
  }

  DataFolder& folder_;
  storage::ObjectStore& store_;
  state::Database& database_;
  Json& report_;
  Random random_;
  ThreadPool io_{"io", 0};
  iceberg::ManifestReader manifests_{store_, 16 * kMiB};
  table::Environment env_{store_, database_, TheSystemClock(), random_, manifests_, io_};
};

// Whether the data folder is the one that the backup was taken from.
bool IsOriginal(const std::string& data, const Json& about, state::Database& backup) {
  if (storage::IsWithin(storage::CanonicalUri(about.value("warehouse", "")),
                        storage::CanonicalUri(data)))
    return true;
  std::error_code error;
  if (!fs::exists(DataFolder::SqlitePath(data), error)) return false;
  const auto present = state::OpenSqlite(DataFolder::SqlitePath(data));
  if (!present) return false;
  const auto ours = (*present)->Read(state::FindMark).value_or(std::nullopt);
  const auto theirs = backup.Read(state::FindMark).value_or(std::nullopt);
  return ours && theirs && ours->id == theirs->id;
}

// The state that is there stays, under another name.
Status PutInPlace(const std::string& data, const std::string& copy, Json& report) {
  const std::string path = DataFolder::SqlitePath(data);
  const std::string aside = fmt::format("{}.before-restore-{}", path, TheSystemClock().NowMs());
  std::error_code error;
  // A copy that SQLite makes is durable, and a server can tell it from the original.
  const std::string restored = path + ".restored";
  fs::remove(restored, error);
  LG_TRY(state::CopySqlite(copy, restored));
  if (fs::exists(path, error)) report["previous-state"] = aside;
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (fs::exists(path + suffix, error)) fs::rename(path + suffix, aside + suffix, error);
    LG_TRY(FileFault("move", path + suffix, error));
  }
  fs::rename(restored, path, error);
  return FileFault("move", restored, error);
}

}  // namespace

Result<Json> RestoreBackup(const std::string& backup_folder, const Options& options,
                           RestoreMode mode) {
  const std::string source = fmt::format("{}/{}", backup_folder, kBackupFileName);
  std::error_code error;
  if (!fs::exists(source, error))
    return Invalid("{} holds no backup: {} is missing", backup_folder, kBackupFileName);
  const auto [data, lock] = LG_TRY(DataFolder::Take(options.data_directory));
  const ScratchDatabase copy(data + "/state");
  fs::copy_file(source, copy.path, error);
  if (!error) fs::permissions(copy.path, fs::perms::owner_read | fs::perms::owner_write, error);
  LG_TRY(FileFault("copy", source, error));
  const auto backup =
      LG_TRY(WithContext(state::OpenSqlite(copy.path), "the backup cannot be read"));
  LG_TRY(backup->Read(state::CheckIntegrity));
  const auto text = LG_TRY(backup->Read([](Sql& sql) { return FindAttachment(sql, "backup"); }));
  if (!text) return Invalid("{} was not written by `lakegate backup`", source);
  const Json about = LG_TRY(ParseJson(*text));
  if (about.value("version", 0) > kBackupVersion)
    return Invalid("the backup is from a later release");

  const bool is_drill = mode == RestoreMode::kDrill ||
                        (mode == RestoreMode::kByFolder && !IsOriginal(data, about, *backup));
  Json report = {
      {"drill", is_drill}, {"data", data}, {"time", about["time"]}, {"problems", Json::array()}};
  if (!is_drill) {
    if (DataFolder::IsDrill(data))
      return Invalid("{} is a drill's folder; choose another --data", data);
    LG_TRY(backup->Write([&](Sql& sql) -> Status {
      const auto mark = LG_TRY(state::FindMark(sql));
      LG_TRY(HoldAllTables(sql, std::max<int64_t>(1, mark ? mark->marked_ms : 0),
                           TheSystemClock().NowMs()));
      return DropAttachments(sql);
    }));
    if (options.state_url.empty()) {
      LG_TRY(DataFolder::CheckUsesSqlite(data));
      LG_TRY(PutInPlace(data, copy.path, report));
    } else {
      LG_TRY(state::CopyToPostgres(copy.path, options.state_url));
    }
    return report;
  }

  if (!options.state_url.empty())
    return Invalid(
        "a drill keeps its state in its own folder; leave --state out, or use --take-over");
  if (fs::exists(DataFolder::SqlitePath(data), error) || !DataFolder::CheckUsesSqlite(data) ||
      storage::IsWithin(storage::CanonicalUri(data),
                        storage::CanonicalUri(about.value("warehouse", ""))) ||
      fs::exists(data + "/warehouse", error)) {
    return Invalid("{} is in use; give the drill a new folder with --data", data);
  }
  std::vector<std::string> originals =
      LG_TRY(Get<std::vector<std::string>>(about, "allowed-locations"));
  originals.push_back(LG_TRY(Get<std::string>(about, "warehouse")));
  // From here on, whatever becomes of this command, the folder cannot change the original's files.
  LG_TRY(DataFolder::MarkAsDrill(data, originals));
  LG_TRY(backup->Write(state::CutTiesToOriginal));
  LG_TRY(PutInPlace(data, copy.path, report));
  DataFolder folder = LG_TRY(DataFolder::Open(options, /*exclusive=*/false));
  DrillMover mover(folder, report);
  int64_t tables = 0;
  LG_TRY(VisitTables(*folder.database, [&](std::span<const state::Entry> entries) -> Status {
    for (const state::Entry& entry : entries) LG_TRY(mover.Move(entry));
    tables += std::ssize(entries);
    return {};
  }));
  report["tables"] = tables;
  LG_TRY(folder.database->Write(state::DropAttachments));
  return report;
}

}  // namespace lakegate::server
