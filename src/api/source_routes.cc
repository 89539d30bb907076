#include "api/source_routes.h"

#include "base/text.h"

namespace lakegate::api {

void AddSourceRoutes(Router& router, ingest::KafkaSources& sources) {
  using ingest::KafkaSources;
  const std::string source = "/api/v1/sources/{name}";
  const auto by_name = [&](Result<Json> (KafkaSources::*action)(std::string_view)) {
    return [&sources, action](const Request& request) -> Result<Response> {
      if (!request.query.empty())
        return Invalid("there is no parameter '{}'", Excerpt(request.query.begin()->first));
      return JsonResponse(LG_TRY((sources.*action)(request.parameters.at("name"))));
    };
  };
  router.Add("GET", "/api/v1/sources", [&](const Request&) -> Result<Response> {
    return JsonResponse(LG_TRY(sources.List()));
  });
  router.Add("GET", source, by_name(&KafkaSources::Describe));
  router.Add("POST", source + "/pause", by_name(&KafkaSources::Pause));
  router.Add("POST", source + "/resume", by_name(&KafkaSources::Resume));
  router.Add("POST", source + "/seek", [&](const Request& request) -> Result<Response> {
    return JsonResponse(LG_TRY(sources.Seek(request.parameters.at("name"), request.query)));
  });
}

}  // namespace lakegate::api
