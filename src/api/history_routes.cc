#include "api/history_routes.h"

#include "api/parameters.h"
#include "api/table_parameter.h"
#include "base/text.h"
#include "optimize/edit/erase.h"
#include "optimize/edit/revert.h"
#include "scan/query.h"
#include "server/backup.h"
#include "server/history.h"
#include "state/dropped.h"

namespace lakegate::api {
namespace {

using catalog::TableName;
using server::Lake;
using server::Maintenance;

constexpr int kErasureAccepted = 202;
constexpr int64_t kMaxDroppedListed = 10'000;

// A request's table and query. A dry run is noted for the audit log.
struct Asked {
  static Result<Asked> From(const Request& request, ParameterNames known) {
    LG_TRY(CheckQuery(request.query, known));
    Asked asked{LG_TRY(TableOf(request)), request.query};
    asked.dry_run = LG_TRY(TakeSwitch(asked.query, "dry-run"));
    if (asked.dry_run) request.audit.detail = "dry-run";
    return asked;
  }

  Result<table::When> TakeWhen() {
    table::When when{TakeOption(query, "snapshot")};
    if (const auto time = TakeOption(query, "as-of"))
      when.as_of_ms = LG_TRY(scan::ParseTimeMs(*time));
    return when;
  }

  Result<std::optional<int64_t>> TakeIfHead() {
    const auto text = TakeOption(query, "if-head");
    if (!text) return std::nullopt;
    if (const auto id = ParseInteger(*text)) return id;
    return Invalid("if-head must be a snapshot's id, not '{}'", Excerpt(*text));
  }

  TableName table;
  StringMap query;
  bool dry_run = false;
};

// The commit of a change of rows has stored its own audit entry.
Response EditReply(const Request& request, const Json& report) {
  request.audit.is_stored = Member(report, "snapshot-id") != nullptr;
  return JsonResponse(report);
}

Result<Response> GetHistory(Lake& lake, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"as-of", "limit", "removals"}));
  table::HistoryQuery query{.until_ms = LG_TRY(asked.TakeWhen()).as_of_ms.value_or(INT64_MAX),
                            .only_removals = LG_TRY(TakeSwitch(asked.query, "removals"))};
  if (const auto limit = TakeOption(asked.query, "limit"))
    query.limit = ParseInteger(*limit).value_or(0);
  if (query.limit < 1 || query.limit > table::kMaxRecalledVersions)
    return Invalid("limit must be from 1 to {}; use as-of to go further back",
                   table::kMaxRecalledVersions);
  return JsonResponse(LG_TRY(server::DescribeHistory(lake, asked.table, query)));
}

Result<Response> PostRollback(Lake& lake, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"snapshot", "as-of", "if-head", "dry-run"}));
  const auto if_head = LG_TRY(asked.TakeIfHead());
  const Json report =
      LG_TRY(server::Rollback(lake, asked.table, LG_TRY(asked.TakeWhen()), asked.dry_run, if_head));
  if (!asked.dry_run) {
    request.audit.detail = fmt::format(
        "from snapshot {} to {}; rows from {} to {}", ToText(report["previous-snapshot-id"]),
        ToText(report["snapshot-id"]), ToText(report["previous-rows"]), ToText(report["rows"]));
  }
  return JsonResponse(report);
}

Result<Response> PostTag(Lake& lake, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"name", "snapshot", "as-of", "retain", "dry-run"}));
  const std::string name = TakeOption(asked.query, "name").value_or("");
  std::optional<int64_t> retain_ms;
  if (const auto retain = TakeOption(asked.query, "retain"))
    retain_ms = LG_TRY(WithContext(ParseDurationMs(*retain), "retain"));
  if (!asked.dry_run) request.audit.detail = name;
  return JsonResponse(LG_TRY(
      server::Tag(lake, asked.table, name, LG_TRY(asked.TakeWhen()), retain_ms, asked.dry_run)));
}

Result<Response> PostRevert(Maintenance& maintenance, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"snapshot", "skip-conflicts", "if-head", "dry-run"}));
  const auto id = ParseInteger(TakeOption(asked.query, "snapshot").value_or(""));
  if (!id)
    return Invalid("give snapshot=ID, the commit to take back; `lakegate history` lists them");
  const bool skips = LG_TRY(TakeSwitch(asked.query, "skip-conflicts"));
  const auto if_head = LG_TRY(asked.TakeIfHead());
  return EditReply(request,
                   LG_TRY(maintenance.Revert(
                       asked.table, {*id, request.caller->name(), skips, asked.dry_run, if_head})));
}

Result<Response> DeleteRows(Maintenance& maintenance, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"where", "dry-run"}));
  return EditReply(request, LG_TRY(maintenance.DeleteRows(
                                asked.table, TakeOption(asked.query, "where").value_or(""),
                                request.caller->name(), asked.dry_run)));
}

