#include "api/console/routes.h"

#include "api/console/files.h"
#include "api/parameters.h"
#include "api/table_parameter.h"
#include "base/text.h"
#include "server/layout.h"
#include "server/lifecycle_preview.h"

namespace lakegate::api {
namespace {

// Names and values come from users. Trusted types make the browser refuse any text as markup.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

std::string TypeOf(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/plain; charset=utf-8";
}

Result<Response> ServeFile(const Request& request, std::string_view name) {
  const std::string_view bytes = FindConsoleFile(name);
  if (bytes.data() == nullptr)
    return Fail(ErrorKind::kNotFound, "the console has no file '{}'", Excerpt(name));
  const std::string tag = fmt::format("\"{:016x}\"", std::hash<std::string_view>()(bytes));
  Response response = request.Header("if-none-match") == tag
                          ? EmptyResponse(304)
                          : TextResponse(std::string(bytes), TypeOf(name));
  response.headers.emplace_back("ETag", tag);
  response.headers.emplace_back("Cache-Control", "no-cache");
  response.headers.emplace_back("Content-Security-Policy", kPolicy);
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  response.headers.emplace_back("Referrer-Policy", "same-origin");
  return response;
}

}  // namespace

void AddConsoleRoutes(Router& router, server::Lake& lake) {
  router.Add("GET", "/", Need::kNothing,
             [](const Request& request) { return ServeFile(request, "index.html"); });
  router.Add("GET", "/console/{file}", Need::kNothing, [](const Request& request) {
    return ServeFile(request, request.parameters.at("file"));
  });

  const std::string table = "/api/v1/tables/{table}";
  router.Add("GET", table + "/layout", Need::kRead,
             [&](const Request& request) -> Result<Response> {
               LG_TRY(CheckQuery(request.query));
               return JsonResponse(LG_TRY(server::DescribeLayout(lake, LG_TRY(TableOf(request)))));
             });

  router.Add("GET", table + "/lifecycle", Need::kRead,
             [&](const Request& request) -> Result<Response> {
               return JsonResponse(
                   LG_TRY(server::PreviewLifecycle(lake, LG_TRY(TableOf(request)), request.query)));
             });
}

}  // namespace lakegate::api
