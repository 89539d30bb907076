#include "interop/mirror/follower.h"

#include "base/log.h"
#include "base/text.h"
#include "datafile/stored_schema.h"
#include "gc/mirror_files.h"
#include "interop/mirror/journal.h"
#include "interop/mirror/partitions.h"
#include "optimize/runner.h"
#include "state/files.h"
#include "state/namespaces.h"
#include "table/followed.h"

namespace lakegate::interop {
namespace {

using state::Sql;
using table::TableVersion;

constexpr int64_t kMinRetryMs = 250;
constexpr int64_t kMaxRetryMs = 30 * kSecondMs;
// A blocked mirror examines all that has happened since its last version, so it rests this many
// times as long as the step took.
constexpr int kBlockedRestFactor = 4;
constexpr size_t kMaxReasonBytes = 1000;
constexpr std::string_view kRewriteTask = "rewrite-for-mirrors";

std::unique_ptr<Mirror> MakeMirror(std::string_view format, table::Environment& env,
                                   int64_t first_version) {
  const MirrorEnvironment parts{env.store, env.random, env.io, first_version};
  if (format == "delta") return MakeDeltaMirror(parts);
  return format == "hudi" ? MakeHudiMirror(parts) : MakePaimonMirror(parts);
}

std::string ListOf(const TableVersion& table) {
  const iceberg::SnapshotPtr snapshot = table.metadata.current_snapshot();
  return snapshot ? snapshot->manifest_list : "";
}

bool HasList(const TableVersion& table, const std::string& manifest_list) {
  return manifest_list.empty() || std::ranges::contains(table.metadata.snapshots, manifest_list,
                                                        [](const auto& snapshot) -> auto& {
                                                          return snapshot->manifest_list;
                                                        });
}

bool OnlyCompactedSince(const iceberg::TableMetadata& table, const Shown& shown,
                        std::span<const NativeCommit> native_commits) {
  iceberg::SnapshotPtr snapshot = table.current_snapshot();
  if (shown.schema_id != table.current_schema_id) return false;
  for (size_t left = table.snapshots.size(); left > 0 && snapshot != nullptr; --left) {
    const bool is_native = std::ranges::binary_search(native_commits, snapshot->sequence_number, {},
                                                      &NativeCommit::sequence_number);
    if (snapshot->operation() != iceberg::kReplace && !is_native) return false;
    if (snapshot->parent_id == shown.snapshot_id) return true;
    snapshot = table.FindSnapshot(snapshot->parent_id.value_or(-1));
  }
  return false;
}

// Whether a rollback has brought back a file that a native commit removed.
bool RevivesRemovedFile(const MirrorStep& step) {
  std::set<std::string_view> revived;
  for (const NativeCommit& commit : step.native_commits)
    revived.insert(commit.removed.begin(), commit.removed.end());
  for (const MirroredFile& file : step.removed) revived.erase(file.data.path);
  return !revived.empty();
}

bool FitsPartitions(const MirrorStep& step, std::string_view format) {
  return std::ranges::all_of(step.added, [&](const MirroredFile& file) {
    return DeclaredPartition(step.table, format, step.partition_ids, file.data).has_value();
  });
}

int64_t HistoryFromMs(const TableVersion& table, int64_t now_ms) {
  int64_t oldest_ms = now_ms - std::min(table.settings.delete_after_ms, now_ms);
  for (const auto& snapshot : table.metadata.snapshots) {
    oldest_ms = std::min(oldest_ms, snapshot->timestamp_ms);
  }
  return oldest_ms;
}

// Nothing if the table has no such mirror. Fails with kNoSuchTable.
Result<std::optional<state::MirrorRecord>> Reread(Sql& sql, const state::MirrorRecord& record) {
  LG_TRY(GetEntry(sql, record.table_id));
  for (state::MirrorRecord& now : LG_TRY(ListMirrors(sql, record.table_id))) {
    if (now.format == record.format) return std::move(now);
  }
  return std::nullopt;
}

Result<int64_t> NewInstant(const optimize::Context& context, int64_t table_id) {
  return context.database().Write([&](Sql& sql) -> Result<int64_t> {
    const int64_t instant_ms = LG_TRY(BeginWriteJob(sql, table_id, context.NowMs()));
    LG_TRY(EndWriteJob(sql, table_id, instant_ms));
    return instant_ms;
  });
}

}  // namespace

Status Follower::Save(const state::Step& also) {
  record_.progress = ProgressText(progress_);
  LG_TRY(context_.database().Write([&](Sql& sql) { return UpdateMirror(sql, record_); }, also));
  ++record_.revision;
  return {};
}

Status Follower::CheckStillOurs() const {
  return context_.database().Read([&](Sql& sql) { return CheckMirror(sql, record_); });
}

void Follower::TakeUp(state::MirrorRecord record) {
  if (record.revision != record_.revision) {
    mirror_ = nullptr;
    blocked_at_.clear();
    rest_until_ms_ = 0;
  }
  record_ = std::move(record);
}

Status Follower::Ratify(state::MirrorRecord record, const Proposal& proposal) {
  TakeUp(std::move(record));
  progress_ = LG_TRY(ParseProgress(record_.progress));
  const table::TablePtr head = LG_TRY(context_.committer.Head(record_.table_id));
  if (!progress_.journal.empty() || progress_.is_being_removed ||
      progress_.shown.version != std::to_string(proposal.version - 1))
    return Fail(ErrorKind::kConflict, "version {} is not the table's next", proposal.version);
  // No pin holds a ratified commit's files until a step has caught up with that commit.
  if (!progress_.reason.empty() &&
      context_.NowMs() - progress_.behind_since_ms > head->settings.delete_after_ms / 2)
    return Fail(ErrorKind::kUnavailable, "the table's delta mirror is behind: {}",
                progress_.reason);

  MirrorStep step = LG_TRY(BeginStep(*head));
  if (const auto reason = mirror_->WhyNotTable(progress_.shown.state, head->metadata))
    return Invalid("{}", *reason);
  step.ratified = proposal.commit;
  step.delta_transactions = [&, stored =
                                    step.delta_transactions]() -> Result<state::DeltaTransactions> {
    state::DeltaTransactions all = proposal.transactions;
    all.merge(LG_TRY(stored()));
    return all;
  };
  // The mirror's caches are ahead of the log unless the version is written.
  std::unique_ptr<Mirror> mirror = std::move(mirror_);
  const MirrorUpdate update = LG_TRY(mirror->Prepare(progress_.shown.state, step));
  progress_.next = progress_.shown;
  progress_.next.state = update.state;
  progress_.next.version = update.version;
  record_.next_list = record_.shown_list;
  LG_TRY(Decide(update));
  record_.progress = ProgressText(progress_);
  LG_TRY(proposal.land([&](Sql& sql) { return UpdateMirror(sql, record_); }));
  ++record_.revision;
  blocked_at_.clear();
  if (const Status finished = Finish(update); !finished)
    return UnknownOutcome("the commit has landed, but is not in the log yet: {}",
                          finished.error().message);
  mirror_ = std::move(mirror);
  return {};
}

void Follower::Follow(state::MirrorRecord record) {
  TakeUp(record);
  const Result<table::TablePtr> head = context_.committer.Head(record.table_id);
  const Result<Progress> stored = ParseProgress(record.progress);
  if (!head || !stored) return;
  const bool is_wanted = datafile::HasMirror((*head)->metadata.properties, record.format);
  if (SteadyMs() < rest_until_ms_ && (is_wanted || stored->is_being_removed)) return;
  progress_ = *stored;
  const Status advanced = Guarded([&] { return Advance(**head); });
  if (advanced || context_.stopping) {
    failures_ = 0;
    return;
  }
  mirror_ = nullptr;
  blocked_at_.clear();
  rest_until_ms_ =
      SteadyMs() + std::min(kMinRetryMs << std::min<int64_t>(failures_++, 8), kMaxRetryMs);
  // The record is read again, since the copy in memory may be ahead of the state. If another node
  // is ahead, the swap fails.
  const auto now = context_.database().Read([&](Sql& sql) { return Reread(sql, record); });
  if (!now || !*now || (*now)->revision != record_.revision) return;
  Result<Progress> progress = ParseProgress((*now)->progress);
  if (!progress) return;
  record_ = **now;
  progress_ = *std::move(progress);
  std::ignore = Hold(**head, advanced.error().message);
}

Status Follower::Advance(const TableVersion& head) {
  const bool has_moved =
      !progress_.location.empty() && progress_.location != head.metadata.location;
  if (!datafile::HasMirror(head.metadata.properties, record_.format) || has_moved ||
      progress_.is_being_removed) {
    return Remove(head);
  }
  if (!progress_.journal.empty()) {
    mirror_ = nullptr;
    LG_TRY(Finish(LG_TRY(LoadJournal(context_.store(), progress_.journal))));
  }
  if (record_.seen_location == head.metadata_location) return {};
  if (blocked_at_ != head.metadata_location) {
    const int64_t began_ms = SteadyMs();
    LG_TRY(Step(head));
    if (progress_.reason.empty()) return {};
    rest_until_ms_ = SteadyMs() + (SteadyMs() - began_ms) * kBlockedRestFactor;
  }
  return AskForRewrite(head);
}

Result<MirrorStep> Follower::BeginStep(const TableVersion& head) {
  if (mirror_ == nullptr)
    mirror_ = MakeMirror(record_.format, context_.env(), progress_.first_version);
  const state::Entry entry =
      LG_TRY(context_.database().Read([&](Sql& sql) { return GetEntry(sql, head.id); }));
  return MirrorStep{.table = head.metadata,
                    .space = Join(Split(entry.space, state::kLevelSeparator), "."),
                    .name = entry.name,
                    .snapshot = head.metadata.current_snapshot(),
                    .now_ms = context_.NowMs(),
                    .history_from_ms = HistoryFromMs(head, context_.NowMs()),
                    .grace_ms = head.settings.delete_after_ms,
                    .replaces_all = progress_.shown.state.is_null(),
                    .new_instant_ms = [this, id = head.id] { return NewInstant(context_, id); },
                    .partition_ids = progress_.partition_ids,
                    .has_writers = datafile::HasWriters(head.metadata.properties, record_.format),
                    .delta_transactions =
                        [this, id = head.id] {
                          return context_.database().Read(
                              [&](Sql& sql) { return GetDeltaTransactions(sql, id); });
                        }};
}

Status Follower::FindFiles(const TableVersion& head, SnapshotFiles& files, MirrorStep& step) {
  const Shown& shown = progress_.shown;
  if (!shown.state.is_null()) {
    for (const state::NativeCommitRow& row : LG_TRY(context_.database().Read([&](Sql& sql) {
           return ListNativeCommits(sql, head.id, record_.format, shown.sequence_number,
                                    head.metadata.last_sequence_number);
         }))) {
      if (!row.record.empty())
        step.native_commits.push_back(LG_TRY(ParseJson(row.record)).get<NativeCommit>());
    }
  }
  step.keeps_rows =
      !step.replaces_all && OnlyCompactedSince(head.metadata, shown, step.native_commits);
  LG_TRY(files.DiffFrom(record_.shown_list, step));
  if (step.replaces_all || !RevivesRemovedFile(step)) return {};
  step.replaces_all = true;
  step.keeps_rows = false;
  step.added = step.removed = step.changed = {};
  return files.DiffFrom(record_.shown_list, step);
}

Status Follower::Restart(const TableVersion& head, std::string_view why) {
  LogWarning("the {} mirror of {} starts again, since {}", record_.format, head.metadata.location,
             why);
  return Remove(head);
}

Status Follower::Step(const TableVersion& head) {
  const iceberg::TableMetadata& table = head.metadata;
  const Shown& shown = progress_.shown;
  if (progress_.location.empty()) LG_TRY(Claim(head));
  const bool is_first = shown.state.is_null();
  if (!is_first && progress_.shape != ShapeOf(table, record_.format, progress_.partition_ids))
    return Restart(head, "its partition columns or its writers have changed");
  // The snapshot is pinned first, since a busy table may retire it before a long step ends.
  record_.next_list = ListOf(head);
  if (record_.next_list != record_.shown_list) {
    // The pin holds only if the snapshot had not retired by the time the pin was stored.
    LG_TRY(Save());
    if (!HasList(*LG_TRY(context_.committer.Head(head.id)), record_.next_list)) return {};
  }

  record_.wanted_files.clear();
  progress_.files_to_rewrite = 0;

  SnapshotFiles files(readers_, table, ListOf(head));
  MirrorStep step = LG_TRY(BeginStep(head));
  step.visit_live = [&](const FileVisitor& visit) { return files.Visit(visit); };
  std::optional<std::string> reason = mirror_->WhyNotTable(shown.state, table);
  if (!reason || !step.replaces_all) LG_TRY(FindFiles(head, files, step));
  if (is_first && record_.format != "hudi") {
    step.partition_ids = DeclarableColumns(table);
    if (!FitsPartitions(step, record_.format)) step.partition_ids.clear();
    progress_.partition_ids = step.partition_ids;
    progress_.shape = ShapeOf(table, record_.format, step.partition_ids);
  } else if (!FitsPartitions(step, record_.format)) {
    return Restart(head, "a file does not fit its partitions");
  }
  progress_.pinned_files = std::ssize(step.removed);
  progress_.pinned_bytes = 0;
  for (const MirroredFile& file : step.removed) progress_.pinned_bytes += file.data.size_bytes;
  if (!reason) {
    Obstacles obstacles = LG_TRY(FindObstacles(*mirror_, shown, step));
    if (record_.format == "hudi") RewriteTogether(*mirror_, shown, step, obstacles);
    if (obstacles.files == 0) return Publish(head, step);
    record_.wanted_files = std::move(obstacles.to_rewrite);
    progress_.files_to_rewrite = obstacles.files;
    reason = obstacles.reason;
    if (!head.settings.automatic_maintenance) {
      *reason += fmt::format("; maintenance is off, so run the task {}", kRewriteTask);
    }
  }
  progress_.reason.clear();
  LG_TRY(Hold(head, *reason));
  blocked_at_ = head.metadata_location;
  return {};
}

Status Follower::Publish(const TableVersion& head, const MirrorStep& step) {
  blocked_at_.clear();
  MirrorUpdate update = LG_TRY(mirror_->Prepare(progress_.shown.state, step));
  progress_.next = {std::move(update.state),
                    update.version ? update.version : progress_.shown.version,
                    step.snapshot ? std::optional(step.snapshot->id) : std::nullopt,
                    head.metadata.current_schema_id,
                    NamingOf(head.metadata),
                    head.metadata.last_updated_ms,
                    head.metadata.last_sequence_number};
  if (!update.support.empty() || !update.commits.empty() || !update.removals.empty()) {
    LG_TRY(Decide(update));
    LG_TRY(Save());
  }
  record_.seen_location = head.metadata_location;
  return Finish(update);
}

// The update is decided once the record is stored.
Status Follower::Decide(const MirrorUpdate& update) {
  progress_.journal = LG_TRY(SaveJournal(context_.env(), update,
                                         gc::MirrorWorkFolder(progress_.location, record_.format),
                                         record_.revision));
  record_.seen_location.clear();
  return {};
}

Status Follower::Finish(const MirrorUpdate& update) {
  Status finished = CarryOut(context_.env(), update, [&] { return CheckStillOurs(); });
  if (finished) finished = NoteFinished();
  if (!finished) std::ignore = MendSuccessor(update);
  return finished;
}

Status Follower::NoteFinished() {
  const std::string journal = progress_.journal;
  const int64_t shown_through = progress_.shown.sequence_number;
  const std::string left = std::exchange(record_.shown_list, std::exchange(record_.next_list, ""));
  progress_ = Progress{.location = progress_.location,
                       .claim = progress_.claim,
                       .first_version = progress_.first_version,
                       .partition_ids = progress_.partition_ids,
                       .shape = progress_.shape,
                       .shown = progress_.next};
  // A snapshot that the table still has gets its grace period when it retires.
  const table::TablePtr head = LG_TRY(context_.committer.Head(record_.table_id));
  const int64_t now_ms = context_.NowMs();
  const int64_t until_ms = now_ms + head->settings.delete_after_ms;
  LG_TRY(Save([&](Sql& sql) -> Status {
    if (datafile::HasWriters(head->metadata.properties, record_.format))
      LG_TRY(SettleNativeCommits(sql, head->id, record_.format, shown_through,
                                 progress_.shown.sequence_number, now_ms));
    return HasList(*head, left) ? Status() : PinForMirrors(sql, head->id, left, now_ms, until_ms);
  }));
  // If this fails, the next large journal deletes the leftover object.
  std::ignore =
      DropJournal(context_.store(), journal,
                  gc::MirrorWorkFolder(progress_.location, record_.format), record_.revision);
  return {};
}

// If the mirror was removed while this node wrote or deleted its files, the readers of the next
// mirror in that folder are not misled, but may fail on a hint or on properties. That successor
// therefore starts again.
Status Follower::MendSuccessor(const MirrorUpdate& late) const {
  const auto reread = [&](Sql& sql) { return Reread(sql, record_); };
  if (const auto now = LG_TRY(context_.database().Read(reread))) {
    const Progress progress = LG_TRY(ParseProgress(now->progress));
    if (progress.claim == progress_.claim &&
        progress.is_being_removed == progress_.is_being_removed) {
      return {};
    }
  }
  Status taken_back = TakeBack(context_.store(), late);
  LG_TRY(context_.database().Write([&](Sql& sql) -> Status {
    std::optional<state::MirrorRecord> successor = LG_TRY(reread(sql));
    return successor ? MarkForRemoval(sql, *std::move(successor)) : Status();
  }));
  return taken_back;
}

Status Follower::DeleteFiles(const std::string& location, int64_t owner_id) const {
  // Nothing is deleted before a check has passed, so until then a successor needs no mending.
  bool has_begun = false;
  Status deleted = gc::RemoveMirrorFiles(context_, location, record_.format, owner_id, [&] {
    return CheckStillOurs().transform([&] { has_begun = true; });
  });
  if (!deleted && has_begun) std::ignore = MendSuccessor({});
  return deleted;
}

Status Follower::Claim(const TableVersion& head) {
  const std::string& location = head.metadata.location;
  if (record_.format == "paimon" && table::IsNativePaimon(head.metadata))
    return Invalid("the table is a Paimon table already");
  const auto owner = LG_TRY(gc::MirrorOwner(context_.store(), location, record_.format));
  if (owner && *owner != head.id) {
    const Result<state::Entry> other =
        context_.database().Read([&](Sql& sql) { return GetEntry(sql, *owner); });
    if (!FailedWith(other, ErrorKind::kNoSuchTable)) {
      return Invalid("table {} has its mirror in the same folder", LG_TRY(other).name);
    }
    if (!head.settings.automatic_maintenance) {
      return Invalid(
          "the folder holds the mirror of a dropped table or of another server; set {}=auto to "
          "replace it",
          table::kMaintenanceProperty);
    }
  }
  if (owner) LG_TRY(DeleteFiles(location, *owner));
  progress_.first_version =
      LG_TRY(gc::ClaimMirrorFiles(context_.store(), location, record_.format, head.id));
  progress_.location = location;
  progress_.claim = record_.revision;
  return Save();
}

Status Follower::Remove(const TableVersion& head) {
  mirror_ = nullptr;
  if (!progress_.is_being_removed) {
    progress_.is_being_removed = true;
    record_.seen_location.clear();
    LG_TRY(Save());
  }
  const std::string& location =
      progress_.location.empty() ? head.metadata.location : progress_.location;
  LG_TRY(DeleteFiles(location, head.id));
  return context_.database().Write([&](Sql& sql) -> Status {
    LG_TRY(DeleteMirror(sql, record_));
    // The mirror may have been turned on again meanwhile.
    const bool has_changed =
        LG_TRY(GetEntry(sql, head.id)).metadata_location != head.metadata_location;
    if (!has_changed && !datafile::HasMirror(head.metadata.properties, record_.format)) return {};
    return AddMirror(sql, head.id, record_.format, record_.revision + 1);
  });
}

Status Follower::Hold(const TableVersion& head, const std::string& reason) {
  std::string text = Excerpt(reason, kMaxReasonBytes);
  if (text == progress_.reason) return {};
  if (progress_.behind_since_ms == 0 && record_.wanted_files.empty()) {
    LogWarning("the {} mirror of {} stays behind: {}", record_.format, head.metadata.location,
               text);
  }
  progress_.reason = std::move(text);
  progress_.behind_since_ms = BehindSinceMs(progress_, head.metadata);
  record_.seen_location.clear();
  if (progress_.journal.empty()) record_.next_list.clear();
  return Save();
}

Status Follower::AskForRewrite(const TableVersion& head) {
  if (record_.wanted_files.empty() || !head.settings.automatic_maintenance) return {};
  const auto jobs =
      LG_TRY(context_.database().Read([&](Sql& sql) { return ListJobs(sql, head.id); }));
  const auto last = std::ranges::find(jobs, kRewriteTask, &state::Job::task);
  if (last != jobs.end()) {
    const int64_t pause_ms =
        std::max(head.settings.compaction_min_age_ms, last->error ? kMaxRetryMs : kMinRetryMs);
    if (!last->is_finished() || context_.NowMs() - last->updated_ms < pause_ms) return {};
  }
  LG_TRY(optimize::Enqueue(context_, head.id, kRewriteTask, {}, true));
  return {};
}

std::optional<std::string> WhyNoMirror(std::string_view format, table::Environment& env,
                                       const iceberg::TableMetadata& table) {
  return MakeMirror(format, env, /*first_version=*/0)->WhyNotTable(Json(), table);
}

}  // namespace lakegate::interop
