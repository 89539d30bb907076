#include "server/maintenance.h"

#include "cluster/cluster.h"
#include "gc/verify.h"
#include "ingest/gateway.h"
#include "ingest/transaction/spares.h"
#include "interop/import/followers.h"
#include "interop/mirror/mirrors.h"
#include "optimize/compaction.h"
#include "optimize/edit/retype.h"
#include "optimize/edit/revert.h"
#include "optimize/edit/row_finder.h"
#include "optimize/health.h"
#include "optimize/job_queues.h"
#include "optimize/planner.h"
#include "optimize/runner.h"
#include "server/data_folder.h"
#include "table/change_feed.h"

namespace lakegate::server {
namespace {

using catalog::TableName;

// How soon one process notices what another has left in the state store.
constexpr int64_t kPollMs = 200;
constexpr int64_t kSparesMs = 5 * kSecondMs;
constexpr int64_t kRenewLeasesMs = 2 * kSecondMs;
constexpr int64_t kLookSweepMs = 250;
constexpr int64_t kLookPassRestMs = 5 * kSecondMs;
constexpr int64_t kPublishWaitMs = 30 * kSecondMs;
constexpr int64_t kEditingWaitMs = 30 * kSecondMs;
constexpr int kThreadsPerRewrite = 8;
constexpr int kCoresPerRewrite = 4;
constexpr int64_t kMinRewriteBytes = 128 * kMiB;
constexpr int64_t kMaxManifestCacheBytes = 32 * kMiB;

int RewritesAtOnce(int64_t memory_bytes) {
  return static_cast<int>(std::max<int64_t>(
      1, std::min<int64_t>(CoreCount() / kCoresPerRewrite, memory_bytes / kMinRewriteBytes)));
}

// Publishes as much as the task needs. Those that free space must also work on a full disk.
Result<table::TablePtr> LoadFor(Lake& lake, const TableName& name,
                                const optimize::Request& request) {
  using enum optimize::Task;
  if (request.task == kExpirePartitions || request.task == kRetype || request.task == kErase)
    return lake.LoadWhole(name);
  if (!request.rewrites_rows()) return lake.Load(name);
  const int64_t table_id = LG_TRY(lake.tables().Load(name))->id;
  LG_TRY(lake.publisher().PublishAll(table_id, kPublishWaitMs));
  return lake.committer().Head(table_id);
}

Json ReportOf(const optimize::Edited& edited, bool dry_run) {
  return {{"snapshot-id", edited.snapshot ? Json(edited.snapshot->id) : Json()},
          {"deleted-rows", edited.deleted_rows},
          {"dry-run", dry_run}};
}

Status Check(const table::TablePtr& table, const optimize::Request& request) {
  if (request.rewrites_rows()) LG_TRY(CheckCompaction(table, request));
  if (request.task == optimize::Task::kErase)
    LG_TRY(optimize::ParseWhere(request.where, table->metadata.schema()));
  if (request.task == optimize::Task::kRetype) LG_TRY(CheckRetype(table->metadata, request));
  return {};
}

}  // namespace

struct Maintenance::Parts {
  Parts(Lake& lake, bool is_worker)
      : scheduler(lake.scheduler()),
        is_automatic(is_worker || lake.options().run_maintenance),
        memory_bytes(lake.options().memory_limit_bytes / 4),
        manifests(lake.env().store, std::min(memory_bytes / 8, kMaxManifestCacheBytes),
                  lake.env().manifests.digest_file()),
        context{{lake.committer(), manifests, &reading, stopping, memory_bytes / rewrites},
                rewriting,
                DataFolder::SpoolDirectory(lake.options()),
                is_worker},
        foreground(context),
        collector(context, scheduler, is_worker ? "" : lake.options().warehouse),
        intake{lake.publisher(), lake.gateway().stager(), collector},
        runner(context, is_worker ? nullptr : &collector, is_automatic,
               is_worker ? nullptr : &intake),
        feed(lake.committer()) {
    foreground.reading = nullptr;
    foreground.memory_bytes = memory_bytes;
    context.before_deleting = std::bind_front(interop::CloseMirrorHistory, std::cref(context));
    context.restart_mirrors =
        std::bind_front(interop::RestartMirrors, std::ref(context.database()));
    context.mirrors_are_restarting =
        std::bind_front(interop::AreMirrorsRestarting, std::ref(context.database()));
    if (!is_worker) mirrors.emplace(foreground, scheduler);
    if (!is_worker) followers.emplace(lake.committer(), scheduler, memory_bytes, stopping);
    if (!is_automatic) return;
    planner.emplace(context, scheduler, [this](int64_t table_id, optimize::Task task) {
      jobs.Wake(table_id, NameOf(task), true);
    });
  }

