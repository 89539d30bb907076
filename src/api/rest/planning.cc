// Scan planning. A plan is complete at once and keeps no state: the token of its next page holds
// the snapshot, the filter and a place among the manifests.

#include "api/rest/call.h"
#include "base/text.h"
#include "scan/planner.h"
#include "table/history/folding.h"
#include "table/history/recall.h"

namespace lakegate::api {
namespace {

using FilterOp = iceberg::Expression::Op;

// A page ends with the manifest that takes it past this.
constexpr size_t kTasksInAPage = 5000;

// The client applies its own filter to the rows, so a part that is not understood only prunes less.
iceberg::Expression FilterFrom(const Json& json, const iceberg::Schema& schema) {
  static const std::map<std::string, FilterOp> kOps = {{"eq", FilterOp::kIn},
                                                       {"in", FilterOp::kIn},
                                                       {"lt", FilterOp::kLess},
                                                       {"lt-eq", FilterOp::kLessOrEqual},
                                                       {"gt", FilterOp::kGreater},
                                                       {"gt-eq", FilterOp::kGreaterOrEqual},
                                                       {"is-null", FilterOp::kIsNull},
                                                       {"not-null", FilterOp::kNotNull},
                                                       {"starts-with", FilterOp::kStartsWith}};
  const std::string type = Get<std::string>(json, "type").value_or("");
  if (type == "and" || type == "or")
    return LooseJunction(type == "and" ? FilterOp::kAnd : FilterOp::kOr,
                         {FilterFrom(json.value("left", Json()), schema),
                          FilterFrom(json.value("right", Json()), schema)});

  const iceberg::Field* field = schema.FindField(Get<std::string>(json, "term").value_or(""));
  if (field == nullptr || !kOps.contains(type)) return {};
  const Json literals = type == "in"             ? json.value("values", Json())
                        : type.ends_with("null") ? Json::array()
                                                 : Json::array({json.value("value", Json())});
  std::vector<iceberg::Value> values;
  for (const Json& literal : literals) {
    // A number for a time or a decimal does not tell its unit.
    const bool is_integer =
        field->type.id == iceberg::TypeId::kInt || field->type.id == iceberg::TypeId::kLong;
    const Result<iceberg::Value> value = ValueFromJson(literal, field->type);
    if (!value || iceberg::IsNull(*value) || literal.is_number() != is_integer) return {};
    values.push_back(*value);
  }
  return LoosePredicate(schema, *field, kOps.at(type), std::move(values));
}

Json PartitionJson(const iceberg::Value& value, const iceberg::Type& type) {
  if (iceberg::IsNull(value)) return nullptr;
  if (const auto* truth = std::get_if<bool>(&value)) return *truth;
  if (const auto* number = std::get_if<double>(&value); number != nullptr && std::isfinite(*number))
    return *number;
  if (type.id == iceberg::TypeId::kInt || type.id == iceberg::TypeId::kLong)
    return std::get<int64_t>(value);
  std::string text = ToString(value, type);
  const bool is_zoned =
      type.id == iceberg::TypeId::kTimestampTz || type.id == iceberg::TypeId::kTimestampTzNs;
  return is_zoned && text.ends_with('Z') ? text.replace(text.size() - 1, 1, "+00:00") : text;
}

Json FileJson(const iceberg::DataFile& file, const iceberg::TableMetadata& table) {
  constexpr const char* kContents[] = {"data", "position-deletes", "equality-deletes"};
  Json json = {{"content", kContents[std::to_underlying(file.content)]},
               {"file-path", file.path},
               {"file-format", AsciiLower(file.format)},
               {"spec-id", file.spec_id},
               {"partition", Json::array()},
               {"file-size-in-bytes", file.size_bytes},
               {"record-count", file.record_count}};
  for (const auto& [value, type] :
       std::views::zip(file.partition, table.PartitionTypes(*table.FindSpec(file.spec_id))))
    json["partition"].push_back(PartitionJson(value, type));
  const auto add = [&](const char* key, const auto& value) {
    if (value) json[key] = *value;
  };
  add("key-metadata", file.key_metadata.transform(ToHex));
  add("sort-order-id", file.sort_order_id);
  add("first-row-id", file.first_row_id);
  add("referenced-data-file",
      file.content == iceberg::FileContent::kPositionDeletes ? file.SoleTarget() : std::nullopt);
  add("content-offset", file.content_offset);
  add("content-size-in-bytes", file.content_size_bytes);
  if (!file.split_offsets.empty()) json["split-offsets"] = file.split_offsets;
  if (!file.equality_ids.empty()) json["equality-ids"] = file.equality_ids;
  return json;
}

// `token` has snapshot-id, filter, the schema-id by which the filter may prune, and the next
// manifest.
Result<Json> PageOf(const Call& call, const table::TablePtr& head, Json token) {
  const int64_t snapshot_id = LG_TRY(Get<int64_t>(token, "snapshot-id"));
  // An engine may name a stand-in of its list, which history would refuse.
  table::Recalled version{{head, &head->metadata}, head->metadata.FindSnapshot(snapshot_id)};
  if (version.snapshot == nullptr) version = LG_TRY(Recall(call.lake.env(), head, snapshot_id));
  const iceberg::TableMetadata& table = *version.table;
  call.lake.folding().Note(
      head->id, {{ClientIdOf(call.request), snapshot_id, table::Position::Kind::kScanned}});

  const iceberg::Schema* schema = table.FindSchema(LG_TRY(GetOr(token, "schema-id", -1)));
  const iceberg::Expression filter = schema != nullptr
                                         ? FilterFrom(token.value("filter", Json()), *schema)
                                         : iceberg::Expression();
  const auto planner =
      LG_TRY(scan::Planner::Open(call.lake.env().manifests, table, *version.snapshot, {filter}));
  // Later pages would have other manifests if an erasure or a retype rewrote the snapshot.
  const uint64_t list = iceberg::PathHash(version.snapshot->manifest_list);
  if (*token.emplace("list", list).first != list)
    return Fail(ErrorKind::kConflict,
                "the snapshot's files were rewritten meanwhile; plan the scan again");

  Json page = {{"file-scan-tasks", Json::array()}, {"delete-files", Json::array()}};
  std::map<const iceberg::ManifestEntry*, size_t> delete_numbers;
  scan::PlanCounts unused;
  auto next = static_cast<size_t>(LG_TRY(GetOr(token, "manifest", 0)));
  for (; next < planner.data_manifests().size() && page["file-scan-tasks"].size() < kTasksInAPage;
       ++next) {
    for (const scan::FileTask& task :
         LG_TRY(planner.TasksOf(planner.data_manifests()[next], unused))) {
      Json json = {{"data-file", FileJson(task.data.file, table)},
                   {"residual-filter", token["filter"]}};
      for (const auto& deletes : task.deletes) {
        const auto [number, is_new] =
            delete_numbers.try_emplace(deletes.get(), delete_numbers.size());
        if (is_new) page["delete-files"].push_back(FileJson(deletes->file, table));
        json["delete-file-references"].push_back(number->second);
      }
      page["file-scan-tasks"].push_back(std::move(json));
    }
  }
  token["manifest"] = next;
  if (next < planner.data_manifests().size()) page["plan-tasks"] = {ToText(token)};
  return page;
}

Result<Response> PlanScan(Call& call) {
  if (Member(call.body, "start-snapshot-id") != nullptr ||
      Member(call.body, "end-snapshot-id") != nullptr)
    return Invalid("the server plans no incremental scan; set scan-planning-mode=client");
  std::optional<int64_t> snapshot_id = LG_TRY(GetOptional<int64_t>(call.body, "snapshot-id"));
  const table::TablePtr table =
      LG_TRY(snapshot_id ? call.lake.tables().Load(call.name)
                         : call.lake.Load(call.name, ClientIdOf(call.request)));
  const iceberg::SnapshotPtr head = table->metadata.current_snapshot();
  if (!snapshot_id && head != nullptr) snapshot_id = head->id;

  Json reply = {{"file-scan-tasks", Json::array()}};
  if (snapshot_id) {
    Json token = {
        {"snapshot-id", *snapshot_id},
        {"filter", Member(call.body, "filter") != nullptr ? call.body["filter"] : Json(true)}};
    // Clients differ on the schema by which they name an earlier snapshot's columns, so a
    // filter counts only if it means the same in both.
    const iceberg::SnapshotPtr snapshot = table->metadata.FindSnapshot(*snapshot_id);
    const iceberg::Schema* own =
        snapshot ? table->metadata.FindSchema(snapshot->schema_id.value_or(-1)) : nullptr;
    const auto keeps_its_name = [&](const iceberg::Field& field) {
      return table->metadata.schema().PathOf(field.id) == own->PathOf(field.id);
    };
    bool is_unambiguous = own != nullptr;
    if (own != nullptr)
      VisitFields(own->fields, [&](const iceberg::Field& field) {
        is_unambiguous = is_unambiguous && keeps_its_name(field);
      });
    if (is_unambiguous) token["schema-id"] = table->metadata.current_schema_id;
    reply = LG_TRY(PageOf(call, table, std::move(token)));
  }
  reply.update({{"status", "completed"}, {"plan-id", call.lake.env().random.Uuid()}});
  return JsonResponse(reply);
}

Result<Response> FetchTasks(Call& call) {
  const Result<Json> token = ParseJson(LG_TRY(Get<std::string>(call.body, "plan-task")));
  if (!token || !token->is_object())
    return ErrorResponse(404, "NoSuchPlanTaskException", "this is no plan task of this server");
  return JsonResponse(LG_TRY(PageOf(call, LG_TRY(call.lake.tables().Load(call.name)), *token)));
}

}  // namespace

void AddPlanningEndpoints(Endpoints& endpoints) {
  const std::string table = "/namespaces/{namespace}/tables/{table}";
  endpoints.Add("POST", table + "/plan", Need::kRead, PlanScan);
  endpoints.Add("POST", table + "/tasks", Need::kRead, FetchTasks);
  endpoints.Add("DELETE", table + "/plan/{plan-id}", Need::kRead, NoContent);
}

}  // namespace lakegate::api
