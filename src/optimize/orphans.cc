#include "optimize/orphans.h"

#include "base/text.h"
#include "gc/deletion_filter.h"
#include "gc/losses.h"
#include "gc/past_versions.h"
#include "state/files.h"
#include "state/garbage.h"
#include "storage/uri.h"

namespace lakegate::optimize {
namespace {

using state::Sql;
using Sizes = std::map<std::string, int64_t>;

// The rest are left for the next run.
constexpr size_t kMaxOrphans = 100'000;
constexpr int64_t kMaxRetiredSnapshots = 100'000;
// Later versions are not read for files from before the cut-off, since a busy table has millions.
constexpr int64_t kMaxWriteToCommitMs = 2 * kDayMs;
constexpr size_t kOrphansPerBatch = 256;
constexpr std::string_view kStaging = "_staging";
constexpr std::string_view kTableFolders[] = {"base", "data", "deletes", "metadata", kStaging};

// `path` is relative to the table's folder.
bool MayBeOrphan(std::string_view path, bool is_own_folder) {
  const std::vector<std::string> parts = Split(path, '/');
  const auto is_hidden = [](const std::string& part) {
    return (part.starts_with('_') || part.starts_with('.')) && part != kStaging &&
           !part.contains('=');
  };
  if (std::ranges::any_of(parts, is_hidden) || parts.back() == "version-hint.text") return false;
  return is_own_folder || std::ranges::contains(kTableFolders, parts[0]);
}

// Whether a metadata file is ahead of the head, which shows a restore that the RestoreWatch has
// missed. A crash during the table's last commit looks the same.
Result<bool> IsAhead(const Context& context, std::string_view uri, std::string_view head_uri) {
  if (uri.substr(0, uri.rfind('/')) != head_uri.substr(0, head_uri.rfind('/')) ||
      gc::VersionOf(uri) <= gc::VersionOf(head_uri).value_or(INT64_MAX)) {
    return false;
  }
  return !LG_TRY(context.database().Read([&](Sql& sql) { return IsDeadFile(sql, uri); }));
}

// The head is read first, so a file that leaves the head meanwhile is found in the history, among
// the retired snapshots or among the dead files.
Status AddNeeded(const Context& context, const table::TableVersion& head, int64_t cutoff_ms,
                 gc::LiveFiles& needed) {
  LG_TRY(needed.Add(head));
  LG_TRY(AddVersionsUntil(context, head.id, cutoff_ms + kMaxWriteToCommitMs, needed));
  const auto retired = LG_TRY(context.database().Read([&](Sql& sql) {
    return ListRetiredSnapshots(sql, head.id, INT64_MAX, kMaxRetiredSnapshots);
  }));
  if (std::ssize(retired) == kMaxRetiredSnapshots) {
    return Fail(ErrorKind::kUnavailable, "too many retired snapshots wait; try again later");
  }
  for (const state::RetiredSnapshot& snapshot : retired) {
    LG_TRY(needed.AddSnapshot(snapshot.manifest_list, gc::LiveFiles::Damage::kIsSkipped));
  }
  return {};
}

Result<Sizes> FindOrphans(const Context& context, const table::TableVersion& head,
                          int64_t cutoff_ms, bool& is_behind) {
  // Without a cache, so that a manifest that has since been damaged stops the run.
  iceberg::ManifestReader manifests(context.store(), 0);
  gc::LiveFiles needed(manifests, gc::LiveFiles::Match::kName);
  LG_TRY(AddNeeded(context, head, cutoff_ms, needed));

  const std::string folder = storage::CanonicalUri(head.metadata.location);
  const bool is_own_folder = gc::HasOwnFolder(head.metadata);
  const std::string head_uri = storage::CanonicalUri(head.metadata_location);
  // With maintenance off, nothing else would take the files whose grace period is over.
  const int64_t due_after_ms = head.settings.automatic_maintenance ? INT64_MIN : context.NowMs();
  std::optional<gc::DeletionFilter> filter;
  Sizes batch;
  Sizes orphans;
  const auto flush = [&]() -> Status {
    if (batch.empty()) return {};
    if (!filter)
      filter.emplace(LG_TRY(gc::DeletionFilter::Load(context, head.id, folder,
                                                     gc::DeletionFilter::Search::kAllTables)));
    auto uris = std::views::keys(batch) | std::ranges::to<std::vector>();
    LG_TRY(filter->KeepDeletable(uris));
    const Sizes sizes = std::exchange(batch, {});
    return context.database().Read([&](Sql& sql) -> Status {
      for (const std::string& uri : uris) {
        if (!LG_TRY(IsDeadFile(sql, uri, due_after_ms))) orphans[uri] = sizes.at(uri);
      }
      return {};
    });
  };
  LG_TRY(context.store().List(folder, [&](const storage::ObjectInfo& file) -> Status {
    LG_TRY(context.CheckRunning());
    is_behind = file.modified_ms <= cutoff_ms && LG_TRY(IsAhead(context, file.uri, head_uri));
    if (is_behind) {
      return Fail(ErrorKind::kCorrupt, "{} is numbered above the table's own metadata; {}",
                  file.uri, state::kHoldNotice);
    }
    if (orphans.size() >= kMaxOrphans || file.modified_ms > cutoff_ms || file.uri == folder ||
        needed.Contains(file.uri) ||
        !MayBeOrphan(file.uri.substr(folder.size() + 1), is_own_folder)) {
      return {};
    }
    batch[file.uri] = file.size_bytes;
    return batch.size() < kOrphansPerBatch ? Status() : flush();
  }));
  LG_TRY(flush());
  return orphans;
}

}  // namespace

Result<bool> RemoveOrphans(const Context& context, Work& work) {
  const int64_t now_ms = context.NowMs();
  const table::TablePtr head = LG_TRY(context.committer.Head(work.job.table_id));
  if (!head->settings.gc_enabled) return Invalid("gc.enabled is false, so no file may be deleted");
  const int64_t cutoff_ms = now_ms - work.request.older_than_ms.value_or(kDefaultOrphanAgeMs);
  if (LG_TRY(context.database().Read([&](Sql& sql) { return FindHold(sql, head->id); })))
    return Invalid("{}", state::kHoldNotice);
  bool is_behind = false;
  Result<Sizes> found =
      context.InBackground([&] { return FindOrphans(context, *head, cutoff_ms, is_behind); });
  if (is_behind && !work.dry_run) {
    const state::Hold hold{head->id, head->metadata_location, 0, cutoff_ms + 1};
    LG_TRY(context.database().Write([&](Sql& sql) { return HoldTable(sql, hold); }));
  }
  const Sizes orphans = LG_TRY(std::move(found));
  LG_TRY(work.NoteRemoval(std::views::keys(orphans) | std::ranges::to<std::vector>()));

  work.report = {{"orphans", orphans.size()}, {"bytes", 0}, {"files", Json::array()}};
  for (const auto& [uri, size_bytes] : orphans) {
    work.Count("bytes", size_bytes);
    work.Mention("files", uri);
  }
  if (work.dry_run) return true;
  for (const auto batch : std::views::keys(orphans) | std::views::chunk(kOrphansPerBatch)) {
    LG_TRY(context.database().Write([&](Sql& sql) -> Status {
      for (const std::string& uri : batch)
        LG_TRY(RecordDeadFile(sql, head->id, uri, now_ms, !work.job.automatic));
      return {};
    }));
  }
  return true;
}

}  // namespace lakegate::optimize
