#include "api/limit_check.h"

#include "access/principals.h"
#include "api/access_check.h"
#include "api/node_routes.h"
#include "api/rest/call.h"
#include "api/writers/writer_routes.h"
#include "base/text.h"
#include "decode/decompress.h"

namespace lakegate::api {
namespace {

using access::Meters;
using access::Refusal;

// Marks a commit that one node has counted and passes to another. Its value is the nodes' token.
constexpr const char* kCountedHeader = "lakegate-counted";
constexpr int64_t kMaxInspectedCommitBytes = 16 * kMiB;
constexpr int64_t kMaxInspectedRowBytes = kMiB;

// What a route can do to a namespace's stored bytes.
enum class Growth { kNone, kAlways, kByRows, kByCommit, kByCommits };

Growth GrowthOf(const Route& route) {
  constexpr std::pair<std::string_view, Growth> kGrowths[] = {
      {"/api/v1/tables/{table}/rows", Growth::kByRows},
      {"/v1/namespaces/{namespace}/tables/{table}", Growth::kByCommit},
      {"/v1/transactions/commit", Growth::kByCommits},
      {"/api/v1/tables/{table}/debezium", Growth::kAlways},
      {"/api/v1/namespaces/{namespace}/debezium", Growth::kAlways},
      {"/api/v1/tables/{table}/dead-letters/retry", Growth::kAlways},
      {"/otlp/v1/logs", Growth::kAlways},
      {kPaimonCommitRoute, Growth::kAlways},
      {kDeltaTableRoute, Growth::kAlways},
      {"/api/v1/tables/{table}/import", Growth::kAlways},
      {"/v1/namespaces/{namespace}/register", Growth::kAlways}};
  if (route.method != "POST") return Growth::kNone;
  for (const auto& [pattern, growth] : kGrowths) {
    if (pattern == route.pattern) return growth;
  }
  return Growth::kNone;
}

class CountedBody final : public ByteSource {
 public:
  CountedBody(ByteSource& source, const Meters& meters) : source_(source), meters_(meters) {}

  Result<size_t> Read(std::span<char> buffer) override {
    const size_t count = LG_TRY(source_.Read(buffer));
    meters_.CountBytes(static_cast<int64_t>(count));
    return count;
  }

 private:
  ByteSource& source_;
  const Meters& meters_;
};

Response TooManyRequests(const Refusal& refusal) {
  Response response = ErrorResponse({ErrorKind::kOverloaded, refusal.message});
  for (auto& [name, value] : response.headers) {
    if (name == "Retry-After") value = std::to_string(refusal.retry_after_seconds());
  }
  return response;
}

Result<std::string> Uncompressed(const Request& request, std::string_view sent, int64_t max_bytes) {
  StringSource source(sent);
  const auto body =
      LG_TRY(decode::Decompress(source, request.Header("content-encoding"), max_bytes));
  return ReadAll(*body, max_bytes);
}

// Whether the body is JSON or NDJSON in which every row deletes its key. An empty body counts too,
// since it may clear partitions.
bool OnlyDeletes(std::string_view text) {
  const auto is_delete = [](const Json& row) { return Get<std::string>(row, "_change") == "-D"; };
  const auto deletes = [&](std::string_view part) {
    if (Trim(part).empty()) return true;
    const Json json = ParseJson(part).value_or(Json());
    return json.is_array() ? std::ranges::all_of(json, is_delete) : is_delete(json);
  };
  return deletes(text) || std::ranges::all_of(Split(text, '\n'), deletes);
}

// Whether a commit's summaries add more rows than they remove. Bytes would not tell, since a delete
// or a compaction writes files too.
bool AddsRows(const Json& change) {
  const Json* updates = Member(change, "updates");
  if (updates == nullptr || !updates->is_array()) return false;
  double added = 0;
  for (const Json& update : *updates) {
    const Json* snapshot = Member(update, "snapshot");
    if (snapshot == nullptr) continue;
    const StringMap summary = GetOr<StringMap>(*snapshot, "summary", {}).value_or(StringMap());
    const auto count = [&](std::string_view key, int64_t fallback) {
      const auto found = summary.find(key);
      return static_cast<double>(
          found == summary.end() ? fallback : ParseInteger(found->second).value_or(fallback));
    };
    const auto operation = summary.find("operation");
    if (operation == summary.end() || operation->second == iceberg::kAppend) {
      // An append that does not count its rows may have any number.
      added += count("added-records", 1);
    } else if (operation->second != iceberg::kReplace) {
      added += count("added-records", 0) - count("deleted-records", 0) -
               count("added-position-deletes", 0);
    }
  }
  return added > 0;
}

// A commit that has landed must not be refused, since its sender would conclude that it has not.
bool MayHaveLanded(server::Lake& lake, const catalog::TableName& name, const Json& change) {
  const Result<table::Request> commit = table::Request::Parse(change, "");
  const Result<table::TablePtr> head = lake.tables().Load(name);
  if (!commit || FailedWith(head, ErrorKind::kNoSuchTable)) return false;
  return !head || commit->HasLanded(lake.env(), **head).value_or(true);
}

class LimitCheck {
 public:
  LimitCheck(access::Limiter& limiter, server::Lake& lake, const access::Authority& authority)
      : limiter_(limiter), lake_(lake), authority_(authority) {}