// The filter goes into no log, since it holds the values that are to go.
Result<Response> PostErase(Lake& lake, Maintenance& maintenance, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"where", "wait", "dry-run"}));
  const int64_t table_id = LG_TRY(lake.tables().Load(asked.table))->id;
  for (const state::Entry& clone : LG_TRY(optimize::ClonesToErase(lake.env().database, table_id))) {
    LG_TRY(WithContext(
        request.Require(access::Level::kAdmin, {catalog::FromStored(clone.space), clone.name}),
        "an erasure changes the table's clones too"));
  }
  const StringMap parameters = {{"where", TakeOption(asked.query, "where").value_or("")},
                                {"author", request.caller->name()}};
  if (asked.dry_run)
    return JsonResponse(LG_TRY(maintenance.DryRun(asked.table, "erase", parameters)));
  asked.query.emplace("wait", "true");
  const bool waits = LG_TRY(TakeSwitch(asked.query, "wait"));
  const Json job = LG_TRY(maintenance.Submit(asked.table, "erase", parameters));
  const int64_t job_id = LG_TRY(Get<int64_t>(job, "job"));
  request.audit.detail = fmt::format("job {}", job_id);
  if (!waits) return JsonResponse(job, kErasureAccepted);
  return JsonResponse(
      LG_TRY(maintenance.Await(asked.table, job_id, [&] { return request.IsAbandoned(); })));
}

Response TableMade(const TableName& name, const table::TableVersion& table) {
  const iceberg::SnapshotPtr head = table.metadata.current_snapshot();
  return JsonResponse({{"table", ToString(name)},
                       {"location", table.metadata.location},
                       {"snapshot-id", head ? Json(head->id) : Json()}});
}

Result<Response> GetDropped(Lake& lake, const Request& request) {
  LG_TRY(CheckQuery(request.query));
  const auto all = LG_TRY(lake.env().database.Read([&](state::Sql& sql) {
    return state::ListRecoverable(sql, lake.env().clock.NowMs(), kMaxDroppedListed + 1);
  }));
  Json tables = Json::array();
  for (const state::DroppedTable& dropped : all | std::views::take(kMaxDroppedListed)) {
    const TableName name{catalog::FromStored(dropped.entry.space), dropped.entry.name};
    if (!request.caller->May(access::Level::kRead, name)) continue;
    tables.push_back({{"table", ToString(name)},
                      {"location", dropped.entry.location},
                      {"dropped", FormatTime(dropped.dropped_ms)},
                      {"until", FormatTime(dropped.due_ms)},
                      {"purge", dropped.purges}});
  }
  return JsonResponse(
      {{"tables", std::move(tables)}, {"truncated", std::ssize(all) > kMaxDroppedListed}});
}

Result<Response> PostUndrop(Lake& lake, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"as"}));
  TableName name = asked.table;
  if (const auto other = TakeOption(asked.query, "as")) {
    name = LG_TRY(catalog::ParseTableName(*other));
    LG_TRY(request.Require(access::Level::kWrite, name));
  }
  return TableMade(name, *LG_TRY(lake.tables().Undrop(asked.table, name)));
}

Result<Response> PostClone(Lake& lake, const Request& request) {
  Asked asked = LG_TRY(Asked::From(request, {"source"}));
  const TableName source = LG_TRY(WithContext(
      catalog::ParseTableName(TakeOption(asked.query, "source").value_or("")), "source"));
  LG_TRY(request.Require(access::Level::kRead, source));
  request.audit.detail = "of " + ToString(source);
  return TableMade(asked.table, *LG_TRY(lake.tables().Clone(
                                    asked.table, *LG_TRY(lake.LoadWhole(source)), source)));
}

Result<Response> PostBackup(Lake& lake, const Request& request) {
  LG_TRY(CheckQuery(request.query));
  const auto backup = std::make_shared<FileDescriptor>(
      LG_TRY(server::MakeBackup(lake.options(), lake.env().store)));
  return Response{.headers = {{"Content-Type", "application/vnd.sqlite3"}},
                  .stream = [backup](ByteSink& sink) { return server::SendBackup(*backup, sink); }};
}

}  // namespace

void AddHistoryRoutes(Router& router, Lake& lake, Maintenance& maintenance) {
  const auto add = [&](std::string_view method, const char* suffix, Need need, auto handler,
                       auto&... parts) {
    router.Add(method, std::string("/api/v1/tables/{table}") + suffix, need,
               std::bind_front(handler, std::ref(parts)...));
  };
  add("GET", "/history", Need::kRead, GetHistory, lake);
  add("POST", "/rollback", Need::kWrite, PostRollback, lake);
  add("POST", "/tags", Need::kWrite, PostTag, lake);
  add("POST", "/revert", Need::kWrite, PostRevert, maintenance);
  add("DELETE", "/rows", Need::kWrite, DeleteRows, maintenance);
  add("POST", "/erase", Need::kAdmin, PostErase, lake, maintenance);
  add("POST", "/undrop", Need::kAdmin, PostUndrop, lake);
  add("POST", "/clone", Need::kWrite, PostClone, lake);
  router.Add("GET", "/api/v1/dropped-tables", Need::kSignIn,
             std::bind_front(GetDropped, std::ref(lake)));
  router.Add("POST", "/api/v1/backup", Need::kServerAdmin,
             std::bind_front(PostBackup, std::ref(lake)));
}

}  // namespace lakegate::api
