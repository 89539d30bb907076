#include "server/backup.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "server/backup_contents.h"
#include "server/data_folder.h"
#include "state/backup.h"
#include "state/entries.h"
#include "state/move.h"
#include "state/sqlite.h"

namespace lakegate::server {
namespace {

using state::Sql;

constexpr int64_t kEntriesAtOnce = 32;
constexpr int64_t kMaxAttachmentBytes = 256 * kMiB;
constexpr int64_t kMaxTicketsOfATable = 100'000;

// A file that has gone meanwhile is left out, and a drill then reports it.
Status Attach(state::Database& backup, storage::ObjectStore& store, ThreadPool& io,
              std::span<const std::string> uris) {
  std::vector<Result<std::string>> files(uris.size());
  std::ignore = io.ForEach(uris.size(), [&](size_t i) {
    files[i] = store.Get(uris[i], kMaxAttachmentBytes);
    return Status();
  });
  return backup.Write([&](Sql& sql) -> Status {
    for (const auto& [uri, file] : std::views::zip(uris, files)) {
      if (FailedWith(file, ErrorKind::kUnavailable)) return std::unexpected(file.error());
      if (file && !LG_TRY(FindAttachment(sql, uri))) LG_TRY(PutAttachment(sql, uri, *file));
    }
    return {};
  });
}

}  // namespace

Status VisitTables(state::Database& database,
                   const std::function<Status(std::span<const state::Entry>)>& visit) {
  for (int64_t after = 0;;) {
    auto entries =
        LG_TRY(database.Read([&](Sql& sql) { return ListEntries(sql, after, kEntriesAtOnce); }));
    if (entries.empty()) return {};
    after = entries.back().id;
    std::erase_if(entries, std::mem_fn(&state::Entry::is_view));
    LG_TRY(visit(entries));
  }
}

Result<std::vector<state::Ticket>> TicketsOf(state::Database& database, int64_t table_id) {
  return database.Read([&](Sql& sql) -> Result<std::vector<state::Ticket>> {
    auto tickets = LG_TRY(ListTickets(sql, table_id, true, kMaxTicketsOfATable));
    tickets.append_range(LG_TRY(ListTickets(sql, table_id, false, kMaxTicketsOfATable)));
    return tickets;
  });
}

Result<FileDescriptor> MakeBackup(const Options& options, storage::ObjectStore& store) {
  const ScratchDatabase file(DataFolder::SpoolDirectory(options));
  LG_TRY(options.state_url.empty()
             ? state::CopySqlite(DataFolder::SqlitePath(options.data_directory), file.path)
             : state::CopyFromPostgres(options.state_url, file.path));
  {
    const auto backup = LG_TRY(state::OpenSqlite(file.path));
    const Json about = {{"version", kBackupVersion},
                        {"time", FormatTime(TheSystemClock().NowMs())},
                        {"warehouse", options.warehouse},
                        {"allowed-locations", options.allowed_locations}};
    LG_TRY(backup->Write([&](Sql& sql) {
      return AddAttachments(sql).and_then(
          [&] { return PutAttachment(sql, "backup", ToText(about)); });
    }));
    ThreadPool io("backup", kEntriesAtOnce);
    LG_TRY(VisitTables(*backup, [&](std::span<const state::Entry> tables) -> Status {
      std::vector<std::string> uris;
      for (const state::Entry& table : tables) {
        uris.push_back(table.metadata_location);
        for (const state::Ticket& ticket : LG_TRY(TicketsOf(*backup, table.id)))
          uris.push_back(ticket.uri);
      }
      for (const auto some : uris | std::views::chunk(kEntriesAtOnce))
        LG_TRY(Attach(*backup, store, io, some));
      return {};
    }));
    LG_TRY(backup->Scrub());
  }
  FileDescriptor opened(open(file.path.c_str(), O_RDONLY | O_CLOEXEC));
  if (opened) return opened;
  return Fail(ErrorKind::kUnavailable, "cannot read {}: {}", file.path, ErrnoText(errno));
}

Status SendBackup(const FileDescriptor& backup, ByteSink& sink) {
  std::string buffer(kMiB, '\0');
  for (off_t offset = 0;;) {
    const ssize_t count = pread(backup.get(), buffer.data(), buffer.size(), offset);
    if (count < 0)
      return Fail(ErrorKind::kUnavailable, "cannot read the backup: {}", ErrnoText(errno));
    if (count == 0) return {};
    LG_TRY(sink.Write({buffer.data(), static_cast<size_t>(count)}));
    offset += count;
  }
}

}  // namespace lakegate::server