  Response operator()(Request& request, const Next& next) const {
    if (!limiter_.is_on() || request.route == nullptr || request.route->need == Need::kNothing ||
        request.route->need == Need::kNode) {
      return next(request);
    }
    const Growth growth = GrowthOf(*request.route);
    if (IsForCommitter(*request.route) && request.headers.contains(kCountedHeader) &&
        authority_.IsNode(request.Header(kCountedHeader))) {
      return next(request);
    }
    // Some handlers check the grant themselves, and a stranger must not use up a namespace's rate.
    access::Scope scope = ScopeOf(request).value_or(access::Scope());
    if (!request.caller->Sees(scope.space)) scope = {};
    const Meters meters = limiter_.Find(request.caller->name(), {&scope.space, 1});
    const bool has_body = request.content_length != 0 && request.method != "GET" &&
                          request.method != "HEAD" && request.method != "DELETE";
    if (const auto refusal = meters.Admit(has_body)) return TooManyRequests(*refusal);
    if (IsForCommitter(*request.route))
      request.headers[kCountedHeader] = "Bearer " + authority_.node_token();

    CountedBody body(*request.body, meters);
    if (growth != Growth::kByCommits && (growth == Growth::kNone || !meters.WhyFull()))
      return PassOnWith(body, request, next);
    const bool may_delete = growth == Growth::kByRows &&
                            request.content_length.value_or(INT64_MAX) <= kMaxInspectedRowBytes;
    if (growth == Growth::kAlways || (growth == Growth::kByRows && !may_delete)) {
      const auto refusal = meters.RefuseGrowth();
      return refusal ? TooManyRequests(*refusal) : PassOnWith(body, request, next);
    }
    const Result<std::string> sent = ReadAll(body, kMaxInspectedCommitBytes);
    if (!sent) return ErrorResponse(sent.error());
    if (const auto refusal = Inspect(request, growth, scope, meters, *sent))
      return TooManyRequests(*refusal);
    StringSource again(*sent);
    return PassOnWith(again, request, next);
  }

 private:
  // A commit that cannot be read here is left for the handler to refuse.
  std::optional<Refusal> Inspect(const Request& request, Growth growth, const access::Scope& scope,
                                 const Meters& meters, std::string_view sent) const {
    if (growth == Growth::kByRows) {
      const Result<std::string> rows = Uncompressed(request, sent, kMaxInspectedRowBytes);
      return rows && OnlyDeletes(*rows) ? std::nullopt : meters.RefuseGrowth();
    }
    const Json json = ParseJson(Uncompressed(request, sent, kMaxInspectedCommitBytes).value_or(""))
                          .value_or(Json());
    if (growth == Growth::kByCommit) return InspectCommit(meters, scope, json);

    const Result<const Json*> changes = GetArray(json, "table-changes");
    if (!changes) return std::nullopt;
    const std::string& principal = request.caller->name();
    if (principal == access::kAdminName) return std::nullopt;
    std::vector<catalog::Namespace> spaces;
    for (const Json& change : **changes) {
      const Result<catalog::TableName> name = IdentifierAt(change, "identifier");
      if (!name || !request.caller->May(access::Level::kWrite, *name)) return std::nullopt;
      spaces.push_back(name->space);
      if (auto refusal = InspectCommit(limiter_.Find("", {&name->space, 1}), *name, change))
        return refusal;
    }
    // The principal's own limit has counted the request already.
    const Meters of_spaces = limiter_.Find("", spaces);
    std::optional<Refusal> refusal = of_spaces.Admit(/*has_body=*/true);
    if (!refusal) of_spaces.CountBytes(std::ssize(sent));
    return refusal;
  }

  std::optional<Refusal> InspectCommit(const Meters& meters, const catalog::TableName& name,
                                       const Json& change) const {
    if (!meters.WhyFull() || !AddsRows(change) || MayHaveLanded(lake_, name, change))
      return std::nullopt;
    return meters.RefuseGrowth();
  }

  access::Limiter& limiter_;
  server::Lake& lake_;
  const access::Authority& authority_;
};

}  // namespace

Middleware CheckLimits(access::Limiter& limiter, server::Lake& lake,
                       const access::Authority& authority) {
  return LimitCheck(limiter, lake, authority);
}

}  // namespace lakegate::api
