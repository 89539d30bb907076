#include "optimize/planner.h"

#include "cluster/cluster.h"
#include "gc/deletion_filter.h"
#include "gc/live_files.h"
#include "optimize/partitions.h"
#include "optimize/runner.h"
#include "state/changes.h"
#include "table/retention.h"

namespace lakegate::optimize {
namespace {

// A look that is further off than this is stored in the state, and takes no memory.
constexpr int64_t kMaxWaitInMemoryMs = 5 * kMinuteMs;
constexpr int64_t kMaxLookPauseMs = 30 * kDayMs;
constexpr int64_t kMaxIdlePauseMs = 10 * kMinuteMs;
constexpr int64_t kStoreLookAfterMs = 2 * kSecondMs;
constexpr int64_t kOrphanPauseMs = kDayMs;
constexpr int64_t kFirstRetryMs = 30 * kSecondMs;
// Looking at a table takes at most about this share of one thread.
constexpr int64_t kRestFactor = 10;
// Each upsert commit adds a delete file that every scan reads, so they are not left to settle.
constexpr int64_t kDeletesDelayMs = 5 * kSecondMs;

// From a change to the look at it.
int64_t DelayMs(Task task, const table::Settings& settings) {
  if (task == Task::kRemoveOrphans) return kHourMs;
  if (task == Task::kCompactDeletes) {
    return std::clamp(settings.compaction_min_age_ms, kSecondMs, kDeletesDelayMs);
  }
  const bool lets_files_settle = task == Task::kCompact || task == Task::kRewriteManifests;
  return std::clamp(lets_files_settle ? settings.compaction_min_age_ms : 0, kSecondMs,
                    kMaxIdlePauseMs);
}

// When this version first needs a look for the task, or INT64_MAX if it cannot have work. It reads
// no file.
int64_t FirstLookMs(Task task, const table::TableVersion& table, int64_t now_ms) {
  if (!IsAutomatic(task, table)) return INT64_MAX;
  const iceberg::TableMetadata& metadata = table.metadata;
  int64_t changed_ms = std::min(metadata.last_updated_ms, now_ms);
  const int64_t delay_ms = DelayMs(task, table.settings);
  if (task == Task::kRemoveOrphans) {
    // Commits must not keep putting it off.
    if (!metadata.metadata_log.empty())
      changed_ms = std::min(changed_ms, metadata.metadata_log.front().timestamp_ms);
    return changed_ms + delay_ms;
  }
  if (task == Task::kExpireSnapshots)
    return std::max(changed_ms + delay_ms, FirstRetirementMs(metadata, table.settings));
  const iceberg::SnapshotPtr head = metadata.current_snapshot();
  if (head == nullptr) return INT64_MAX;
  const bool has_deletes = head->Count("total-delete-files") != 0;
  const bool has_several_files = head->Count("total-data-files").value_or(INT64_MAX) > 1;
  const bool may_have_work = has_deletes || task == Task::kExpirePartitions ||
                             (has_several_files && task != Task::kCompactDeletes);
  return may_have_work ? changed_ms + delay_ms : INT64_MAX;
}

// From one look to the next, if no commit comes between.
int64_t PauseMs(Task task, const table::TableVersion& table, int64_t now_ms) {
  const int64_t idle_ms = now_ms - table.metadata.last_updated_ms;
  // Users have set the age at which these go.
  const bool is_punctual = task == Task::kExpirePartitions ||
                           (task == Task::kExpireSnapshots &&
                            (table.settings.max_snapshot_age_ms ||
                             table.settings.history_retain_ms || table.metadata.refs.size() > 1));
  return std::max({kSecondMs, DelayMs(task, table.settings) / 4,
                   is_punctual ? std::min(idle_ms / 4, kMaxIdlePauseMs) : idle_ms / 4});
}

// Converting equality deletes reads keys all over a table, and a stream brings more at once.
int64_t RestMs(const state::Job& job) {
  if (ToJson(job)["result"].value("equality-delete-files", 0) == 0) return 0;
  return std::min(job.updated_ms - job.created_ms, kMaxIdlePauseMs);
}

}  // namespace

bool IsAutomatic(Task task, const table::TableVersion& table) {
  const table::Settings& settings = table.settings;
  if (task == Task::kExpireSnapshots) return settings.cleans_up();
  if (task == Task::kRemoveOrphans) return settings.cleans_up() && gc::HasOwnFolder(table.metadata);
  return settings.automatic_maintenance &&
         (task != Task::kExpirePartitions || HasPartitionRules(settings));
}

int64_t NotBeforeMs(Task task, std::span<const state::Job> jobs) {
  const state::Job* last = nullptr;
  int failures = 0;
  for (const state::Job& job : jobs) {
    if (job.task != NameOf(task) || !job.is_finished()) continue;
    if (last == nullptr) last = &job;
    if (job.status == state::JobStatus::kDone || ++failures == state::kJobHistoryLength) break;
  }
  if (last == nullptr) return 0;
  if (task == Task::kRemoveOrphans) return last->updated_ms + kOrphanPauseMs;
  if (failures > 0) return last->updated_ms + (kFirstRetryMs << (failures - 1));
  return task == Task::kCompactDeletes ? last->updated_ms + RestMs(*last) : 0;
}

struct Planner::Watch final : table::RuntimePart {
  using Times = std::array<int64_t, std::size(kAutomaticTasks)>;

  bool IsIdle() override { return !is_queued; }

