#include "gc/collection.h"

#include "gc/death_finder.h"
#include "gc/deletion_filter.h"
#include "gc/live_files.h"
#include "gc/mirror_files.h"
#include "gc/past_versions.h"
#include "state/files.h"
#include "state/history.h"
#include "state/holds.h"
#include "storage/uri.h"

namespace lakegate::gc {
namespace {

using state::RetiredSnapshot;
using state::Sql;
using table::TablePtr;

constexpr int64_t kRetryDeletionMs = 10 * kMinuteMs;
// The most rows that one transaction changes. The table's writers wait for that transaction.
constexpr size_t kFilesPerBatch = 256;

struct Verdict {
  std::vector<std::string> unnamed;    // The claimed files that the table does not name.
  std::vector<std::string> deletable;  // The unnamed files that nobody else may need.
};

// No commit can add a claimed file, so if the head that is read now lacks such a file, every later
// head will lack it too.
Result<Verdict> Judge(const Context& context, int64_t table_id, LiveFiles* kept,
                      std::vector<std::string> claimed, bool only_asked) {
  const TablePtr head = LG_TRY(context.committer.Head(table_id));
  if (!head->settings.gc_enabled) return Fail(ErrorKind::kConflict, "gc.enabled is false");
  if (!only_asked && !head->settings.automatic_maintenance)
    return Fail(ErrorKind::kConflict, "lakegate.maintenance is off");
  LG_TRY(CheckNotHeld(context, table_id));
  LiveFiles version_files(context.manifests);
  version_files.AddVersionFiles(*head);
  if (kept != nullptr) {
    LG_TRY(kept->Add(*head));
    LG_TRY(AddJumps(context, table_id, *kept));
    LG_TRY(AddMirroredSnapshots(context, table_id, *kept));
  }
  const LiveFiles& named = kept != nullptr ? *kept : version_files;
  std::erase_if(claimed, [&](const std::string& uri) { return named.Contains(uri); });
  const DeletionFilter filter =
      LG_TRY(DeletionFilter::Load(context, table_id, storage::CanonicalUri(head->metadata.location),
                                  DeletionFilter::Search::kNeighbours));
  Verdict verdict{claimed, claimed};
  LG_TRY(filter.KeepDeletable(verdict.deletable));
  if (context.before_deleting && kept != nullptr)
    LG_TRY(context.before_deleting(table_id, verdict.deletable));
  return verdict;
}

// Gives the files that storage refused, and sets `status` to the last reason.
std::set<std::string> DeleteFiles(const Context& context, const std::vector<std::string>& uris,
                                  Status& status) {
  std::vector<Status> outcomes(uris.size());
  std::ignore = context.env().io.ForEach(uris.size(), [&](size_t i) {
    outcomes[i] = context.store().Delete(uris[i]);
    return Status();
  });
  std::set<std::string> left;
  for (const auto& [uri, deleted] : std::views::zip(uris, outcomes)) {
    if (deleted) continue;
    if (!IsDamage(deleted.error())) left.insert(uri);
    status = deleted;
  }
  return left;
}

}  // namespace

Result<bool> BuryRetired(const Context& context, const table::TableVersion& head,
                         std::vector<RetiredSnapshot> retired, const LiveFiles& kept) {
  const bool is_all = std::ssize(retired) < kMaxRetiredPerPass;
  // A snapshot that `kept` has read may have retired after the head was read, and so waits for the
  // next pass. A version whose snapshot is listed needs no record, since it retires again from
  // there.
  std::erase_if(retired, [&](const RetiredSnapshot& snapshot) {
    const bool retires_again =
        snapshot.version_number != 0 && snapshot.retired_ms < head.metadata.last_updated_ms &&
        std::ranges::contains(head.metadata.snapshots, snapshot.manifest_list,
                              &iceberg::Snapshot::manifest_list);
    return kept.HasRead(snapshot.manifest_list) && !retires_again;
  });
  std::ranges::reverse(retired);
  DeathFinder finder(context.manifests, kept, head.settings.delete_after_ms);
  for (const auto batch : retired | std::views::chunk(kFilesPerBatch)) {
    LG_TRY(context.CheckRunning());
    for (const RetiredSnapshot& snapshot : batch) LG_TRY(finder.Add(snapshot));
    const auto dead = finder.Take();
    for (const auto files : dead | std::views::chunk(kFilesPerBatch)) {
      LG_TRY(context.database().Write([&](Sql& sql) -> Status {
        for (const auto& [uri, due_ms, asked] : files)
          LG_TRY(RecordDeadFile(sql, head.id, uri, due_ms, asked));
        return {};
      }));
    }
    LG_TRY(context.database().Write([&](Sql& sql) -> Status {
      for (const auto& snapshot : batch) LG_TRY(ForgetRetiredSnapshot(sql, head.id, snapshot));
      return {};
    }));
  }
  return is_all;
}

Status CheckNotHeld(const Context& context, int64_t table_id) {
  if (!LG_TRY(context.database().Read([&](Sql& sql) { return FindHold(sql, table_id); })))
    return {};
  return Fail(ErrorKind::kConflict, "{}", state::kHoldNotice);
}

Status DeleteDue(const Context& context, int64_t table_id, LiveFiles* kept, int64_t now_ms,
                 bool only_asked) {
  Status status;
  while (true) {
    LG_TRY(context.CheckRunning());
    const auto claimed = LG_TRY(context.database().Write([&](Sql& sql) {
      return kept == nullptr ? ClaimDeadMetadata(sql, table_id, now_ms, kFilesPerBatch)
                             : ClaimDeadFiles(sql, table_id, now_ms, kFilesPerBatch, only_asked);
    }));
    if (claimed.empty()) return status;
    const Result<Verdict> verdict = Judge(context, table_id, kept, claimed, only_asked);
    if (!verdict) {
      LG_TRY(context.database().Write([&](Sql& sql) -> Status {
        for (const std::string& uri : claimed) LG_TRY(ReleaseDeadFile(sql, uri, now_ms));
        return {};
      }));
      return std::unexpected(verdict.error());
    }
    const std::set<std::string> left = DeleteFiles(context, verdict->deletable, status);
    // A spared file is recorded again when its snapshot retires, or is found later as an orphan.
    LG_TRY(context.database().Write([&](Sql& sql) -> Status {
      for (const std::string& uri : claimed) {
        LG_TRY(left.contains(uri) ? ReleaseDeadFile(sql, uri, now_ms + kRetryDeletionMs)
                                  : ForgetDeadFile(sql, uri));
      }
      for (const std::string& uri : verdict->unnamed)
        LG_TRY(ReturnBorrowedFile(sql, table_id, uri));
      return {};
    }));
    if (claimed.size() < kFilesPerBatch) return status;
  }
}

Status CollectFrom(const Context& context, const table::TableVersion& head, int64_t now_ms) {
  if (!head.settings.gc_enabled) return {};
  // Until the rewrite ends, versions that are next to each other may not name the same files.
  if (head.settings.is_rewriting)
    return Fail(ErrorKind::kConflict, "an erasure or retype has not finished");
  LG_TRY(CheckNotHeld(context, head.id));
  const bool only_asked = !head.settings.automatic_maintenance;
  if (only_asked) {
    // Files that no command gave up may wait for long, and must not cause a reading of all
    // manifests on each pass.
    const state::Garbage garbage =
        LG_TRY(context.database().Read([&](Sql& sql) { return GarbageOf(sql, head.id); }));
    const bool is_due = garbage.asked_files > 0 && garbage.first_asked_due_ms <= now_ms;
    if (garbage.retired_snapshots == 0 && !is_due) return {};
  }
  LiveFiles kept(context.manifests);
  LG_TRY(kept.Add(head));
  LG_TRY(AddMirroredSnapshots(context, head.id, kept));
  // A retired snapshot that has not been examined yet may still put off a file's deletion.
  auto retired = LG_TRY(TakeRetired(context, head, kMaxRetiredPerPass, kept));
  if (!LG_TRY(BuryRetired(context, head, std::move(retired), kept))) return {};
  return DeleteDue(context, head.id, &kept, now_ms, only_asked);
}

}  // namespace lakegate::gc
