#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "api/http/router.h"
#include "catalog/directory.h"
#include "server/lake.h"

namespace lakegate::api {

// /v1/config gives each client a name to send in this header. It ties the client's commits to its
// loads, and to the scans that it has reported.
inline constexpr std::string_view kClientIdHeader = "lakegate-client";
// The name that the client has sent, cut to a bounded length. Empty if it has sent none.
std::string ClientIdOf(const Request& request);

// One request to the REST catalog.
struct Call {
  server::Lake& lake;
  const Request& request;
  // The namespace and the name from the path, as far as the path has them.
  catalog::TableName name;
  // The body of a POST.
  Json body;
  // Must run in the transaction of the call's change. It records the Idempotency-Key and the audit
  // entry, and is null without either.
  state::Step also;

  // Whether the locations that the caller names must stay clear of others' files.
  bool is_confined() const { return !request.caller->May(access::Level::kAdmin, {}); }
};

using CallHandler = std::function<Result<Response>(Call&)>;
// Fails unless the caller may make the call. It runs before a handler and before a replay.
using CallCheck = std::function<Status(const Call&)>;

// Adds routes, and lists them for /v1/config, so that only what works is advertised.
class Endpoints {
 public:
  Endpoints(Router& router, server::Lake& lake) : router_(router), lake_(lake) {}

  // `path` is what follows "/v1/{prefix}" in the specification. A route with `replay` takes an
  // Idempotency-Key, and answers through `replay` when the key's change has been made already.
  void Add(std::string_view method, std::string_view path, Need need, CallHandler handler,
           CallHandler replay = nullptr);
  // Use this for a call whose path does not show all the grants that the call needs.
  void Add(std::string_view method, std::string_view path, CallCheck check, CallHandler handler,
           CallHandler replay = nullptr);

  const std::vector<std::string>& advertised() const { return advertised_; }

 private:
  struct Endpoint;

  void Add(std::string_view method, std::string_view path, Need need, Endpoint endpoint);

  Router& router_;
  server::Lake& lake_;
  std::vector<std::string> advertised_;
};

void AddNamespaceEndpoints(Endpoints& endpoints);
void AddTableEndpoints(Endpoints& endpoints);
void AddViewEndpoints(Endpoints& endpoints);
void AddPlanningEndpoints(Endpoints& endpoints);

// Puts the kinds of a commit's updates into the audit entry. Their values may be secrets.
void NoteUpdates(const Call& call, const Json& change);

Result<Response> NoContent(Call& call);

// {"namespace": [...], "name": ...} under `key`.
Result<catalog::TableName> IdentifierAt(const Json& json, std::string_view key);

// Whether the caller may know of the namespace. The top level is open to all.
Status CheckSees(const Request& request, const catalog::Namespace& space);
Status MaySeeNamespace(const Call& call);
// Checks that the caller may create the table or view that the body names.
Status MayCreate(const Call& call);
// Only the server's admins may register, since the files could be anybody's.
Status MayRegister(const Call& call);
Status MayRename(const Call& call);

// Answers with one page of the names that `list` gives and `shows` accepts. The reply's member
// `key` is an array of what `item` makes of each name.
Result<Response> ListPage(
    const Call& call, const char* key,
    const std::function<Result<std::vector<std::string>>(state::Sql&, const catalog::Page&)>& list,
    const std::function<bool(const std::string&)>& shows,
    const std::function<Json(const std::string&)>& item);

// What tables and views have in common.
CallHandler ListEntries(catalog::Kind kind);
CallHandler CheckEntry(catalog::Kind kind);
CallHandler RenameEntry(catalog::Kind kind);

}  // namespace lakegate::api