  // Takes in a version, and gives the time of the next look. Requires the mutex.
  int64_t Note(const table::TableVersion& table, int64_t now_ms) {
    if (version.empty()) due_ms.fill(INT64_MAX);
    if (version != table.metadata_location) {
      version = table.metadata_location;
      for (auto [task, due, rest_until] : std::views::zip(kAutomaticTasks, due_ms, rest_until_ms))
        due = std::min(due, std::max(FirstLookMs(task, table, now_ms), rest_until));
    }
    return std::ranges::min(due_ms);
  }

  std::atomic<bool> is_queued = false;
  std::mutex mutex;
  std::string version;
  Times due_ms{};
  // No look for a task comes before its time here, however often the table changes.
  Times rest_until_ms{};
};

Planner::Planner(const Context& context, Scheduler& scheduler,
                 std::function<void(int64_t, Task)> on_queued)
    : context_(context),
      on_queued_(std::move(on_queued)),
      queue_(scheduler, {"planning", std::max(1, CoreCount() / 2), kFirstRetryMs},
             [this](int64_t table_id) {
               const auto watch = context_.committer.runtimes().PartOf<Watch>(table_id);
               const Result<TaskQueue::Next> next = Look(table_id, *watch);
               watch->is_queued = !next || next->has_value();
               return next;
             }),
      subscription_(
          context.committer.runtimes().Subscribe(std::bind_front(&Planner::OnCommit, this))) {}

void Planner::OnCommit(const table::CommitEvent& event) {
  const auto watch = context_.committer.runtimes().PartOf<Watch>(event.table.id);
  const int64_t now_ms = context_.NowMs();
  const std::lock_guard lock(watch->mutex);
  const int64_t delay_ms = watch->Note(event.table, now_ms) - now_ms;
  watch->is_queued = true;
  // A look that is far off still has to be stored. More commits may come before that is done.
  queue_.Wake(event.table.id, delay_ms > kMaxWaitInMemoryMs ? kStoreLookAfterMs : delay_ms);
}

Result<int64_t> Planner::Examine(const table::TableVersion& table, Task task) {
  const int64_t start_ms = context_.NowMs();
  // The commits of a busy table retire its snapshots.
  if (task == Task::kExpireSnapshots && start_ms - table.metadata.last_updated_ms < kSecondMs)
    return start_ms;
  const auto jobs =
      LG_TRY(context_.database().Read([&](state::Sql& sql) { return ListJobs(sql, table.id); }));
  if (const int64_t not_before_ms = NotBeforeMs(task, jobs); not_before_ms > start_ms) {
    return not_before_ms;
  }
  const auto is_pending = [&](const auto& job) {
    return job.task == NameOf(task) && !job.is_finished();
  };
  if (std::ranges::any_of(jobs, is_pending)) return start_ms;
  // Finding orphans is the whole job. A dry run that fails is queued too, to put it on record,
  // unless the task cannot be done on such a table at all. The table's description then says why.
  bool has_work = task == Task::kRemoveOrphans;
  if (!has_work) {
    const Result<Work> found = DryRun(context_, table.id, {task}, true);
    has_work = found ? found->FoundAny() : found.error().kind != ErrorKind::kUnprocessable;
  }
  LG_TRY(context_.CheckRunning());
  const int64_t end_ms = context_.NowMs();
  if (has_work) {
    LG_TRY(Enqueue(context_, table.id, NameOf(task), {}, true));
    on_queued_(table.id, task);
  }
  return end_ms + std::min(kRestFactor * (end_ms - start_ms), kMaxIdlePauseMs);
}

Result<TaskQueue::Next> Planner::Look(int64_t table_id, Watch& watch) {
  const Result<cluster::LeasePtr> lease = context_.env().cluster.LeaseOf(table_id);
  if (FailedWith(lease, ErrorKind::kNoSuchTable) || !LG_TRY(lease)->is_ours) return std::nullopt;
  const Result<table::TablePtr> head = context_.committer.Head(table_id);
  if (FailedWith(head, ErrorKind::kNoSuchTable)) return std::nullopt;
  if (!head) return gc::IsDamage(head.error()) ? kMaxIdlePauseMs : kFirstRetryMs;
  const table::TableVersion& table = **head;
  const int64_t now_ms = context_.NowMs();
  std::unique_lock lock(watch.mutex);
  watch.Note(table, now_ms);
  for (auto [task, due_ms, rest_until_ms] :
       std::views::zip(kAutomaticTasks, watch.due_ms, watch.rest_until_ms)) {
    if (due_ms > now_ms) continue;
    // A commit during the look sets this anew.
    due_ms = INT64_MAX;
    const int64_t first_ms = FirstLookMs(task, table, now_ms);
    if (first_ms == INT64_MAX) continue;
    lock.unlock();
    const int64_t rested_ms = Examine(table, task).value_or(now_ms + kFirstRetryMs);
    lock.lock();
    rest_until_ms = std::min(rested_ms, now_ms + kMaxIdlePauseMs);
    due_ms = std::max(rested_ms,
                      std::min(due_ms, std::max(first_ms, now_ms + PauseMs(task, table, now_ms))));
  }
  const int64_t next_ms = std::min(std::ranges::min(watch.due_ms), now_ms + kMaxLookPauseMs);
  lock.unlock();
  if (next_ms - now_ms <= kMaxWaitInMemoryMs) return next_ms - context_.NowMs();
  LG_TRY(context_.database().Write([&](state::Sql& sql) {
    return PutOffLook(sql, table_id, table.metadata_location, next_ms);
  }));
  return std::nullopt;
}

}  // namespace lakegate::optimize
