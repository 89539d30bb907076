#include "api/transaction_routes.h"

#include "base/text.h"
#include "ingest/transactions.h"

namespace lakegate::api {
namespace {

using ingest::Transactions;

constexpr int64_t kMaxDocumentBytes = kMiB;

Status CheckKnown(std::string_view name, std::initializer_list<std::string_view> known) {
  if (std::ranges::contains(known, name)) return {};
  return Invalid("there is no parameter '{}'", Excerpt(name));
}

Status CheckQuery(const Request& request, std::initializer_list<std::string_view> known) {
  for (const auto& [name, value] : request.query) LG_TRY(CheckKnown(name, known));
  return {};
}

Result<std::optional<int64_t>> GetDurationMs(const Json& json, std::string_view key) {
  const auto text = LG_TRY(GetOptional<std::string>(json, key));
  if (!text) return std::nullopt;
  return LG_TRY(WithContext(ParseDurationMs(*text), key));
}

Result<ingest::NewTransaction> ParseNewTransaction(const Json& json) {
  if (!json.is_object()) return Invalid("the body must be a JSON object");
  for (const auto& item : json.items())
    LG_TRY(CheckKnown(item.key(), {"id", "timeout", "prepared-timeout", "replace"}));
  ingest::NewTransaction request;
  request.id = LG_TRY(GetOr<std::string>(json, "id", ""));
  if (request.id.empty() && Member(json, "id") != nullptr) return Invalid("'id' is empty");
  request.timeout_ms = LG_TRY(GetDurationMs(json, "timeout")).value_or(request.timeout_ms);
  request.prepared_timeout_ms = LG_TRY(GetDurationMs(json, "prepared-timeout"));
  if (Member(json, "replace") == nullptr) return request;
  const Json& replace = *LG_TRY(GetObject(json, "replace"));
  for (const auto& item : replace.items()) {
    const auto names = LG_TRY(Get<std::vector<std::string>>(replace, item.key()));
    request.replaces.emplace_back(LG_TRY(catalog::ParseTableName(item.key())), Join(names, ","));
  }
  return request;
}

Result<Response> Open(Transactions& transactions, const Request& request) {
  LG_TRY(CheckQuery(request, {}));
  const std::string text = LG_TRY(ReadAll(*request.body, kMaxDocumentBytes));
  const Json json = text.empty() ? Json::object() : LG_TRY(ParseJson(text));
  return JsonResponse(LG_TRY(transactions.Open(LG_TRY(ParseNewTransaction(json)))));
}

Result<Response> List(Transactions& transactions, const Request& request) {
  LG_TRY(CheckQuery(request, {"status", "prefix", "after"}));
  StringMap query = request.query;
  return JsonResponse(LG_TRY(transactions.List(query["status"], query["prefix"], query["after"])));
}

Handler ById(Transactions& transactions, Result<Json> (Transactions::*action)(std::string_view)) {
  return [&transactions, action](const Request& request) -> Result<Response> {
    LG_TRY(CheckQuery(request, {}));
    return JsonResponse(LG_TRY((transactions.*action)(request.parameters.at("id"))));
  };
}

}  // namespace

void AddTransactionRoutes(Router& router, service::Lake& lake) {
  Transactions& transactions = lake.transactions();
  const std::string all = "/api/v1/transactions";
  router.Add("POST", all, std::bind_front(Open, std::ref(transactions)));
  router.Add("GET", all, std::bind_front(List, std::ref(transactions)));
  router.Add("GET", all + "/{id}", ById(transactions, &Transactions::Describe));
  router.Add("POST", all + "/{id}/prepare", ById(transactions, &Transactions::Prepare));
  router.Add("POST", all + "/{id}/commit", ById(transactions, &Transactions::Commit));
  router.Add("POST", all + "/{id}/abort", ById(transactions, &Transactions::Abort));
}

}  // namespace lakegate::api
