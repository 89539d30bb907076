#include "api/rest/call.h"

namespace lakegate::api {
namespace {

catalog::Namespace ParentOf(const Call& call) {
  const auto given = call.request.query.find("parent");
  if (given == call.request.query.end() || given->second.empty()) return {};
  return catalog::FromStored(given->second);
}

Status MayList(const Call& call) { return CheckSees(call.request, ParentOf(call)); }

Result<Response> List(Call& call) {
  const catalog::Namespace parent = ParentOf(call);
  const auto list = [&](state::Sql& sql, const catalog::Page& page) {
    return ListNamespaces(sql, parent, page);
  };
  const auto child = [&](const std::string& level) {
    catalog::Namespace space = parent;
    space.push_back(level);
    return space;
  };
  return ListPage(
      call, "namespaces", list,
      [&](const std::string& level) { return call.request.caller->Sees(child(level)); },
      [&](const std::string& level) { return Json(child(level)); });
}

Response Describe(const catalog::Namespace& space, const StringMap& properties) {
  Json json;
  json["namespace"] = space;
  json["properties"] = properties;
  return JsonResponse(json);
}

Status MayCreateNamespace(const Call& call) {
  return call.request.Require(access::Level::kWrite,
                              {LG_TRY(Get<catalog::Namespace>(call.body, "namespace")), ""});
}

// Answers a resend whose namespace has been created.
Result<Response> Created(Call& call) {
  const auto space = LG_TRY(Get<catalog::Namespace>(call.body, "namespace"));
  return Describe(space, LG_TRY(GetOr<StringMap>(call.body, "properties", {})));
}

Result<Response> CreateNamespace(Call& call) {
  const auto space = LG_TRY(Get<catalog::Namespace>(call.body, "namespace"));
  const auto properties = LG_TRY(GetOr<StringMap>(call.body, "properties", {}));
  LG_TRY(call.lake.env().database.Write(
      [&](state::Sql& sql) { return catalog::CreateNamespace(sql, space, properties); },
      call.also));
  return Describe(space, properties);
}

Result<Response> LoadNamespace(Call& call) {
  const catalog::Namespace& space = call.name.space;
  StringMap properties = LG_TRY(call.lake.env().database.Read(
      [&](state::Sql& sql) { return catalog::LoadNamespace(sql, space); }));
  // Trino puts new tables beneath the namespace's location, and cannot create a table without one.
  properties.try_emplace("location",
                         catalog::DefaultLocation(call.lake.tables().warehouse(), space));
  return call.request.method == "HEAD" ? EmptyResponse() : Describe(space, properties);
}

Result<Response> DropNamespace(Call& call) {
  LG_TRY(call.lake.env().database.Write(
      [&](state::Sql& sql) { return catalog::DropNamespace(sql, call.name.space); }, call.also));
  return EmptyResponse();
}

Result<Response> UpdateProperties(Call& call, bool replay) {
  const auto updates = LG_TRY(GetOr<StringMap>(call.body, "updates", {}));
  auto removals = LG_TRY(GetOr<std::vector<std::string>>(call.body, "removals", {}));
  std::vector<std::string> missing;
  if (!replay) {
    missing = LG_TRY(call.lake.env().database.Write(
        [&](state::Sql& sql) {
          return catalog::UpdateNamespace(sql, call.name.space, updates, removals);
        },
        call.also));
  }
  std::erase_if(removals,
                [&](const std::string& key) { return std::ranges::contains(missing, key); });
  Json json;
  json["updated"] = std::ranges::to<std::vector>(std::views::keys(updates));
  json["removed"] = removals;
  json["missing"] = missing;
  return JsonResponse(json);
}

}  // namespace

void AddNamespaceEndpoints(Endpoints& endpoints) {
  endpoints.Add("GET", "/namespaces", MayList, List);
  endpoints.Add("POST", "/namespaces", MayCreateNamespace, CreateNamespace, Created);
  endpoints.Add("GET", "/namespaces/{namespace}", MaySeeNamespace, LoadNamespace);
  endpoints.Add("HEAD", "/namespaces/{namespace}", MaySeeNamespace, LoadNamespace);
  endpoints.Add("DELETE", "/namespaces/{namespace}", Need::kAdmin, DropNamespace, NoContent);
  endpoints.Add(
      "POST", "/namespaces/{namespace}/properties", Need::kAdmin,
      [](Call& call) { return UpdateProperties(call, false); },
      [](Call& call) { return UpdateProperties(call, true); });
}

}  // namespace lakegate::api
