#include "optimize/runner.h"

#include "base/log.h"
#include "cluster/cluster.h"
#include "optimize/spark/hand_off.h"
#include "state/leases.h"

namespace lakegate::optimize {
namespace {

using state::Job;
using state::JobStatus;
using state::Sql;

// A runner's id tells what it is. A server that is alone needs no lease, a node has its process's
// id and its lease, and a worker renews its jobs.
constexpr int64_t kServerId = 1;
constexpr int64_t kWorkerBit = 2;
constexpr int64_t kLeaseMs = 10 * kSecondMs;
// A job that keeps ending its process must not keep the server down.
constexpr int64_t kMaxAttempts = 5;
// Each transaction that adds a job waits its turn under this key, so that no two take the same id.
constexpr int64_t kJobIdsKey = -3;
constexpr int64_t kMaxUnfinishedPerTable = 32;

bool NeedsIntake(std::string_view task) {
  return task == NameOf(Task::kRetype) || task == NameOf(Task::kErase);
}

bool RewritesRows(const Job& job) { return Runner::KindOf(job.task) == Runner::Kind::kRows; }

Json ProgressOf(const Job& job) {
  return ParseJson(job.progress)
      .value_or(Json{{"report", Json::object()}, {"notes", Json::object()}});
}

Runner::Kind PresentKindOf(const Context& context, const Job& job) {
  if (!RewritesRows(job)) return Runner::Kind::kMetadata;
  const bool is_for_spark =
      context.spark != nullptr && SparkHandOff::IsAssigned(ProgressOf(job)["notes"]);
  return is_for_spark ? Runner::Kind::kSpark : Runner::Kind::kRows;
}

bool IsRunBy(const Job& job, int64_t runner) {
  return job.status == JobStatus::kRunning && job.runner == runner;
}

int64_t RunnerId(const Context& context) {
  if (context.is_worker) return context.env().random.PositiveId() | kWorkerBit;
  const cluster::Cluster& cluster = context.env().cluster;
  return cluster.is_shared() ? cluster.process_id() : kServerId;
}

}  // namespace

Result<int64_t> Enqueue(const Context& context, int64_t table_id, std::string_view task,
                        const StringMap& parameters, bool automatic) {
  const Job job{.table_id = table_id,
                .task = std::string(task),
                .parameters = ToText({{"parameters", parameters}}),
                .automatic = automatic,
                .created_ms = context.NowMs()};
  return context.database().Write([&](Sql& sql) -> Result<int64_t> {
    sql.QueueFor(kJobIdsKey);
    LG_TRY(GetEntry(sql, table_id));
    int64_t unfinished = 0;
    for (const Job& other : LG_TRY(ListJobs(sql, table_id))) {
      if (other.is_finished()) continue;
      if (automatic && other.task == task) return other.id;
      ++unfinished;
    }
    if (unfinished < kMaxUnfinishedPerTable) return InsertJob(sql, job);
    return Fail(ErrorKind::kOverloaded, "{} jobs wait for this table already", unfinished);
  });
}

Result<Work> DryRun(const Context& context, int64_t table_id, const Request& request,
                    bool automatic) {
  Work work{
      {.table_id = table_id, .automatic = automatic, .created_ms = context.NowMs()}, request, true};
  LG_TRY(RunStep(context, work));
  return work;
}

Json ToJson(const Job& job) {
  constexpr const char* kStatuses[] = {"queued", "running", "done", "failed"};
  Json json = {{"job", job.id},
               {"task", job.task},
               {"automatic", job.automatic},
               {"status", kStatuses[std::to_underlying(job.status)]},
               {"created", FormatTime(job.created_ms)},
               {"updated", FormatTime(job.updated_ms)},
               {"result", ProgressOf(job)["report"]}};
  if (job.error) json["error"] = job.error->message;
  return json;
}

Runner::Runner(const Context& context, gc::Collector* collector, bool takes_automatic,
               const Intake* intake)
    : context_(context),
      collector_(collector),
      intake_(intake),
      takes_automatic_(takes_automatic),
      id_(RunnerId(context)) {}

Result<bool> Runner::IsHeldByAnother(Sql& sql, const Job& job) const {
  // One that is marked as ours was cut off, since no other thread runs this kind for this table.
  if (job.status != JobStatus::kRunning || job.runner == id_) return false;
  if (job.runner == kServerId) return context_.is_worker;
  if ((job.runner & kWorkerBit) == 0) return IsNodeProcess(sql, job.runner);
  return context_.NowMs() - job.updated_ms < kLeaseMs;
}

Runner::Kind Runner::KindOf(std::string_view task) {
  const Result<Request> request = ParseRequest(task, {});
  return NeedsIntake(task) || (request && request->rewrites_rows()) ? Kind::kRows : Kind::kMetadata;
}

bool Runner::MayTake(std::string_view task, bool automatic, bool for_server) const {
  if (NeedsIntake(task) && intake_ == nullptr) return false;
  return for_server ? !context_.is_worker : takes_automatic_ || !automatic;
}

Result<std::vector<state::WaitingTask>> Runner::WaitingTasks() {
  auto tasks = LG_TRY(context_.database().Read(state::ListWaitingTasks));
  std::erase_if(tasks, [&](const state::WaitingTask& task) {
    return task.runner != id_ && !(MayTake(task.task, task.automatic, task.for_server) &&
                                   context_.env().cluster.Leads(task.table_id));
  });
  return tasks;
}

Result<std::vector<Job>> Runner::Available(Sql& sql, int64_t table_id, Kind kind) const {
  std::vector<Job> jobs = LG_TRY(ListUnfinishedJobs(sql, table_id));
  std::erase_if(jobs,
                [&](const Job& job) { return RewritesRows(job) == (kind == Kind::kMetadata); });
  bool is_busy = false;
  for (const Job& job : jobs) {
    const bool runs_as_other_kind = IsRunBy(job, id_) && PresentKindOf(context_, job) != kind;
    is_busy = is_busy || runs_as_other_kind || LG_TRY(IsHeldByAnother(sql, job));
  }
  std::erase_if(jobs, [&](const Job& job) {
    if (PresentKindOf(context_, job) != kind) return true;
    return !IsRunBy(job, id_) && (is_busy || !MayTake(job.task, job.automatic, job.for_server));
  });
  return jobs;
}

Result<std::optional<Job>> Runner::Claim(int64_t table_id, Kind kind) {
  const auto seen =
      LG_TRY(context_.database().Read([&](Sql& sql) { return Available(sql, table_id, kind); }));
  const auto wanted = std::ranges::find_if(seen, [&](const Job& job) {
    return IsRunBy(job, id_) || context_.env().cluster.Leads(job.table_id);
  });
  if (wanted == seen.end()) return std::nullopt;
  return context_.database().Write([&](Sql& sql) -> Result<std::optional<Job>> {
    std::vector<Job> jobs = LG_TRY(Available(sql, table_id, kind));
    const auto job = std::ranges::find(jobs, wanted->id, &Job::id);
    if (job == jobs.end()) return std::nullopt;
    job->status = JobStatus::kRunning;
    job->updated_ms = context_.NowMs();
    ++job->attempts;
    LG_TRY(UpdateJob(sql, *job, std::exchange(job->runner, id_)));
    return std::move(*job);
  });
}

Result<bool> Runner::Step(Work& work) {
  const Job& job = work.job;
  if (job.attempts > kMaxAttempts) {
    return Fail(ErrorKind::kInternal, "it was started {} times and never got further",
                kMaxAttempts);
  }
  const Json parameters = LG_TRY(ParseJson(job.parameters));
  work.request = LG_TRY(ParseRequest(job.task, LG_TRY(Get<StringMap>(parameters, "parameters"))));
  if (job.automatic && !work.request.rewrites_rows() &&
      !LG_TRY(context_.committer.Head(job.table_id))->settings.automatic_maintenance) {
    return true;
  }
  const bool done = LG_TRY(RunStep(context_, work));
  // Whoever asked for the job expects the files that are due to be gone.
  if (collector_ != nullptr && !job.automatic && !work.request.rewrites_rows() &&
      work.request.task != Task::kErase) {
    const Status collected = collector_->Collect(job.table_id);
    if (work.request.task == Task::kRemoveOrphans) LG_TRY(collected);
  }
  return done;
}

Result<bool> Runner::RunStepOf(int64_t table_id, Kind kind) {
  if (context_.stopping) return false;
  const std::optional<Job> claimed = LG_TRY(Claim(table_id, kind));
  if (!claimed) return false;
  Json progress = ProgressOf(*claimed);
  Work work{.job = *claimed,
            .report = std::move(progress["report"]),
            .notes = std::move(progress["notes"]),
            .intake = intake_};
  const Result<bool> done = Step(work);

  Job& job = work.job;
  // The last allowed attempt fails with the real cause. A further one could only say that the job
  // has been started too often.
  const bool is_busy = FailedWith(done, ErrorKind::kOverloaded) && job.attempts < kMaxAttempts;
  const bool is_put_off = is_busy || (!done && context_.stopping);
  job.for_server = is_busy;
  job.status = is_put_off || done == false ? JobStatus::kQueued
               : done                      ? JobStatus::kDone
                                           : JobStatus::kFailed;
  if (!is_busy) job.attempts = 0;
  if (job.status == JobStatus::kFailed) job.error = done.error();
  if (job.is_finished()) work.notes = Json::object();
  // The filter of an erasure holds the very values that were to go.
  const bool forgets = job.is_finished() && job.task == NameOf(Task::kErase);
  if (forgets) job.parameters = "{}";
  job.progress = ToText({{"report", work.report}, {"notes", work.notes}});
  job.updated_ms = context_.NowMs();
  const Status saved =
      context_.database().Write([&](Sql& sql) { return UpdateJob(sql, job, id_); });
  // Another runner has it, or its table was dropped.
  if (FailedWith(saved, ErrorKind::kConflict)) return true;
  if (forgets) std::ignore = context_.database().Scrub();
  if (job.error) LogWarning("{} (job {}) failed: {}", job.task, job.id, job.error->message);
  LG_TRY(saved);
  return true;
}

Status Runner::RenewLeases() {
  return context_.database().Write([&](Sql& sql) { return TouchJobs(sql, id_, context_.NowMs()); });
}

}  // namespace lakegate::optimize
