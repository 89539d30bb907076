#include "state/jobs.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_JOB                                                                          \
  "SELECT id, table_id, task, parameters, automatic, created_ms, status, runner, updated_ms, " \
  "attempts, for_server, instant_ms, progress, error_kind, error FROM jobs "

Result<std::vector<Job>> FromRows(Result<std::vector<Row>> rows) {
  std::vector<Job> jobs;
  for (const Row& row : LG_TRY(std::move(rows))) {
    jobs.push_back({row.Integer(0), row.Integer(1), row.Text(2), row.Text(3), row.Integer(4) != 0,
                    row.Integer(5), static_cast<JobStatus>(row.Integer(6)), row.Integer(7),
                    row.Integer(8), row.Integer(9), row.Integer(10) != 0, row.Integer(11),
                    row.Text(12)});
    if (row.IsNull(13)) continue;
    jobs.back().error = Error{static_cast<ErrorKind>(row.Integer(13)), row.Text(14)};
  }
  return jobs;
}

}  // namespace

Result<int64_t> InsertJob(Sql& sql, const Job& job) {
  const int64_t id = LG_TRY(sql.Query("SELECT MAX(id) FROM jobs")).at(0).Integer(0) + 1;
  LG_TRY(sql.Defer(
      "INSERT INTO jobs (id, table_id, task, parameters, automatic, created_ms, updated_ms) "
      "VALUES ($1, $2, $3, $4, $5, $6, $6)",
      {id, job.table_id, job.task, job.parameters, int64_t{job.automatic}, job.created_ms}));
  return id;
}

Status UpdateJob(Sql& sql, const Job& job, int64_t runner) {
  const Parameter kind = job.error ? Parameter(static_cast<int64_t>(job.error->kind)) : nullptr;
  const Parameter message = job.error ? Parameter(job.error->message) : nullptr;
  const int64_t updated = LG_TRY(sql.Execute(
      "UPDATE jobs SET status = $3, runner = $4, updated_ms = $5, attempts = $6, for_server = $7, "
      "parameters = $13, instant_ms = $8, progress = $9, error_kind = $10, error = $11 "
      "WHERE id = $1 AND runner = $2 AND table_id = $12",
      {job.id, runner, static_cast<int64_t>(job.status), job.runner, job.updated_ms, job.attempts,
       int64_t{job.for_server}, job.instant_ms, job.progress, kind, message, job.table_id,
       job.parameters}));
  if (updated == 0) return Fail(ErrorKind::kConflict, "job {} has been taken over", job.id);
  if (!job.is_finished()) return {};
  return sql.Defer(
      "DELETE FROM jobs WHERE table_id = $1 AND task = $2 AND status >= 2 AND id NOT IN "
      "(SELECT id FROM jobs WHERE table_id = $1 AND task = $2 AND status >= 2 "
      "ORDER BY updated_ms DESC, id DESC LIMIT $3)",
      {job.table_id, job.task, kJobHistoryLength});
}

Status TouchJobs(Sql& sql, int64_t runner, int64_t now_ms) {
  return sql.Defer("UPDATE jobs SET updated_ms = $2 WHERE status = 1 AND runner = $1",
                   {runner, now_ms});
}

Result<Job> GetJob(Sql& sql, int64_t table_id, int64_t id) {
  auto jobs =
      LG_TRY(FromRows(sql.Query(LG_SELECT_JOB "WHERE table_id = $1 AND id = $2", {table_id, id})));
  if (jobs.empty()) return Fail(ErrorKind::kNotFound, "the table has no job {} on record", id);
  return std::move(jobs[0]);
}

Result<std::vector<Job>> ListJobs(Sql& sql, int64_t table_id) {
  return FromRows(sql.Query(LG_SELECT_JOB "WHERE table_id = $1 ORDER BY id DESC", {table_id}));
}

Result<std::vector<Job>> ListUnfinishedJobs(Sql& sql, int64_t table_id) {
  return FromRows(sql.Query(
      LG_SELECT_JOB
      "WHERE table_id = $1 AND status + 0 < 2 ORDER BY status DESC, automatic, updated_ms, id",
      {table_id}));
}

Result<std::vector<WaitingTask>> ListWaitingTasks(Sql& sql) {
  std::vector<WaitingTask> tasks;
  for (const Row& row : LG_TRY(sql.Query(
           "SELECT table_id, task, automatic, for_server, CASE WHEN status = 1 THEN runner END "
           "FROM jobs WHERE status < 2")))
    tasks.push_back(
        {row.Integer(0), row.Text(1), row.Integer(2) != 0, row.Integer(3) != 0, row.Integer(4)});
  return tasks;
}

Result<int64_t> LastJobChangeMs(Sql& sql, std::string_view task) {
  return IntegerOrZero(
      sql.Query("SELECT coalesce(max(updated_ms), 0) FROM jobs WHERE task = $1", {task}));
}

}  // namespace lakegate::state
