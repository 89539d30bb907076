#include "api/ingest_routes.h"

#include "api/ingest_options.h"
#include "api/parameters.h"
#include "api/table_parameter.h"
#include "base/text.h"
#include "decode/decompress.h"
#include "ingest/gateway.h"
#include "ingest/publish/publish.h"
#include "ingest/transaction/transactions.h"
#include "state/producers.h"
#include "state/staging.h"

namespace lakegate::api {
namespace {

constexpr int64_t kMaxBodyBytes = 64 * kGiB;
constexpr size_t kMaxFileNameBytes = 1024;

Result<Response> PostRows(server::Lake& lake, const Request& request) {
  const catalog::TableName name = LG_TRY(TableOf(request));
  const auto sender = LG_TRY(ingest::Sender::Parse(request.Header("lakegate-producer"),
                                                   request.Header("lakegate-sequence"),
                                                   request.Header("idempotency-key")));
  decode::BodyFormat format{std::string(request.Header("content-type")), request.query};
  format.takes_table_options = true;
  const std::optional<std::string> partitions = TakeOption(format.options, "replace");
  if (partitions && format.options.contains("transaction"))
    return Invalid("give replace or transaction, not both");
  const bool is_dry_run = LG_TRY(TakeSwitch(format.options, "dry-run"));
  if (is_dry_run && (partitions || format.options.contains("transaction")))
    return Invalid("a dry run takes neither replace nor transaction");
  if (is_dry_run) request.audit.detail = "dry-run";
  if (partitions) request.audit.detail = "replace " + *partitions;
  IngestOptions options =
      LG_TRY(TakeIngestOptions(lake, *request.caller, name, sender, format.options));
  // A file's producer or idempotency key is made up, and tells the reader of a dead letter nothing.
  if (const std::string_view header = request.Header("lakegate-file"); !header.empty()) {
    const std::optional<std::string> file = lakegate::PercentDecode(header);
    if (!file || file->size() > kMaxFileNameBytes)
      return Invalid("Lakegate-File must be a percent-encoded name of at most {} bytes",
                     kMaxFileNameBytes);
    options.source.producer = *file;
  }
  if (request.content_length > kMaxBodyBytes) {
    return Fail(ErrorKind::kTooLarge, "the body is larger than {}; split it",
                FormatSize(kMaxBodyBytes));
  }
  const std::string_view encoding = request.Header("content-encoding");
  if (encoding.empty()) format.size_bytes = request.content_length;
  const auto body = LG_TRY(decode::Decompress(*request.body, encoding, kMaxBodyBytes,
                                              &lake.gateway().decode_resources().memory));

  if (is_dry_run) {
    decode::Tally tally;
    Json report = LG_TRY(lake.gateway().Try(name, *body, format, options.source, tally));
    ReportTally(tally, report);
    report["dry-run"] = true;
    return JsonResponse(report);
  }
  const ingest::Acknowledgement accepted = LG_TRY(
      partitions
          ? lake.transactions().Replace(*partitions, name, *body, format, sender, options.source)
          : lake.gateway().Ingest(name, *body, format, options.terms, options.source));
  Json json;
  json["rows"] = accepted.rows;
  json["duplicate"] = accepted.duplicate;
  if (options.source.keeps_dead_letters || accepted.dead_letters > 0)
    json["dead-letters"] = accepted.dead_letters;
  ReportTally(accepted.tally, json);
  // An error would invite a resend, and repeat the rows of a sender with no sequence.
  const bool is_late = options.waits_until_visible && !ReportVisibility(lake, name, accepted, json);
  return JsonResponse(json, is_late ? 202 : 200);
}

Result<Response> GetProducer(server::Lake& lake, const Request& request) {
  const catalog::TableName name = LG_TRY(TableOf(request));
  Json json;
  json["sequence"] = LG_TRY(lake.env().database.Read([&](state::Sql& sql) -> Result<int64_t> {
    const Result<state::Entry> table = Find(sql, name, catalog::Kind::kTable);
    if (FailedWith(table, ErrorKind::kNoSuchTable)) return 0;
    return LastSequence(sql, LG_TRY(table).id, request.parameters.at("producer"))();
  }));
  return JsonResponse(json);
}

Result<Response> Replay(server::Lake& lake, const Request& request) {
  StringMap query = request.query;
  const bool force = LG_TRY(TakeSwitch(query, "force"));
  LG_TRY(CheckQuery(query));
  const int64_t table_id = LG_TRY(lake.tables().Load(LG_TRY(TableOf(request))))->id;
  Json json;
  json["batches"] = LG_TRY(ingest::Replay(lake.publisher().resources(), table_id, force));
  LG_TRY(lake.publisher().PublishAll(table_id, kVisibleWaitMs));
  return JsonResponse(json);
}

Result<Response> Discard(server::Lake& lake, const Request& request) {
  StringMap query = request.query;
  const bool is_dry_run = LG_TRY(TakeSwitch(query, "dry-run"));
  LG_TRY(CheckQuery(query));
  const int64_t table_id = LG_TRY(lake.tables().Load(LG_TRY(TableOf(request))))->id;
  const auto tickets = LG_TRY(ingest::DiscardSetAside(lake.committer(), table_id, is_dry_run));
  int64_t rows = 0;
  for (const state::Ticket& ticket : tickets) rows += ticket.rows;
  request.audit.detail = is_dry_run ? "dry-run" : fmt::format("{} rows", rows);
  return JsonResponse({{"batches", tickets.size()}, {"rows", rows}, {"dry-run", is_dry_run}});
}

}  // namespace

void AddIngestRoutes(Router& router, server::Lake& lake) {
  router.Add("POST", "/api/v1/tables/{table}/rows", Need::kWrite,
             std::bind_front(PostRows, std::ref(lake)));
  router.Add("GET", "/api/v1/tables/{table}/producers/{producer}", Need::kRead,
             std::bind_front(GetProducer, std::ref(lake)));
  router.Add("POST", "/api/v1/tables/{table}/replay", Need::kWrite,
             std::bind_front(Replay, std::ref(lake)));
  router.Add("POST", "/api/v1/tables/{table}/discard", Need::kAdmin,
             std::bind_front(Discard, std::ref(lake)));
}

}  // namespace lakegate::api
