#include "api/maintenance_routes.h"

#include "api/parameters.h"
#include "api/table_parameter.h"
#include "base/text.h"
#include "server/describe.h"
#include "storage/s3/versioning.h"
#include "storage/uri.h"

namespace lakegate::api {
namespace {

using catalog::TableName;
using server::Maintenance;

constexpr int kAccepted = 202;
// So that a client which follows a long job can tell it from a dead connection.
constexpr int64_t kMaxPollMs = kMinuteMs;

Result<Response> Await(Maintenance& maintenance, const Request& request, int64_t job_id,
                       Deadline deadline) {
  const TableName name = LG_TRY(TableOf(request));
  return JsonResponse(LG_TRY(maintenance.Await(
      name, job_id, [&] { return HasPassed(deadline) || request.IsAbandoned(); })));
}

// A writer may only hasten what the table's rules would do anyway. The files that remove-orphans
// takes may be another writer's work in progress.
Result<bool> GoesBeyondTheRules(server::Lake& lake, const TableName& name, std::string_view task,
                                const StringMap& parameters) {
  if (!task.starts_with("expire-")) return task == "remove-orphans";
  const bool has_own_rules = parameters.size() > parameters.count("if-fingerprint");
  return has_own_rules || !LG_TRY(lake.tables().Load(name))->settings.automatic_maintenance;
}

Result<Response> StartTask(server::Lake& lake, Maintenance& maintenance, const Request& request) {
  const TableName name = LG_TRY(TableOf(request));
  const std::string& task = request.parameters.at("task");
  if (task == "erase") return Invalid("erase is no maintenance task; use `lakegate erase`");
  StringMap parameters = request.query;
  const bool waits = LG_TRY(TakeSwitch(parameters, "wait"));
  if (LG_TRY(TakeSwitch(parameters, "dry-run"))) {
    request.audit.detail = task + " dry-run";
    return JsonResponse(LG_TRY(maintenance.DryRun(name, task, parameters)));
  }
  if (const Status is_admin = request.Require(access::Level::kAdmin, name);
      !is_admin && LG_TRY(GoesBeyondTheRules(lake, name, task, parameters))) {
    LG_TRY(WithContext(is_admin, "this task deletes more than the table's rules do"));
  }
  const Json job = LG_TRY(maintenance.Submit(name, task, parameters));
  if (!waits) return JsonResponse(job, kAccepted);
  return Await(maintenance, request, LG_TRY(Get<int64_t>(job, "job")), Deadline::max());
}

Result<Response> GetJob(Maintenance& maintenance, const Request& request) {
  const std::string& text = request.parameters.at("job");
  const std::optional<int64_t> job_id = ParseInteger(text);
  if (!job_id) return Invalid("'{}' is not a job's number", Excerpt(text));
  StringMap query = request.query;
  const bool waits = LG_TRY(TakeSwitch(query, "wait"));
  LG_TRY(CheckQuery(query));
  if (waits) return Await(maintenance, request, *job_id, DeadlineIn(kMaxPollMs));
  return JsonResponse(LG_TRY(maintenance.Job(LG_TRY(TableOf(request)), *job_id)));
}

}  // namespace

void AddMaintenanceRoutes(Router& router, server::Lake& lake, Maintenance& maintenance) {
  const std::string table = "/api/v1/tables/{table}";
  router.Add("POST", table + "/maintenance/{task}", Need::kWrite,
             [&](const Request& request) { return StartTask(lake, maintenance, request); });
  router.Add("GET", table + "/jobs/{job}", Need::kRead,
             [&](const Request& request) { return GetJob(maintenance, request); });
  router.Add("GET", table + "/jobs", Need::kRead, [&](const Request& request) -> Result<Response> {
    return JsonResponse(LG_TRY(maintenance.Jobs(LG_TRY(TableOf(request)))));
  });
  router.Add("GET", table + "/verify", Need::kRead,
             [&](const Request& request) -> Result<Response> {
               return JsonResponse(LG_TRY(maintenance.Verify(LG_TRY(TableOf(request)))));
             });
  router.Add("GET", table, Need::kRead, [&](const Request& request) -> Result<Response> {
    const TableName name = LG_TRY(TableOf(request));
    Json description = LG_TRY(server::Describe(lake, name));
    description["maintenance"] = LG_TRY(maintenance.Health(name));
    storage::ObjectStore::Counters counters = lake.env().store.counters();
    const std::string location = storage::CanonicalUri(description.value("location", ""));
    for (const auto& [bucket, count] : counters[storage::kKeptVersions]) {
      if (storage::IsWithin(location, "s3://" + bucket))
        description["warnings"].push_back(storage::VersioningNotice(bucket));
    }
    return JsonResponse(description);
  });
}

}  // namespace lakegate::api
