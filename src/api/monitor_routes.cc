#include "api/monitor_routes.h"

#include "api/parameters.h"
#include "api/table_parameter.h"
#include "base/text.h"

namespace lakegate::api {
namespace {

Result<server::Monitor::Viewer> ViewerOf(const Request& request) {
  StringMap query = request.query;
  const auto may_read = [&caller = *request.caller](const catalog::TableName& name) {
    return caller.May(access::Level::kRead, name);
  };
  return server::Monitor::Viewer{may_read, LG_TRY(TakeSwitch(query, "cluster"))};
}

Result<Response> GetOverview(const server::Monitor& monitor, const Request& request) {
  LG_TRY(CheckQuery(request.query, {"since", "cluster"}));
  StringMap query = request.query;
  const std::string since = TakeOption(query, "since").value_or("0");
  const std::optional<int64_t> since_ms = ParseInteger(since);
  if (!since_ms) return Invalid("since is in milliseconds since 1970, not '{}'", Excerpt(since));
  return JsonResponse(LG_TRY(monitor.Overview(*since_ms, LG_TRY(ViewerOf(request)))));
}

Result<Response> GetTablePage(const server::Monitor& monitor, const Request& request) {
  LG_TRY(CheckQuery(request.query, {"match", "after", "limit", "cluster"}));
  StringMap query = request.query;
  server::TableSearch search{query["match"], query["after"]};
  if (query.contains("limit")) search.limit = ParseInteger(query["limit"]).value_or(0);
  return JsonResponse(LG_TRY(monitor.Tables(search, LG_TRY(ViewerOf(request)))));
}

Result<Response> GetActivity(const server::Monitor& monitor, const Request& request) {
  return JsonResponse(
      LG_TRY(monitor.Activity(LG_TRY(TableOf(request)), LG_TRY(ViewerOf(request)))));
}

Result<Response> GiveFigures(const server::Monitor& monitor, const Request& request) {
  const Json question =
      LG_TRY(ReadDocument(request, {"table-id", "wait-ms", "activity-of", "history-ms"}));
  return JsonResponse(LG_TRY(monitor.Figures(question)));
}

std::string RefusalMetrics(const access::Limiter& limiter) {
  constexpr std::string_view kName = "lakegate_limit_refusals_total";
  std::string text =
      fmt::format("# HELP {0} Requests refused for a limit.\n# TYPE {0} counter\n", kName);
  for (const auto& [limit, count] : limiter.refusals())
    text += fmt::format("{}{{limit=\"{}\"}} {}\n", kName, limit, count);
  return text;
}

}  // namespace

void AddMonitorRoutes(Router& router, const server::Monitor& monitor,
                      const access::Limiter& limiter) {
  router.Add("GET", "/metrics", Need::kRead, [&monitor, &limiter](const Request&) {
    return TextResponse(monitor.Metrics() + RefusalMetrics(limiter),
                        "text/plain; version=0.0.4; charset=utf-8");
  });
  router.Add("GET", "/api/v1/overview", Need::kSignIn,
             std::bind_front(GetOverview, std::cref(monitor)));
  router.Add("GET", "/api/v1/tables", Need::kSignIn,
             std::bind_front(GetTablePage, std::cref(monitor)));
  router.Add("POST", "/api/v1/nodes/figures", Need::kNode,
             std::bind_front(GiveFigures, std::cref(monitor)));
  router.Add("GET", "/api/v1/tables/{table}/activity", Need::kRead,
             std::bind_front(GetActivity, std::cref(monitor)));
}

}  // namespace lakegate::api
