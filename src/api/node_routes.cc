#include "api/node_routes.h"

#include "api/access_check.h"
#include "api/table_parameter.h"
#include "api/writers/writer_routes.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "server/node_requests.h"

namespace lakegate::api {
namespace {

using cluster::Answer;
using cluster::LeasePtr;
using server::Lake;

constexpr std::string_view kCommitRoute = "/v1/namespaces/{namespace}/tables/{table}";
constexpr int64_t kMaxCommitBytes = 16 * kMiB;
constexpr int64_t kMaxAskBytes = 4 * kKiB;
constexpr int kMaxSendings = 3;

// These headers are not passed on: they are about one connection, or each node adds its own.
constexpr std::string_view kOwnHeaders[] = {
    "accept-encoding", "connection", "content-length",    "date",    "expect", "host",
    "keep-alive",      "origin",     "transfer-encoding", "upgrade", "vary"};

bool IsPassedOn(const std::pair<const std::string, std::string>& header) {
  return !std::ranges::contains(kOwnHeaders, header.first);
}

int64_t ExpectedToken(const Request& request) {
  return ParseInteger(request.Header(cluster::kLeaseHeader)).value_or(-1);
}

Response Misdirected() {
  return ErrorResponse(cluster::kMisdirected, "MisdirectedRequestException",
                       "this node does not hold that lease");
}

Result<int64_t> TableIdOf(Lake& lake, const Request& request) {
  const catalog::TableName name = LG_TRY(ScopeOf(request));
  const auto find = [&](state::Sql& sql) { return Find(sql, name, catalog::Kind::kTable); };
  return LG_TRY(lake.env().database.Read(find)).id;
}

// Whether the commit lands once however often it is sent.
bool MayBeResent(const Request& request, std::string_view body) {
  if (request.route->pattern != kCommitRoute || !request.Header("idempotency-key").empty())
    return true;
  const Json json = ParseJson(body).value_or(Json());
  const Result<const Json*> updates = GetArray(json, "updates");
  return updates && std::ranges::any_of(**updates, [](const Json& update) {
           return Get<std::string>(update, "action") == "add-snapshot";
         });
}

Response ToResponse(Answer answer) {
  Response response{.status = answer.status};
  response.headers.append_range(answer.headers | std::views::filter(IsPassedOn));
  if (!answer.body.empty()) response.body = std::make_shared<std::string>(std::move(answer.body));
  return response;
}

// A commit that no committer takes is committed on this node. Once a committer's reply is lost, the
// outcome is unknown unless a later try succeeds.
Response Forward(Lake& lake, int64_t table_id, Request& request, const Next& next) {
  const Result<std::string> body = ReadAll(*request.body, kMaxCommitBytes);
  if (!body) return ErrorResponse(body.error());
  cluster::Message message{
      .method = request.method, .target = request.path, .body = *body, .gives_up = [&] {
        return request.IsAbandoned();
      }};
  if (!request.raw_query.empty()) message.target += '?' + request.raw_query;
  message.headers.insert_range(request.headers | std::views::filter(IsPassedOn));

  std::optional<Response> unknown;
  const auto unless_unsure = [&](Response response) {
    return unknown && response.status / 100 != 2 ? *unknown : std::move(response);
  };
  for (int sendings = 0; sendings < kMaxSendings; ++sendings) {
    const LeasePtr lease = lake.env().cluster.LeaseOf(table_id).value_or(nullptr);
    if (!lease || lease->is_ours) break;
    Answer answer = lake.env().cluster.Send(*lease, message);
    if (answer.fate == Answer::Fate::kAnswered) return unless_unsure(ToResponse(std::move(answer)));
    if (answer.fate == Answer::Fate::kLost) {
      unknown = ErrorResponse(
          UnknownOutcome(
              "cannot tell whether the commit has landed: the table's committer did not answer")
              .error());
      if (!MayBeResent(request, *body) || request.IsAbandoned()) return *unknown;
    } else if (answer.status != cluster::kMisdirected) {
      break;
    }
  }
  StringSource again(*body);
  return unless_unsure(PassOnWith(again, request, next));
}

Result<Response> AnswerNode(Lake& lake, std::string_view action, const Request& request) {
  const Json json = LG_TRY(ParseJson(LG_TRY(ReadAll(*request.body, kMaxAskBytes))));
  return LG_TRY(server::AnswerNode(lake, action, ExpectedToken(request), json)) ? EmptyResponse()
                                                                                : Misdirected();
}

Result<Response> ListNodes(Lake& lake, const std::string& own_url) {
  Json nodes = LG_TRY(lake.env().cluster.Describe());
  if (!lake.env().cluster.is_shared()) nodes.push_back({{"url", own_url}, {"self", true}});
  return JsonResponse(Json{{"nodes", std::move(nodes)}});
}

Result<Response> GetCommitter(Lake& lake, const std::string& own_url, const Request& request) {
  cluster::Cluster& cluster = lake.env().cluster;
  const int64_t table_id = LG_TRY(lake.tables().Load(LG_TRY(TableOf(request))))->id;
  const LeasePtr lease = LG_TRY(cluster.LeaseOf(table_id, -1));
  return JsonResponse(
      Json{{"url", cluster.is_shared() ? lease->url : own_url}, {"token", lease->token}});
}

}  // namespace

void AddNodeRoutes(Router& router, Lake& lake, const std::string& own_url) {
  router.Add("GET", "/api/v1/nodes", Need::kRead,
             [&lake, own_url](const Request&) { return ListNodes(lake, own_url); });
  router.Add("GET", "/api/v1/tables/{table}/committer", Need::kRead,
             std::bind_front(GetCommitter, std::ref(lake), own_url));
  for (const std::string_view action : server::kNodeActions) {
    router.Add("POST", fmt::format("/api/v1/nodes/{}", action), Need::kNode,
               std::bind_front(AnswerNode, std::ref(lake), action));
  }
}

bool IsForCommitter(const Route& route) {
  if (route.method != "POST") return route.pattern == kPaimonSnapshotRoute;
  return route.pattern == kCommitRoute || route.pattern == kPaimonCommitRoute ||
         route.pattern == kDeltaTableRoute;
}

void ForwardCommits(Router& router, Lake& lake) {
  if (!lake.env().cluster.is_shared()) return;
  router.Use([&lake](Request& request, const Next& next) {
    if (request.route == nullptr || request.method == "HEAD" || !IsForCommitter(*request.route))
      return next(request);
    // The header proves nothing and grants nothing. It only keeps a request from being forwarded in
    // a circle.
    const bool is_forwarded = request.headers.contains(cluster::kLeaseHeader);
    if (!is_forwarded && !lake.env().cluster.HasPeers()) return next(request);
    const Result<int64_t> table_id = TableIdOf(lake, request);
    if (!table_id) return next(request);
    if (!is_forwarded) return Forward(lake, *table_id, request, next);
    return HeldLease(lake, *table_id, ExpectedToken(request)) ? next(request) : Misdirected();
  });
}

}  // namespace lakegate::api
