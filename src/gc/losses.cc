#include "gc/losses.h"

#include "base/text.h"
#include "gc/live_files.h"
#include "state/files.h"
#include "state/garbage.h"
#include "state/staging.h"
#include "storage/uri.h"

namespace lakegate::gc {
namespace {

using state::Hold;
using state::Sql;
using storage::CanonicalUri;
using storage::ObjectInfo;
using table::TableVersion;

// The allowed difference between our clock and that of storage. It only decides which metadata
// files are read.
constexpr int64_t kMaxSkewMs = 15 * kMinuteMs;
// Object stores round a file's time to seconds.
constexpr int64_t kFileTimeStepMs = kSecondMs;
// Only a crash leaves a version unfinished, so only a few of the newest versions can be unreadable.
constexpr int kMaxUnreadableVersions = 8;
constexpr int64_t kMaxListBytes = 256 * kMiB;
constexpr size_t kMaxListed = 1'000'000;
constexpr int64_t kEntriesPerPage = 1000;
// Each read holds a whole metadata file in memory.
constexpr size_t kReadsAtOnce = 16;

std::string_view FolderOf(std::string_view uri) { return uri.substr(0, uri.rfind('/')); }

// Null if the metadata file is gone or damaged.
Result<table::TablePtr> ReadIfPossible(const Context& context, int64_t id, const std::string& uri) {
  auto table = table::ReadTableVersion(context.store(), {.id = id, .metadata_location = uri});
  if (table) return std::make_shared<const TableVersion>(*std::move(table));
  if (IsDamage(table.error())) return nullptr;
  return std::unexpected(table.error());
}

Result<std::vector<state::Entry>> AllEntries(const Context& context) {
  std::vector<state::Entry> entries;
  while (true) {
    const auto page = LG_TRY(context.database().Read([&](Sql& sql) {
      return ListEntries(sql, entries.empty() ? 0 : entries.back().id, kEntriesPerPage);
    }));
    entries.append_range(page);
    if (std::ssize(page) < kEntriesPerPage) return entries;
  }
}

// Fills in each stray from its metadata file.
Status Identify(const Context& context, std::vector<Stray>& files) {
  for (const auto some : files | std::views::chunk(kReadsAtOnce)) {
    LG_TRY(context.CheckRunning());
    LG_TRY(context.env().io.ForEach(some.size(), [&](size_t i) -> Status {
      if (const auto table = LG_TRY(ReadIfPossible(context, 0, some[i].uri))) {
        some[i].uuid = table->metadata.uuid;
        some[i].updated_ms = table->metadata.last_updated_ms;
      }
      return {};
    }));
  }
  return {};
}

// Lists the metadata files other than `base`, the head and their ancestors, newest first. `base`
// may be null.
Result<std::vector<ObjectInfo>> ListOtherVersions(const Context& context, const Hold& hold,
                                                  const table::TablePtr& base,
                                                  const table::TablePtr& head,
                                                  const std::set<std::string_view>& folders) {
  const std::string base_uri = CanonicalUri(hold.metadata_location);
  std::set<std::string> line = LineOf(base);
  // Commits between the restore and the hold may have taken the numbers of lost versions.
  int64_t lowest = VersionOf(base_uri).value_or(-1) + 1;
  if (hold.since_ms != 0) {
    for (const std::string& uri : line) lowest = std::min(lowest, VersionOf(uri).value_or(lowest));
  }
  line.merge(LineOf(head));

  std::vector<ObjectInfo> files;
  for (const std::string_view folder : folders) {
    LG_TRY(context.store().List(folder, [&](const ObjectInfo& file) -> Status {
      if (VersionOf(file.uri) < lowest || FolderOf(file.uri) != folder || line.contains(file.uri) ||
          file.modified_ms < hold.since_ms - kMaxSkewMs ||
          file.modified_ms > hold.held_ms + kMaxSkewMs) {
        return {};
      }
      files.push_back(file);
      if (files.size() <= kMaxListed) return {};
      return Fail(ErrorKind::kTooLarge, "{} holds too many files", folder);
    }));
  }
  // Files that were given up earlier are left out, since they already wait for the collector.
  files = LG_TRY(context.database().Read([&](Sql& sql) -> Result<std::vector<ObjectInfo>> {
    std::vector<ObjectInfo> left;
    for (const ObjectInfo& file : files) {
      if (!LG_TRY(IsDeadFile(sql, file.uri))) left.push_back(file);
    }
    return left;
  }));
  std::ranges::sort(files, std::greater(), [](const ObjectInfo& file) {
    return std::pair(VersionOf(file.uri), file.modified_ms);
  });
  return files;
}

// A commit writes its files side by side, so a crash can leave any of them out.
Status CheckManifestsExist(storage::ObjectStore& store, const TableVersion& table) {
  const iceberg::SnapshotPtr current = table.metadata.current_snapshot();
  if (current == nullptr) return {};
  const std::string list = LG_TRY(store.Get(current->manifest_list, kMaxListBytes));
  for (const iceberg::ManifestFile& manifest : LG_TRY(iceberg::DecodeManifestList(list))) {
    if (LG_TRY(store.Open(manifest.path))->size() < manifest.length)
      return Fail(ErrorKind::kCorrupt, "{} is cut short", manifest.path);
  }
  return {};
}

Status FindLostVersions(const Context& context, const Hold& hold,
                        const std::set<std::string_view>& folders, Losses& losses) {
  const table::TablePtr& base = losses.base;
  const int64_t since_ms =
      hold.since_ms != 0 || base == nullptr ? hold.since_ms : base->metadata.last_updated_ms;
  const std::vector<ObjectInfo> files =
      LG_TRY(ListOtherVersions(context, hold, base, losses.head, folders));
  int unreadable = 0;
  int64_t newest_written_ms = 0;
  for (const ObjectInfo& file : files) {
    if (losses.newest || unreadable == kMaxUnreadableVersions) {
      // A later file with a lower number is one of the state's own commits since the restore.
      if (file.modified_ms <= newest_written_ms) losses.metadata_files.push_back(file.uri);
      continue;
    }
    LG_TRY(context.CheckRunning());
    const auto version = LG_TRY(ReadIfPossible(context, hold.table_id, file.uri));
    if (version == nullptr || (base && version->metadata.uuid != base->metadata.uuid)) continue;
    const int64_t updated_ms = version->metadata.last_updated_ms;
    if (updated_ms < since_ms || updated_ms >= hold.held_ms) continue;
    losses.metadata_files.push_back(file.uri);
    newest_written_ms = std::max(newest_written_ms, file.modified_ms);
    const Status whole = CheckManifestsExist(context.store(), *version);
    if (FailedWith(whole, ErrorKind::kUnavailable)) return whole;
    if (whole) {
      losses.newest = *version;
    } else {
      ++unreadable;
    }
  }
  return {};
}

Result<int64_t> CountLostObjects(const Context& context, const Hold& hold,
                                 const std::string& location) {
  // Without the time of the restore, lost objects cannot be told from the objects that crashes
  // leave.
  if (hold.since_ms == 0) return 0;
  std::set<std::string> objects;
  LG_TRY(context.store().List(location + "/_staging", [&](const ObjectInfo& file) {
    if (file.uri.ends_with(".staged") && file.modified_ms >= hold.since_ms - kFileTimeStepMs &&
        file.modified_ms < hold.held_ms && objects.size() < kMaxListed) {
      objects.insert(file.uri);
    }
    return Status();
  }));
  for (const std::string& uri : LG_TRY(
           context.database().Read([&](Sql& sql) { return ListStagedUris(sql, hold.table_id); }))) {
    objects.erase(CanonicalUri(uri));
  }
  return std::ssize(objects);
}

}  // namespace

std::optional<int64_t> VersionOf(std::string_view uri) {
  if (!uri.ends_with(".metadata.json")) return std::nullopt;
  const std::string_view name = uri.substr(uri.rfind('/') + 1);
  return ParseInteger(name.substr(0, name.find('-')));
}

std::set<std::string> LineOf(const table::TablePtr& table) {
  if (table == nullptr) return {};
  std::set<std::string> files = {CanonicalUri(table->metadata_location)};
  for (const auto& entry : table->metadata.metadata_log) files.insert(CanonicalUri(entry.file));
  return files;
}

Result<std::vector<Stray>> FindStrays(const Context& context, std::string_view warehouse) {
  std::map<std::string, std::string, std::less<>> newest;
  LG_TRY(context.store().List(warehouse, [&](const ObjectInfo& file) -> Status {
    LG_TRY(context.CheckRunning());
    if (!VersionOf(file.uri)) return {};
    if (newest.size() == kMaxListed) return Fail(ErrorKind::kTooLarge, "there are too many tables");
    std::string& best = newest[std::string(FolderOf(file.uri))];
    if (VersionOf(file.uri) > VersionOf(best)) best = file.uri;
    return {};
  }));
  for (const state::Entry& entry : LG_TRY(AllEntries(context)))
    newest.erase(std::string(FolderOf(CanonicalUri(entry.metadata_location))));
  std::vector<Stray> strays;
  for (std::string& uri : std::views::values(newest)) strays.push_back({std::move(uri)});
  LG_TRY(Identify(context, strays));
  return strays;
}

Result<Losses> FindLosses(const Context& context, const Hold& hold, std::span<const Stray> strays) {
  const state::Entry entry =
      LG_TRY(context.database().Read([&](Sql& sql) { return GetEntry(sql, hold.table_id); }));
  Losses losses;
  losses.head = LG_TRY(ReadIfPossible(context, entry.id, entry.metadata_location));
  losses.base = LG_TRY(ReadIfPossible(context, entry.id, hold.metadata_location));
  const std::string base_uri = CanonicalUri(hold.metadata_location);
  std::set<std::string_view> folders = {FolderOf(base_uri)};
  for (const Stray& stray : strays) {
    // Without its metadata file, only a default location tells the table's UUID.
    const bool is_same = losses.base ? stray.uuid == losses.base->metadata.uuid
                                     : entry.location.ends_with(stray.uuid);
    if (is_same && !stray.uuid.empty() && stray.updated_ms >= hold.since_ms)
      folders.insert(FolderOf(stray.uri));
  }
  LG_TRY(FindLostVersions(context, hold, folders, losses));
  std::set<std::string> locations = {entry.location};
  if (losses.newest) locations.insert(CanonicalUri(losses.newest->metadata.location));
  for (const std::string& location : locations)
    losses.staged_objects += LG_TRY(CountLostObjects(context, hold, location));
  return losses;
}

Result<std::vector<std::string>> FindUnknownTables(const Context& context,
                                                   std::string_view warehouse) {
  std::vector<Stray> strays = LG_TRY(FindStrays(context, warehouse));
  if (strays.empty()) return {};
  // A table that has moved has left its earlier versions behind.
  std::vector<Stray> heads;
  for (const state::Entry& entry : LG_TRY(AllEntries(context))) {
    if (!entry.is_view) heads.push_back({entry.metadata_location});
  }
  LG_TRY(Identify(context, heads));
  std::set<std::string> seen;
  for (const Stray& head : heads) seen.insert(head.uuid);
  std::ranges::sort(strays, std::greater(), [](const Stray& stray) {
    return std::pair(stray.updated_ms, VersionOf(stray.uri));
  });
  std::vector<std::string> unknown;
  for (const Stray& stray : strays) {
    if (seen.insert(stray.uuid).second || stray.uuid.empty()) unknown.push_back(stray.uri);
  }
  std::ranges::sort(unknown);
  return unknown;
}

}  // namespace lakegate::gc
