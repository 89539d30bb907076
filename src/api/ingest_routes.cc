#include "api/ingest_routes.h"

#include "ingest/decode/decompress.h"
#include "ingest/gateway.h"
#include "state/producers.h"
#include "state/staging.h"

namespace lakegate::api {
namespace {

constexpr int64_t kMaxBodyBytes = 64 * kGiB;
constexpr int64_t kVisibleWaitMs = 2 * kMinuteMs;

Result<catalog::TableName> TableOf(const Request& request) {
  return catalog::ParseTableName(request.parameters.at("table"));
}

Result<Response> PostRows(service::Lake& lake, const Request& request) {
  const catalog::TableName name = LG_TRY(TableOf(request));
  const auto sender = LG_TRY(ingest::Sender::Parse(request.Header("lakegate-producer"),
                                                   request.Header("lakegate-sequence"),
                                                   request.Header("idempotency-key")));
  ingest::BodyFormat format{std::string(request.Header("content-type")), request.query};
  const auto wait = format.options.extract("wait");
  if (wait && wait.mapped() != "visible" && wait.mapped() != "durable")
    return Invalid("wait must be visible or durable");
  if (request.content_length > kMaxBodyBytes) {
    return Fail(ErrorKind::kTooLarge, "the body is larger than {}; split it",
                FormatSize(kMaxBodyBytes));
  }
  const std::string_view encoding = request.Header("content-encoding");
  if (encoding.empty()) format.size_bytes = request.content_length;
  const auto body = LG_TRY(ingest::Decompress(*request.body, encoding, kMaxBodyBytes));

  const ingest::Acknowledgement accepted =
      LG_TRY(lake.gateway().Ingest(name, *body, format, sender));
  Json json;
  json["rows"] = accepted.rows;
  json["duplicate"] = accepted.duplicate;
  if (wait && wait.mapped() == "visible") {
    const auto visible =
        lake.publisher().AwaitVisible(accepted.table_id, accepted.ticket, kVisibleWaitMs);
    // Any other status would invite a resend, and repeat the rows of a sender with no sequence.
    if (!visible) {
      json["message"] = "the rows are durable, but not visible yet: " + visible.error().message;
      return JsonResponse(json, 202);
    }
    json["snapshot-id"] = *visible ? Json((*visible)->id) : Json();
  }
  return JsonResponse(json);
}

Result<Response> GetProducer(service::Lake& lake, const Request& request) {
  const catalog::TableName name = LG_TRY(TableOf(request));
  Json json;
  json["sequence"] = LG_TRY(lake.env().database.Read([&](state::Sql& sql) -> Result<int64_t> {
    const Result<state::Entry> table = Find(sql, name, catalog::Kind::kTable);
    if (FailedWith(table, ErrorKind::kNoSuchTable)) return 0;
    return LastSequence(sql, LG_TRY(table).id, request.parameters.at("producer"));
  }));
  return JsonResponse(json);
}

Result<Response> Replay(service::Lake& lake, const Request& request) {
  const int64_t table_id = LG_TRY(lake.tables().Load(LG_TRY(TableOf(request))))->id;
  state::Database& database = lake.env().database;
  const int64_t restored =
      LG_TRY(database.Write([&](state::Sql& sql) { return RestoreTickets(sql, table_id); }));
  LG_TRY(lake.publisher().PublishAll(table_id, kVisibleWaitMs));
  const auto left = LG_TRY(
      database.Read([&](state::Sql& sql) { return ListTickets(sql, table_id, true, restored); }));
  if (!left.empty()) {
    return Fail(ErrorKind::kUnprocessable, "{} of {} batches were set aside again: {}", left.size(),
                restored, left[0].set_aside);
  }
  Json json;
  json["batches"] = restored;
  return JsonResponse(json);
}

}  // namespace

void AddIngestRoutes(Router& router, service::Lake& lake) {
  router.Add("POST", "/api/v1/tables/{table}/rows", std::bind_front(PostRows, std::ref(lake)));
  router.Add("GET", "/api/v1/tables/{table}/producers/{producer}",
             std::bind_front(GetProducer, std::ref(lake)));
  router.Add("POST", "/api/v1/tables/{table}/replay", std::bind_front(Replay, std::ref(lake)));
}

}  // namespace lakegate::api
