#include "api/rest/call.h"

#include "api/access_check.h"
#include "base/text.h"
#include "decode/decompress.h"
#include "server/idempotency.h"

namespace lakegate::api {
namespace {

constexpr int64_t kMaxDocumentBytes = 16 * kMiB;
// A listing reads at least this many names at once, since its caller may see only a few of them.
constexpr int64_t kMinNamesRead = 1000;

// If the call is a principal's change, adds its audit entry to the step that records its
// Idempotency-Key.
state::Step WithAudit(const Call& call, state::Step also) {
  if (call.request.audit.subjects.empty()) return also;
  // The handler may add to the entry's detail until then.
  return [also = std::move(also), &call,
          now_ms = call.lake.env().clock.NowMs()](state::Sql& sql) -> Status {
    if (also) LG_TRY(also(sql));
    return access::Recording(EventOf(call.request), now_ms)(sql);
  };
}

Result<Response> Serve(server::Lake& lake, const Request& request, const CallCheck& check,
                       const CallHandler& handler, const CallHandler& replay) {
  Call call{lake, request, LG_TRY(ScopeOf(request))};
  std::string text;
  if (request.method == "POST") {
    const auto body = LG_TRY(
        decode::Decompress(*request.body, request.Header("content-encoding"), kMaxDocumentBytes));
    text = LG_TRY(ReadAll(*body, kMaxDocumentBytes));
    call.body = text.empty() ? Json::object() : LG_TRY(ParseJson(text));
    if (!call.body.is_object()) return Invalid("the body must be a JSON object");
  }
  if (check) LG_TRY(check(call));
  if (!replay) return handler(call);
  NoteUpdates(call, call.body);
  const auto purge = request.query.find("purgeRequested");
  const bool purges = purge != request.query.end() && AsciiLower(purge->second) == "true";
  if (purges) request.audit.detail = "purge";
  request.audit.is_stored = true;
  const std::string_view key = request.Header("idempotency-key");
  if (key.empty()) {
    call.also = WithAudit(call, nullptr);
    return handler(call);
  }

  Response response;
  const bool ran = LG_TRY(lake.idempotency().RunOnce(
      request.caller->name(), key, request.method + request.path + (purges ? "?purge" : "") + text,
      [&](const state::Step& also) -> Status {
        call.also = WithAudit(call, also);
        response = LG_TRY(handler(call));
        return {};
      }));
  if (ran) return response;
  Result<Response> replayed = replay(call);
  if (replayed) return replayed;
  // On any definite failure a client may delete the files of its commit.
  return UnknownOutcome("the request was applied earlier, but its reply cannot be rebuilt: {}",
                        replayed.error().message);
}

}  // namespace

struct Endpoints::Endpoint {
  CallCheck check;
  CallHandler handler;
  CallHandler replay;
};

void Endpoints::Add(std::string_view method, std::string_view path, Need need, Endpoint endpoint) {
  advertised_.push_back(fmt::format("{} /v1/{{prefix}}{}", method, path));
  router_.Add(method, fmt::format("/v1{}", path), need,
              [&lake = lake_, endpoint = std::move(endpoint)](const Request& request) {
                return Serve(lake, request, endpoint.check, endpoint.handler, endpoint.replay);
              });
}

void Endpoints::Add(std::string_view method, std::string_view path, Need need, CallHandler handler,
                    CallHandler replay) {
  Add(method, path, need, Endpoint{nullptr, std::move(handler), std::move(replay)});
}

void Endpoints::Add(std::string_view method, std::string_view path, CallCheck check,
                    CallHandler handler, CallHandler replay) {
  Add(method, path, Need::kSignIn,
      Endpoint{std::move(check), std::move(handler), std::move(replay)});
}

std::string ClientIdOf(const Request& request) { return Excerpt(request.Header(kClientIdHeader)); }

void NoteUpdates(const Call& call, const Json& change) {
  const Json* updates = Member(change, "updates");
  if (call.request.caller->name().empty() || updates == nullptr || !updates->is_array()) return;
  std::string& detail = call.request.audit.detail;
  for (const Json& update : *updates) {
    const std::string action = Excerpt(Get<std::string>(update, "action").value_or(""));
    if (std::ssize(detail) < kKiB && !detail.contains(action))
      detail += (detail.empty() ? "" : " ") + action;
  }
}

Result<Response> NoContent(Call& /*call*/) { return EmptyResponse(); }

Result<catalog::TableName> IdentifierAt(const Json& json, std::string_view key) {
  const Json& identifier = *LG_TRY(GetObject(json, key));
  catalog::TableName name;
  name.space = LG_TRY(Get<std::vector<std::string>>(identifier, "namespace"));
  name.name = LG_TRY(Get<std::string>(identifier, "name"));
  return name;
}

Status CheckSees(const Request& request, const catalog::Namespace& space) {
  if (space.empty() || request.caller->Sees(space)) return {};
  return request.caller->Require(access::Level::kRead, {space, ""});
}

Status MaySeeNamespace(const Call& call) { return CheckSees(call.request, call.name.space); }

Status MayCreate(const Call& call) {
  return call.request.Require(access::Level::kWrite,
                              {call.name.space, LG_TRY(Get<std::string>(call.body, "name"))});
}

Status MayRegister(const Call& call) {
  LG_TRY(MayCreate(call));
  return call.request.caller->Require(access::Level::kAdmin, {});
}

Status MayRename(const Call& call) {
  const catalog::TableName from = LG_TRY(IdentifierAt(call.body, "source"));
  const catalog::TableName to = LG_TRY(IdentifierAt(call.body, "destination"));
  call.request.audit.detail = fmt::format("{} to {}", ToString(from), ToString(to));
  LG_TRY(call.request.Require(access::Level::kAdmin, from));
  return call.request.Require(access::Level::kWrite, to);
}

Result<Response> ListPage(
    const Call& call, const char* key,
    const std::function<Result<std::vector<std::string>>(state::Sql&, const catalog::Page&)>& list,
    const std::function<bool(const std::string&)>& shows,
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
  page.limit = std::max(size + 1, kMinNamesRead);
  const auto list_shown = [&](state::Sql& sql) -> Result<std::vector<std::string>> {
    std::vector<std::string> shown;
    for (catalog::Page next = page; std::ssize(shown) <= size;) {
      const std::vector<std::string> read = LG_TRY(list(sql, next));
      std::ranges::copy_if(read, std::back_inserter(shown), shows);
      if (std::ssize(read) < next.limit) break;
      next.after = read.back();
    }
    return shown;
  };
  std::vector<std::string> names = LG_TRY(call.lake.env().database.Read(list_shown));
  Json json;
  json["next-page-token"] = nullptr;
  if (std::ssize(names) > size) {
    names.resize(size);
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
    const auto shows = [&](const std::string& name) {
      return call.request.caller->May(access::Level::kRead, {call.name.space, name});
    };
    return ListPage(call, "identifiers", list, shows, [&](const std::string& name) {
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
