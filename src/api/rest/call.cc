#include "api/rest/call.h"

#include "base/text.h"
#include "ingest/decode/decompress.h"
#include "service/idempotency.h"

namespace lakegate::api {
namespace {

constexpr int64_t kMaxDocumentBytes = 16 * kMiB;

// Java clients before 1.12 send a space as a plus sign, and every client sends a plus as %2B.
Result<std::string> PathPart(const Request& request, std::string_view name) {
  const auto found = request.raw_parameters.find(name);
  return found == request.raw_parameters.end() ? ""
                                               : PercentDecode(found->second, PlusSign::kSpace);
}

Result<Response> Serve(service::Lake& lake, const Request& request, const CallHandler& handler,
                       const CallHandler& replay) {
  Call call{lake, request};
  if (const std::string space = LG_TRY(PathPart(request, "namespace")); !space.empty())
    call.name.space = catalog::FromStored(space);
  call.name.name = LG_TRY(PathPart(request, "table")) + LG_TRY(PathPart(request, "view"));
  std::string text;
  if (request.method == "POST") {
    const auto body = LG_TRY(
        ingest::Decompress(*request.body, request.Header("content-encoding"), kMaxDocumentBytes));
    text = LG_TRY(ReadAll(*body, kMaxDocumentBytes));
    call.body = LG_TRY(ParseJson(text));
    if (!call.body.is_object()) return Invalid("the body must be a JSON object");
  }
  const std::string_view key = request.Header("idempotency-key");
  if (key.empty() || !replay) return handler(call);

  Response response;
  const bool ran = LG_TRY(lake.idempotency().RunOnce(key, request.method + request.path + text,
                                                     [&](const state::Step& also) -> Status {
                                                       call.also = also;
                                                       response = LG_TRY(handler(call));
                                                       return {};
                                                     }));
  if (ran) return response;
  Result<Response> replayed = replay(call);
  if (replayed) return replayed;
  // On any definite failure a client may delete the files of its commit.
  return Fail(ErrorKind::kUnknownOutcome,
              "the request was applied earlier, but its reply cannot be rebuilt: {}",
              replayed.error().message);
}

}  // namespace

void Endpoints::Add(std::string_view method, std::string_view path, CallHandler handler,
                    CallHandler replay) {
  advertised_.push_back(std::format("{} /v1/{{prefix}}{}", method, path));
  router_.Add(method, std::format("/v1{}", path),
              [&lake = lake_, handler = std::move(handler), replay = std::move(replay)](
                  const Request& request) { return Serve(lake, request, handler, replay); });
}

Result<Response> NoContent(Call& /*call*/) { return EmptyResponse(); }

Result<catalog::TableName> IdentifierAt(const Json& json, std::string_view key) {
  const Json& identifier = *LG_TRY(GetObject(json, key));
  catalog::TableName name;
  name.space = LG_TRY(Get<std::vector<std::string>>(identifier, "namespace"));
  name.name = LG_TRY(Get<std::string>(identifier, "name"));
  return name;
}

Result<Response> ListPage(
    const Call& call, const char* key,
    const std::function<Result<std::vector<std::string>>(state::Sql&, const catalog::Page&)>& list,
    const std::function<Json(const std::string&)>& item) {
  const StringMap& query = call.request.query;
  catalog::Page page;
  int64_t size = INT32_MAX;
  // Without a token, even an empty one, a client expects everything.
  if (const auto token = query.find("pageToken"); token != query.end()) {
    const std::optional<std::string> after = FromHex(token->second);
    if (!after) return Invalid("'{}' is not a page token of this server", Excerpt(token->second));
    page.after = *after;
    if (const auto given = query.find("pageSize"); given != query.end()) {
      size = std::min(size, ParseInteger(given->second).value_or(0));
      if (size < 1) return Invalid("pageSize must be a whole number from 1");
    }
  }
  page.limit = size + 1;
  std::vector<std::string> names =
      LG_TRY(call.lake.env().database.Read([&](state::Sql& sql) { return list(sql, page); }));
  Json json;
  json["next-page-token"] = nullptr;
  if (std::ssize(names) > size) {
    names.pop_back();
    json["next-page-token"] = ToHex(names.back());
  }
  Json& items = json[key] = Json::array();
  for (const std::string& name : names) items.push_back(item(name));
  return JsonResponse(json);
}

CallHandler ListEntries(catalog::Kind kind) {
  return [kind](Call& call) {
    const auto list = [&](state::Sql& sql, const catalog::Page& page) {
      return ListNames(sql, call.name.space, kind, page);
    };
    return ListPage(call, "identifiers", list, [&](const std::string& name) {
      Json identifier;
      identifier["namespace"] = call.name.space;
      identifier["name"] = name;
      return identifier;
    });
  };
}

CallHandler CheckEntry(catalog::Kind kind) {
  return [kind](Call& call) -> Result<Response> {
    LG_TRY(
        call.lake.env().database.Read([&](state::Sql& sql) { return Find(sql, call.name, kind); }));
    return EmptyResponse();
  };
}

CallHandler RenameEntry(catalog::Kind kind) {
  return [kind](Call& call) -> Result<Response> {
    const catalog::TableName from = LG_TRY(IdentifierAt(call.body, "source"));
    const catalog::TableName to = LG_TRY(IdentifierAt(call.body, "destination"));
    LG_TRY(call.lake.env().database.Write(
        [&](state::Sql& sql) { return Rename(sql, from, to, kind); }, call.also));
    return EmptyResponse();
  };
}

}  // namespace lakegate::api
