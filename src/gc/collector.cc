#include "gc/collector.h"

#include "base/log.h"
#include "cluster/cluster.h"
#include "gc/collection.h"
#include "gc/live_files.h"
#include "gc/mirror_files.h"
#include "gc/past_versions.h"
#include "gc/purge.h"
#include "gc/restore_watch.h"
#include "state/dropped.h"
#include "state/files.h"
#include "state/history.h"

namespace lakegate::gc {
namespace {

using state::Sql;
using table::TablePtr;

constexpr int64_t kMinPauseMs = kSecondMs;
constexpr int64_t kMaxPauseMs = 30 * kSecondMs;
constexpr int64_t kWriteJobLifetimeMs = kDayMs;
// Once a table has this many retired snapshots, they are examined before their grace period is
// over. That bounds the work of a pass.
constexpr int64_t kManyRetired = 1000;
constexpr int64_t kTablesInView = 1000;
// A table that has left this many metadata files behind has them deleted ahead of its other
// garbage.
constexpr int kManyOldMetadataFiles = 20;
constexpr int64_t kOldMetadataPauseMs = 2 * kSecondMs;
constexpr int kOldMetadataTries = 4;
constexpr int64_t kPurgeSweepMs = 250;

}  // namespace

struct Collector::Collection final : table::RuntimePart {
  std::mutex collecting;
  std::atomic<int> old_metadata_files = 0;
  // Files come due a little after their commit, so their deletion goes on for a few runs.
  std::atomic<int> old_metadata_tries = 0;
  std::mutex mutex;                     // Guards the other members.
  std::optional<int64_t> collected_ms;  // On the steady clock.
  std::string problem;
};

Collector::Collector(const Context& context, Scheduler& scheduler, const std::string& warehouse)
    : context_(context),
      scheduler_(scheduler),
      watch_(warehouse.empty() ? nullptr : std::make_unique<RestoreWatch>(context, warehouse)),
      tables_(scheduler, {"deleting files", CoreCount(), kMaxPauseMs},
              std::bind_front(&Collector::CollectIfDue, this)),
      old_metadata_(scheduler, {"deleting metadata", CoreCount(), kMaxPauseMs},
                    std::bind_front(&Collector::DeleteOldMetadata, this)),
      reviews_(scheduler, {"thinning history", CoreCount(), kMaxPauseMs},
               std::bind_front(&Collector::Review, this)),
      purges_(scheduler, {"purging", CoreCount(), kMaxPauseMs},
              std::bind_front(&Collector::Purge, this)) {}

Collector::~Collector() = default;

void Collector::Start() {
  using enum Chore::Pace;
  subscription_ =
      context_.committer.runtimes().Subscribe(std::bind_front(&Collector::OnCommit, this));
  tables_.Start();
  old_metadata_.Start();
  reviews_.Start();
  purges_.Start();
  if (watch_)
    chores_.emplace_back(scheduler_, "restore watch", kMinPauseMs / 2,
                         [this] { return watch_->Tick(); });
  chores_.emplace_back(
      scheduler_, "finding purges", kPurgeSweepMs, [this] { return SweepPurges(); }, kThrifty);
  chores_.emplace_back(
      scheduler_, "finding garbage", kMinPauseMs, [this] { return SweepGarbage(); }, kThrifty);
  chores_.emplace_back(scheduler_, "lapsing pins", kHourMs, [this] {
    if (!context_.env().cluster.DoesChores()) return Status();
    return context_.database().Write(
        [&](Sql& sql) { return LapseWriteJobs(sql, context_.NowMs() - kWriteJobLifetimeMs); });
  });
}

void Collector::Stop() {
  chores_.clear();
  tables_.Stop();
  old_metadata_.Stop();
  reviews_.Stop();
  purges_.Stop();
}

void Collector::OnCommit(const table::CommitEvent& event) {
  if (event.table.metadata.metadata_log.empty()) return;  // A first version has no garbage.
  tables_.Wake(event.table.id,
               std::clamp(event.table.settings.delete_after_ms / 2, kMinPauseMs, kMaxPauseMs));
  const table::Settings& settings = event.table.settings;
  if (!settings.cleans_up() ||
      std::ssize(event.table.metadata.metadata_log) < settings.metadata_versions_max)
    return;
  const auto collection = context_.committer.runtimes().PartOf<Collection>(event.table.id);
  const bool at_once = settings.delete_metadata_after_commit.value_or(false);
  if (++collection->old_metadata_files < kManyOldMetadataFiles && !at_once) return;
  collection->old_metadata_tries = kOldMetadataTries;
  old_metadata_.Wake(event.table.id, at_once ? 0 : kOldMetadataPauseMs);
}

Result<TaskQueue::Next> Collector::DeleteOldMetadata(int64_t table_id) {
  if (!context_.env().cluster.Leads(table_id)) return std::nullopt;
  const auto collection = context_.committer.runtimes().PartOf<Collection>(table_id);
  collection->old_metadata_files = 0;
  if (watch_) LG_TRY(watch_->Confirm());
  // Collect meets the same errors, and reports them.
  if (!DeleteDue(context_, table_id, nullptr, context_.NowMs(), false)) return std::nullopt;
  return --collection->old_metadata_tries > 0 ? TaskQueue::Next(kOldMetadataPauseMs) : std::nullopt;
}

Result<TaskQueue::Next> Collector::Review(int64_t table_id) {
  if (watch_) LG_TRY(watch_->Confirm());
  const Result<TablePtr> head = context_.committer.Head(table_id);
  if (FailedWith(head, ErrorKind::kNoSuchTable)) return std::nullopt;
  if (!head || (*head)->settings.is_rewriting || !CheckNotHeld(context_, table_id))
    return kMaxPauseMs;
  LG_TRY(ReviewHistory(context_, **head));
  tables_.Wake(table_id);
  return std::nullopt;
}

std::string Collector::ProblemOf(int64_t table_id) const {
  const auto collection = context_.committer.runtimes().FindPart<Collection>(table_id);
  if (collection == nullptr) return "";
  const std::lock_guard lock(collection->mutex);
  return collection->problem;
}

Status Collector::Collect(int64_t table_id) {
  const auto collection = context_.committer.runtimes().PartOf<Collection>(table_id);
  const std::lock_guard collecting(collection->collecting);
  if (watch_) LG_TRY(watch_->Confirm());
  const int64_t now_ms = context_.NowMs();
  const Result<TablePtr> head = context_.committer.Head(table_id);
  const Status status =
      head ? CollectFrom(context_, **head, now_ms) : std::unexpected(head.error());
  if (FailedWith(status, ErrorKind::kNoSuchTable)) return {};
  const std::string problem = status ? "" : status.error().message;
  const std::lock_guard lock(collection->mutex);
  collection->collected_ms = context_.env().clock.SteadyMs();
  if (std::exchange(collection->problem, problem) != problem && !status && !context_.stopping)
    LogWarning("cannot delete old files: {}", problem);
  return status;
}

Status Collector::CollectAll(int64_t table_id, LiveFiles& kept) {
  const auto collection = context_.committer.runtimes().PartOf<Collection>(table_id);
  const std::lock_guard collecting(collection->collecting);
  if (watch_) LG_TRY(watch_->Confirm());
  const TablePtr head = LG_TRY(context_.committer.Head(table_id));
  LG_TRY(kept.Add(*head));
  LG_TRY(AddMirroredSnapshots(context_, table_id, kept));
  LG_TRY(AddVersionsUntil(context_, table_id, INT64_MAX, kept));
  for (bool is_all = false; !is_all;) {
    auto retired = LG_TRY(context_.database().Read([&](Sql& sql) {
      return ListRetiredSnapshots(sql, table_id, head->metadata.last_updated_ms,
                                  kMaxRetiredPerPass);
    }));
    is_all = LG_TRY(BuryRetired(context_, *head, std::move(retired), kept));
  }
  LG_TRY(context_.database().Write([&](Sql& sql) { return HastenDeadFiles(sql, table_id); }));
  return DeleteDue(context_, table_id, &kept, context_.NowMs(), /*only_asked=*/true);
}

// A collection reads every snapshot's manifest list, so it waits until a file can be due, and then
// rests for a quarter of the grace period.
Result<TaskQueue::Next> Collector::CollectIfDue(int64_t table_id) {
  if (!context_.env().cluster.Leads(table_id)) return std::nullopt;
  const state::Garbage garbage =
      LG_TRY(context_.database().Read([&](Sql& sql) { return GarbageOf(sql, table_id); }));
  if (garbage.retired_snapshots == 0 && garbage.dead_files == 0) return std::nullopt;
  const Result<TablePtr> table = context_.committer.Outline(table_id);
  const int64_t grace_ms = table ? std::min((*table)->settings.delete_after_ms, 365 * kDayMs) : 0;
  const bool has_many = garbage.retired_snapshots >= kManyRetired;
  int64_t due_ms = garbage.dead_files == 0 ? INT64_MAX : garbage.first_due_ms;
  if (garbage.retired_snapshots > 0)
    due_ms = std::min(due_ms, garbage.first_retired_ms + (has_many ? 0 : grace_ms));
  int64_t left_ms = due_ms - context_.NowMs();

  const auto collection = context_.committer.runtimes().PartOf<Collection>(table_id);
  if (const std::lock_guard lock(collection->mutex); collection->collected_ms) {
    int64_t rest_ms = table ? std::max(grace_ms / 4, kMinPauseMs) : kMaxPauseMs;
    if (has_many || !collection->problem.empty()) rest_ms = std::min(rest_ms, kMaxPauseMs);
    left_ms =
        std::max(left_ms, *collection->collected_ms + rest_ms - context_.env().clock.SteadyMs());
  }
  // The wait is capped in case the clock jumps.
  if (left_ms > 0) return std::min(left_ms, kHourMs);
  std::ignore = Collect(table_id);  // Collect keeps the error for ProblemOf.
  return kMinPauseMs;
}

Result<TaskQueue::Next> Collector::Purge(int64_t table_id) {
  if (watch_) LG_TRY(watch_->Confirm());
  const auto dropped =
      LG_TRY(context_.database().Write([&](Sql& sql) -> Result<std::optional<state::DroppedTable>> {
        sql.QueueFor(table_id);
        auto found = LG_TRY(FindDropped(sql, table_id));
        if (!found || found->due_ms > context_.NowMs()) return std::nullopt;
        // From here on no node brings the table back, whatever its own clock says.
        if (found->purges) LG_TRY(PurgeAtOnce(sql, table_id));
        if (!found->purges) LG_TRY(ForgetDropped(sql, table_id));
        return found;
      }));
  if (!dropped || !dropped->purges) return std::nullopt;
  const Status purged = PurgeFiles(context_, dropped->entry);
  if (!purged && !IsDamage(purged.error())) return std::unexpected(purged.error());
  if (!purged)
    LogWarning("kept the files in {}: {}", dropped->entry.location, purged.error().message);
  LG_TRY(context_.database().Write([&](Sql& sql) { return ForgetDropped(sql, table_id); }));
  return std::nullopt;
}

Status Collector::SweepGarbage() {
  for (const int64_t table_id : LG_TRY(context_.database().Read(
           [&](Sql& sql) { return TablesToReview(sql, context_.NowMs(), kTablesInView); }))) {
    if (context_.env().cluster.Leads(table_id)) reviews_.WakeIfUnknown(table_id);
  }
  for (const int64_t table_id : LG_TRY(context_.database().Read(state::TablesWithGarbage))) {
    if (context_.env().cluster.Leads(table_id)) tables_.WakeIfUnknown(table_id);
  }
  return {};
}

Status Collector::SweepPurges() {
  if (!context_.env().cluster.DoesChores()) return {};
  for (const int64_t table_id : LG_TRY(context_.database().Read(
           [&](Sql& sql) { return ListDueDrops(sql, context_.NowMs(), kTablesInView); })))
    purges_.WakeIfUnknown(table_id);
  return {};
}

}  // namespace lakegate::gc