  int Threads(int count) const { return scheduler.has_threads() ? count : 0; }

  // One delete or revert at a time, which bounds their memory.
  Result<std::unique_lock<std::timed_mutex>> TakeEditingTurn() {
    std::unique_lock turn(editing, DeadlineIn(kEditingWaitMs));
    if (turn.owns_lock()) return turn;
    return Fail(ErrorKind::kOverloaded, "another delete or revert is running; send it again");
  }

  // Tells those who wait that a job has moved on.
  void Signal() {
    const std::lock_guard lock(mutex);
    ++signals;
    changed.notify_all();
  }

  // Without a planner no look is ever put off, so passes after the first would only repeat it.
  Result<TaskQueue::Next> SweepLooks() {
    if (!LG_TRY(feed.Sweep())) return kLookSweepMs;
    return is_automatic ? kLookPassRestMs : kHourMs;
  }

  Scheduler& scheduler;
  const bool is_automatic;
  const int64_t memory_bytes;
  const int rewrites = RewritesAtOnce(memory_bytes);
  std::atomic<bool> stopping = false;
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<uint64_t> signals = 0;
  // One automatic change of type at a time, which bounds their memory.
  std::mutex retyping;
  std::timed_mutex editing;

  iceberg::ManifestReader manifests;
  ThreadPool reading{"maintain-read", Threads(2 * CoreCount()), ThreadPool::Priority::kBackground};
  ThreadPool rewriting{"maintain-write",
                       Threads(std::min(CoreCount(), kThreadsPerRewrite* rewrites)),
                       ThreadPool::Priority::kBackground};
  optimize::Context context;
  // For work that a caller waits for, which does not use the background threads for reading.
  optimize::Context foreground;
  gc::Collector collector;
  const optimize::Intake intake;
  optimize::Runner runner;
  optimize::JobQueues jobs{runner, scheduler, rewrites, [this](int64_t table_id) {
                             if (!context.is_worker) collector.Wake(table_id);
                             Signal();
                           }};
  std::optional<optimize::Planner> planner;
  std::optional<interop::Mirrors> mirrors;
  std::optional<interop::imports::Followers> followers;
  table::ChangeFeed feed;
  TaskQueue looks{scheduler, {"finding looks"}, [this](int64_t) { return SweepLooks(); }};
  std::list<Chore> chores;
};

Maintenance::Maintenance(Lake& lake, Lake::Role role)
    : lake_(lake), parts_(std::make_unique<Parts>(lake, role == Lake::Role::kWorker)) {
  lake.gateway().SetWidener(
      {.offers = std::bind_front(optimize::MayWiden, std::cref(parts_->foreground)),
       .widen = [&parts = *parts_](int64_t table_id, const decode::WiderTypes& types) {
         const std::lock_guard lock(parts.retyping);
         return Widen(parts.foreground, parts.intake, table_id, types);
       }});
}

Maintenance::~Maintenance() {
  Stop();
  lake_.gateway().SetWidener({});
}

void Maintenance::Start(optimize::SparkHandOff* spark) {
  Parts& parts = *parts_;
  parts.context.spark = spark;
  parts.jobs.Start();
  if (parts.planner) parts.planner->Start();
  parts.looks.Wake(0);
  parts.looks.Start();
  parts.chores.emplace_back(parts.scheduler, "finding commits", kPollMs,
                            [&parts] { return parts.feed.Poll(); });
  if (parts.context.is_worker) {
    parts.chores.emplace_back(parts.scheduler, "renewing jobs", kRenewLeasesMs,
                              [&parts] { return parts.runner.RenewLeases(); });
    return;
  }
  parts.collector.Start();
  parts.mirrors->Start();
  parts.followers->Start();
  parts.chores.emplace_back(parts.scheduler, "spare copies", kSparesMs, [&parts, &lake = lake_] {
    if (!lake.env().cluster.DoesChores()) return Status();
    return ingest::TendSpares(lake.env(), lake.options().warehouse, parts.stopping);
  });
}

void Maintenance::Stop() {
  Parts& parts = *parts_;
  parts.scheduler.BeginShutdown();
  parts.stopping = true;
  parts.Signal();
  parts.chores.clear();
  parts.looks.Stop();
  if (parts.planner) parts.planner->Stop();
  parts.jobs.Stop();
  parts.collector.Stop();
  if (parts.mirrors) parts.mirrors->Stop();
  if (parts.followers) parts.followers->Stop();
}

Result<Json> Maintenance::Submit(const TableName& name, std::string_view task,
                                 const StringMap& parameters) {
  const optimize::Request request = LG_TRY(optimize::ParseRequest(task, parameters));
  const table::TablePtr table = LG_TRY(LoadFor(lake_, name, request));
  LG_TRY(Check(table, request));
  const int64_t id = LG_TRY(Enqueue(parts_->context, table->id, task, parameters, false));
  parts_->jobs.Wake(table->id, task, false);
  return Job(name, id);
}

Result<Json> Maintenance::DryRun(const TableName& name, std::string_view task,
                                 const StringMap& parameters) {
  const optimize::Request request = LG_TRY(optimize::ParseRequest(task, parameters));
  const table::TablePtr table = LG_TRY(LoadFor(lake_, name, request));
  LG_TRY(Check(table, request));
  const optimize::Work work =
      LG_TRY(optimize::DryRun(parts_->foreground, table->id, request, false));
  return Json{{"task", task},
              {"status", "dry-run"},
              {"result", work.report},
              {"fingerprint", work.fingerprint}};
}

Result<Json> Maintenance::Await(const TableName& name, int64_t job_id,
                                const std::function<bool()>& gives_up) {
  const int64_t table_id = LG_TRY(lake_.tables().Load(name))->id;
  while (true) {
    const uint64_t seen = parts_->signals;
    const state::Job job = LG_TRY(
        lake_.env().database.Read([&](state::Sql& sql) { return GetJob(sql, table_id, job_id); }));
    if (job.error) {
      // A kind that clients retry would have them ask about the same failed job again.
      const ErrorKind kind =
          job.error->kind < ErrorKind::kOverloaded ? job.error->kind : ErrorKind::kInternal;
      return Fail(kind, "job {} failed: {}", job.id, job.error->message);
    }
    if (job.is_finished() || gives_up()) return optimize::ToJson(job);
    LG_TRY(parts_->context.CheckRunning());
    std::unique_lock lock(parts_->mutex);
    parts_->changed.wait_until(lock, DeadlineIn(kPollMs), [&] { return parts_->signals != seen; });
  }
}

Result<Json> Maintenance::Job(const TableName& name, int64_t job_id) {
  const int64_t table_id = LG_TRY(lake_.tables().Load(name))->id;
  return optimize::ToJson(LG_TRY(
      lake_.env().database.Read([&](state::Sql& sql) { return GetJob(sql, table_id, job_id); })));
}

Result<Json> Maintenance::Jobs(const TableName& name) {
  const int64_t table_id = LG_TRY(lake_.tables().Load(name))->id;
  Json jobs = Json::array();
  for (const state::Job& job : LG_TRY(
           lake_.env().database.Read([&](state::Sql& sql) { return ListJobs(sql, table_id); }))) {
    jobs.push_back(optimize::ToJson(job));
  }
  return Json{{"jobs", std::move(jobs)}};
}

Result<Json> Maintenance::DeleteRows(const TableName& name, std::string_view where,
                                     std::string_view author, bool dry_run) {
  const int64_t table_id = LG_TRY(lake_.LoadWhole(name))->id;
  const auto turn = LG_TRY(parts_->TakeEditingTurn());
  return ReportOf(LG_TRY(DeleteWhere(parts_->foreground, table_id, where, author, dry_run)),
                  dry_run);
}

Result<Json> Maintenance::Revert(const TableName& name, const optimize::RevertRequest& request) {
  const int64_t table_id = LG_TRY(lake_.LoadWhole(name))->id;
  const auto turn = LG_TRY(parts_->TakeEditingTurn());
  const optimize::Reverted reverted =
      LG_TRY(optimize::Revert(parts_->foreground, table_id, request));
  Json report = ReportOf(reverted.edited, request.dry_run);
  report["added-rows"] = reverted.added_rows;
  report["skipped-rows"] = reverted.skipped_rows;
  report["previous-snapshot-id"] = reverted.previous_id;
  return report;
}

interop::Mirrors& Maintenance::mirrors() { return *parts_->mirrors; }

Result<Json> Maintenance::Verify(const TableName& name) {
  return gc::Verify(parts_->foreground, LG_TRY(lake_.tables().Load(name))->id);
}

Result<Json> Maintenance::Health(const TableName& name) {
  const int64_t table_id = LG_TRY(lake_.tables().Load(name))->id;
  Json health = LG_TRY(DescribeHealth(parts_->foreground, parts_->collector, table_id));
  if (!parts_->is_automatic && health["mode"] == "auto") health["mode"] = "auto, if a worker runs";
  return health;
}

}  // namespace lakegate::server
