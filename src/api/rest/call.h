#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "api/http/router.h"
#include "catalog/directory.h"
#include "service/lake.h"

namespace lakegate::api {

// One request to the REST catalog.
struct Call {
  service::Lake& lake;
  const Request& request;
  // From the path, as far as it has them.
  catalog::TableName name;
  // Of a POST.
  Json body;
  // Must run in the transaction of the call's change. Null without an Idempotency-Key.
  state::Step also;
};

using CallHandler = std::function<Result<Response>(Call&)>;

// Adds routes, and lists them for /v1/config, so that only what works is advertised.
class Endpoints {
 public:
  Endpoints(Router& router, service::Lake& lake) : router_(router), lake_(lake) {}

  // `path` is what follows "/v1/{prefix}" in the specification. A route with `replay` takes an
  // Idempotency-Key, and answers with it when the key's change has been made already.
  void Add(std::string_view method, std::string_view path, CallHandler handler,
           CallHandler replay = nullptr);

  const std::vector<std::string>& advertised() const { return advertised_; }

 private:
  Router& router_;
  service::Lake& lake_;
  std::vector<std::string> advertised_;
};

void AddNamespaceEndpoints(Endpoints& endpoints);
void AddTableEndpoints(Endpoints& endpoints);
void AddViewEndpoints(Endpoints& endpoints);

Result<Response> NoContent(Call& call);

// {"namespace": [...], "name": ...} under `key`.
Result<catalog::TableName> IdentifierAt(const Json& json, std::string_view key);

// Answers with one page of what `list` gives, as `key`: an array of what `item` makes of each.
Result<Response> ListPage(
    const Call& call, const char* key,
    const std::function<Result<std::vector<std::string>>(state::Sql&, const catalog::Page&)>& list,
    const std::function<Json(const std::string&)>& item);

// What tables and views have in common.
CallHandler ListEntries(catalog::Kind kind);
CallHandler CheckEntry(catalog::Kind kind);
CallHandler RenameEntry(catalog::Kind kind);

}  // namespace lakegate::api
