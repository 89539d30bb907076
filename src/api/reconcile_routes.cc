#include "api/reconcile_routes.h"

#include "api/parameters.h"
#include "api/table_parameter.h"
#include "gc/losses.h"
#include "gc/reconcile.h"

namespace lakegate::api {
namespace {

using gc::Settlement;
using state::Sql;

constexpr int64_t kMaxHeldShown = 10'000;

// The work is done on the request's own thread.
gc::Context ContextOf(server::Lake& lake) {
  static const std::atomic<bool> never = false;
  return {lake.committer(), lake.env().manifests, nullptr, never};
}

Result<Response> ReconcileTable(server::Lake& lake, const Request& request) {
  StringMap query = request.query;
  Settlement settlement = Settlement::kNone;
  bool force = false;
  if (request.method == "POST") {
    const bool adopts = LG_TRY(TakeSwitch(query, "adopt"));
    if (adopts == LG_TRY(TakeSwitch(query, "discard")))
      return Invalid("give either adopt=true or discard=true");
    settlement = adopts ? Settlement::kAdopt : Settlement::kDiscard;
    force = LG_TRY(TakeSwitch(query, "force"));
    request.audit.detail = std::string(adopts ? "adopt" : "discard") + (force ? " force" : "");
  }
  LG_TRY(CheckQuery(query));
  const catalog::TableName name = LG_TRY(TableOf(request));
  // The table is not loaded, since its metadata file may be gone.
  const state::Entry entry = LG_TRY(
      lake.env().database.Read([&](Sql& sql) { return Find(sql, name, catalog::Kind::kTable); }));
  return JsonResponse(
      LG_TRY(Reconcile(ContextOf(lake), lake.options().warehouse, entry.id, settlement, force)));
}

Result<Json> ListHeld(Sql& sql) {
  std::set<std::string> names;
  for (const state::Hold& hold : LG_TRY(ListHolds(sql, INT64_MAX, kMaxHeldShown))) {
    const state::Entry entry = LG_TRY(GetEntry(sql, hold.table_id));
    names.insert(ToString(catalog::TableName{catalog::FromStored(entry.space), entry.name}));
  }
  const int64_t restored_to_ms = LG_TRY(FindMark(sql)).value_or(state::Mark()).restored_to_ms;
  return Json{{"held", names},
              {"restored-to-ms", restored_to_ms == 0 ? Json() : Json(restored_to_ms)}};
}

Result<Response> Survey(server::Lake& lake, const Request& request) {
  StringMap query = request.query;
  const bool searches = LG_TRY(TakeSwitch(query, "search"));
  LG_TRY(CheckQuery(query));
  Json json = LG_TRY(lake.env().database.Read(ListHeld));
  if (searches)
    json["unknown"] = LG_TRY(FindUnknownTables(ContextOf(lake), lake.options().warehouse));
  return JsonResponse(json);
}

}  // namespace

void AddReconcileRoutes(Router& router, server::Lake& lake) {
  router.Add("GET", "/api/v1/reconcile", Need::kServerAdmin,
             [&lake](const Request& request) { return Survey(lake, request); });
  for (const char* method : {"GET", "POST"}) {
    router.Add(method, "/api/v1/tables/{table}/reconcile", Need::kServerAdmin,
               [&lake](const Request& request) { return ReconcileTable(lake, request); });
  }
}

}  // namespace lakegate::api
