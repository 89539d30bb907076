#include "api/access_check.h"

#include "api/otlp_routes.h"
#include "api/table_parameter.h"
#include "api/writers/writer_routes.h"
#include "base/text.h"
#include "sources/otlp/logs.h"

namespace lakegate::api {
namespace {

using access::Level;
using access::Outcome;

// Any other route is logged by its method and pattern.
constexpr std::pair<std::string_view, std::string_view> kActions[] = {
    {"POST /api/v1/tables/{table}/rows", "ingest"},
    {"POST /api/v1/tables/{table}/debezium", "ingest"},
    {"POST /api/v1/namespaces/{namespace}/debezium", "ingest"},
    {"POST /otlp/v1/logs", "ingest"},
    {"POST /api/v1/tables/{table}/dead-letters/retry", "retry-dead-letters"},
    {"POST /api/v1/tables/{table}/replay", "replay"},
    {"POST /api/v1/tables/{table}/discard", "discard"},
    {"POST /api/v1/tables/{table}/maintenance/{task}", "maintain"},
    {"PUT /api/v1/tables/{table}/consumers/{name}", "move-consumer"},
    {"DELETE /api/v1/tables/{table}/consumers/{name}", "delete-consumer"},
    {"POST /api/v1/tables/{table}/import", "import"},
    {"POST /api/v1/tables/{table}/take-over", "take-over"},
    {"POST /api/v1/tables/{table}/rollback", "rollback"},
    {"POST /api/v1/tables/{table}/tags", "tag"},
    {"POST /api/v1/tables/{table}/revert", "revert"},
    {"DELETE /api/v1/tables/{table}/rows", "delete"},
    {"POST /api/v1/tables/{table}/erase", "erase"},
    {"POST /api/v1/tables/{table}/undrop", "undrop-table"},
    {"POST /api/v1/tables/{table}/clone", "clone-table"},
    {"POST /api/v1/backup", "backup"},
    {"POST /api/v1/sql", "sql"},
    {"POST /v1/namespaces/{namespace}/tables/{table}/unregister", "unregister-table"},
    {"POST /api/v1/tables/{table}/reconcile", "reconcile"},
    {"POST /api/v1/namespaces/{namespace}/locks/{name}", "take-lock"},
    {"POST /api/v1/namespaces/{namespace}/locks/{name}/renew", "renew-lock"},
    {"POST /api/v1/namespaces/{namespace}/locks/{name}/release", "release-lock"},
    {"POST /api/v1/sources", "add-source"},
    {"POST /api/v1/sources/{name}/pause", "pause-source"},
    {"POST /api/v1/sources/{name}/resume", "resume-source"},
    {"POST /api/v1/sources/{name}/seek", "seek-source"},
    {"POST /api/v1/sources/{name}/check", "check-source"},
    {"POST /api/v1/sources/{name}/resync", "resync-source"},
    {"PUT /api/v1/sources/{name}", "change-source"},
    {"DELETE /api/v1/sources/{name}", "remove-source"},
    {"POST /api/v1/transactions", "open-transaction"},
    {"POST /api/v1/transactions/{id}/prepare", "prepare-transaction"},
    {"POST /api/v1/transactions/{id}/commit", "commit-transaction"},
    {"POST /api/v1/transactions/{id}/abort", "abort-transaction"},
    {"POST /api/v1/principals", "create-principal"},
    {"POST /api/v1/principals/{name}/rotate", "rotate-token"},
    {"DELETE /api/v1/principals/{name}", "drop-principal"},
    {"POST /api/v1/grants", "grant"},
    {"DELETE /api/v1/grants", "revoke"},
    {"POST /api/v1/limits", "set-limit"},
    {"DELETE /api/v1/limits", "remove-limit"},
    {"POST /v1/namespaces", "create-namespace"},
    {"POST /v1/namespaces/{namespace}/properties", "alter-namespace"},
    {"DELETE /v1/namespaces/{namespace}", "drop-namespace"},
    {"POST /v1/namespaces/{namespace}/tables", "create-table"},
    {"POST /v1/namespaces/{namespace}/register", "register-table"},
    {"POST /v1/namespaces/{namespace}/tables/{table}", "commit"},
    {"POST /v1/transactions/commit", "commit"},
    {"POST /paimon/v1/lake/databases", "create-namespace"},
    {"DELETE /paimon/v1/lake/databases/{namespace}", "drop-namespace"},
    {"POST /paimon/v1/lake/databases/{namespace}/tables", "create-table"},
    {"POST /paimon/v1/lake/tables/rename", "rename-table"},
    {"DELETE /paimon/v1/lake/databases/{namespace}/tables/{table}", "drop-table"},
    {"POST /paimon/v1/lake/databases/{namespace}/tables/{table}/commit", "commit"},
    {"POST /api/2.1/unity-catalog/delta/v1/catalogs/{catalog}/schemas/{namespace}/tables/{table}",
     "commit"},
    {"POST /v1/tables/rename", "rename-table"},
    {"DELETE /v1/namespaces/{namespace}/tables/{table}", "drop-table"},
    {"POST /v1/namespaces/{namespace}/views", "create-view"},
    {"POST /v1/namespaces/{namespace}/register-view", "register-view"},
    {"POST /v1/namespaces/{namespace}/views/{view}", "alter-view"},
    {"POST /v1/views/rename", "rename-view"},
    {"DELETE /v1/namespaces/{namespace}/views/{view}", "drop-view"},
};

bool IsCatalogRoute(const Request& request) {
  const std::string& pattern = request.route->pattern;
  return pattern.starts_with("/v1/") || pattern.starts_with(kPaimonRoot) ||
         pattern.starts_with(kUnityRoot);
}

// Java clients before 1.12 send a space as a plus sign, and every client sends a plus as %2B.
Result<std::string> CatalogPart(const Request& request, std::string_view name) {
  const auto found = request.raw_parameters.find(name);
  return found == request.raw_parameters.end() ? ""
                                               : PercentDecode(found->second, PlusSign::kSpace);
}

Response Unauthenticated(const Error& error) {
  if (error.kind != ErrorKind::kForbidden) return ErrorResponse(error);
  Response response = ErrorResponse(401, "NotAuthorizedException", error.message);
  response.headers.emplace_back("WWW-Authenticate", R"(Bearer realm="lakegate")");
  return response;
}

// Spark finds db.events.snapshots by first asking for a table in the namespace db.events, and goes
// on only after a 404. A reader of db.events gets a 404, whether or not there is such a table.
Status HideBeneathTable(const Request& request, const access::Scope& scope) {
  if (!IsCatalogRoute(request) || scope.name.empty() || scope.space.size() < 2) return {};
  const access::Scope table{{scope.space.begin(), scope.space.end() - 1}, scope.space.back()};
  if (!request.caller->May(Level::kRead, table)) return {};
  const bool is_view = request.parameters.contains("view");
  return Fail(is_view ? ErrorKind::kNoSuchView : ErrorKind::kNoSuchTable, "{} does not exist: {}",
              is_view ? "View" : "Table", Excerpt(ToString(scope), 600));
}

Status Authorize(const Request& request) {
  const Need need = request.route->need;
  if (need == Need::kSignIn) return {};
  const access::Scope scope = LG_TRY(ScopeOf(request));
  if (need == Need::kServerAdmin) {
    request.audit.subjects = {access::ScopeText(scope)};
    return request.caller->Require(Level::kAdmin, {});
  }
  if (need != Need::kRead)
    return request.Require(need == Need::kWrite ? Level::kWrite : Level::kAdmin, scope);
  if (request.caller->May(Level::kRead, scope)) return {};
  LG_TRY(HideBeneathTable(request, scope));
  request.audit.subjects = {access::ScopeText(scope)};
  return request.caller->Require(Level::kRead, scope);
}

void RecordRefusal(access::Authority& authority, const Request& request) {
  access::Event event = EventOf(request);
  event.outcome = Outcome::kRefused;
  // A path may hold anything, even a token that was pasted in the wrong place.
  event.detail.clear();
  if (event.subjects.empty()) event.subjects.emplace_back();
  authority.audit().Record(event);
}

}  // namespace

Result<access::Scope> ScopeOf(const Request& request) {
  access::Scope scope;
  if (IsCatalogRoute(request)) {
    if (const std::string space = LG_TRY(CatalogPart(request, "namespace")); !space.empty())
      scope.space = catalog::FromStored(space);
    scope.name = LG_TRY(CatalogPart(request, "table")) + LG_TRY(CatalogPart(request, "view"));
    return scope;
  }
  if (request.route->pattern == kOtlpLogsPath)
    return sources::otlp::TableOf(request.Header(sources::otlp::kTableHeader));
  if (request.parameters.contains("table")) return TableOf(request);
  if (const auto space = request.parameters.find("namespace"); space != request.parameters.end())
    scope.space = LG_TRY(catalog::ParseTableName(space->second + ".table")).space;
  return scope;
}

access::Event EventOf(const Request& request) {
  access::Event event{request.caller->name(), request.route->method + ' ' + request.route->pattern,
                      request.audit.subjects, request.audit.detail};
  for (const auto& [route, action] : kActions) {
    if (route == event.action) event.action = action;
  }
  if (!event.detail.empty()) return event;
  for (const auto& [name, value] : request.parameters) {
    if (name == "catalog" || name == "namespace" || name == "table" || name == "view") continue;
    event.detail += (event.detail.empty() ? "" : " ") + value;
  }
  return event;
}

Middleware CheckAccess(access::Authority& authority) {
  return [&authority, nobody = std::make_shared<const access::Caller>("")](
             Request& request, const Next& next) -> Response {
    if (!authority.is_on()) return next(request);
    request.caller = nobody;
    if (request.route == nullptr || request.route->need == Need::kNothing) return next(request);
    const std::string_view authorization = request.Header("authorization");
    const bool is_for_nodes = request.route->need == Need::kNode;
    if (is_for_nodes && authority.IsNode(authorization)) return next(request);

    Result<access::CallerPtr> caller = authority.Authenticate(authorization);
    if (!caller) return Unauthenticated(caller.error());
    request.caller = *std::move(caller);
    const Status allowed =
        is_for_nodes ? Fail(ErrorKind::kForbidden, "only Lakegate's own nodes may call this")
                     : Authorize(request);
    if (allowed) return next(request);
    if (allowed.error().kind == ErrorKind::kForbidden) RecordRefusal(authority, request);
    return ErrorResponse(allowed.error());
  };
}

Middleware AuditChanges(access::Authority& authority) {
  return [&authority](Request& request, const Next& next) -> Response {
    Response response = next(request);
    if (request.caller->name().empty()) return response;
    if (response.status == 403) RecordRefusal(authority, request);
    const bool may_have_changed = response.status / 100 == 2 || response.status == 500;
    const std::string_view pattern = request.route->pattern;
    const bool only_reads = request.route->method == "GET" || pattern == "/api/v1/sql" ||
                            pattern.ends_with("/plan") || pattern.ends_with("/tasks") ||
                            pattern.ends_with("{plan-id}");
    if (!may_have_changed || only_reads || request.audit.is_stored) return response;

    access::Event event = EventOf(request);
    if (response.status == 500) event.outcome = Outcome::kUnknown;
    authority.audit().Record(event);
    return response;
  };
}

}  // namespace lakegate::api
