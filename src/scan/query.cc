#include "scan/query.h"

#include "base/text.h"
#include "base/units.h"
#include "iceberg/calendar.h"
#include "scan/columns.h"
#include "scan/task_reader.h"
#include "table/schemas.h"

namespace lakegate::scan {
namespace {

using iceberg::SnapshotPtr;
using iceberg::TableMetadata;

Result<int64_t> ParseNumber(std::string_view name, std::string_view text, int64_t minimum) {
  const std::optional<int64_t> number = ParseInteger(text);
  if (number && *number >= minimum) return *number;
  return Invalid("{} must be a whole number{}, not '{}'", name, minimum == 0 ? " from 0" : "",
                 Excerpt(text));
}

Result<SnapshotPtr> ChooseSnapshot(const TableMetadata& table, const Query& query) {
  if (query.snapshot_id) return RequireSnapshot(table, *query.snapshot_id);
  LG_CHECK(!query.as_of_ms);
  const std::string ref = query.ref.value_or(std::string(iceberg::kMainBranch));
  SnapshotPtr snapshot = table.SnapshotOf(ref);
  if (snapshot != nullptr || ref == iceberg::kMainBranch) return snapshot;
  return Fail(ErrorKind::kNotFound, "the table has no branch or tag '{}'", Excerpt(ref));
}

Result<const iceberg::Schema*> ChooseSchema(const TableMetadata& table, const Query& query,
                                            const SnapshotPtr& snapshot) {
  if (query.schema_id) {
    if (const iceberg::Schema* schema = table::FindSchemaOrSuccessor(table, *query.schema_id))
      return schema;
    return Fail(ErrorKind::kNotFound, "the table no longer has schema {}", *query.schema_id);
  }
  const auto ref = query.ref ? table.refs.find(*query.ref) : table.refs.end();
  const bool is_past = query.snapshot_id || (ref != table.refs.end() && !ref->second.is_branch);
  const iceberg::Schema* own =
      is_past && snapshot->schema_id ? table.FindSchema(*snapshot->schema_id) : nullptr;
  return own != nullptr ? own : &table.schema();
}

Result<iceberg::Schema> SelectColumns(iceberg::Schema schema, std::string_view columns,
                                      int format_version) {
  if (Trim(columns).empty() || Trim(columns) == "*") return schema;
  for (const iceberg::Field& field : {RowIdField(), LastUpdatedField()}) {
    if (format_version >= 3 && !schema.FindField(field.name)) schema.fields.push_back(field);
  }
  std::vector<int> ids;
  for (const iceberg::Field* field : LG_TRY(iceberg::ParseColumns(columns, schema))) {
    if (!std::ranges::contains(ids, field->id)) ids.push_back(field->id);
  }
  return SelectFields(schema, ids);
}

}  // namespace

Result<Query> ParseQuery(const StringMap& parameters) {
  Query query;
  for (const auto& [name, text] : parameters) {
    if (name == "columns") {
      query.columns = text;
    } else if (name == "where") {
      query.where = text;
    } else if (name == "limit") {
      query.limit = LG_TRY(ParseNumber(name, text, 0));
    } else if (name == "snapshot") {
      query.snapshot_id = LG_TRY(ParseNumber(name, text, INT64_MIN));
    } else if (name == "as-of") {
      query.as_of_ms = LG_TRY(ParseTimeMs(text));
    } else if (name == "ref") {
      query.ref = text;
    } else {
      return Invalid(
          "unknown parameter '{}'; a scan takes columns, where, limit, and snapshot, "
          "as-of or ref",
          Excerpt(name));
    }
  }
  if (int{query.snapshot_id.has_value()} + query.as_of_ms.has_value() + query.ref.has_value() > 1) {
    return Invalid("give only one of snapshot, as-of and ref");
  }
  return query;
}

Result<BoundQuery> Bind(std::shared_ptr<const TableMetadata> table, const Query& query) {
  BoundQuery bound{.table = std::move(table), .limit = query.limit};
  bound.snapshot = LG_TRY(ChooseSnapshot(*bound.table, query));
  iceberg::Schema schema = *LG_TRY(ChooseSchema(*bound.table, query, bound.snapshot));
  if (query.schema_id) schema = table::WithoutLaterFields(std::move(schema), query.last_column_id);
  bound.filter = LG_TRY(WithContext(iceberg::ParseFilter(query.where, schema), "where"));
  bound.schema = LG_TRY(
      WithContext(SelectColumns(schema, query.columns, bound.table->format_version), "columns"));
  return bound;
}

Result<SnapshotPtr> RequireSnapshot(const TableMetadata& table, int64_t id) {
  if (SnapshotPtr snapshot = table.FindSnapshot(id)) return snapshot;
  if (table.snapshots.empty()) return Fail(ErrorKind::kNotFound, "the table has no snapshots");
  const iceberg::Snapshot& oldest = *table.snapshots.front();
  return Fail(ErrorKind::kNotFound,
              "snapshot {} has expired or never existed; the table's oldest is {}, from {}", id,
              oldest.id, FormatTime(oldest.timestamp_ms));
}

Result<int64_t> ParseTimeMs(std::string_view text) {
  if (const std::optional<int64_t> ms = ParseInteger(text)) return *ms;
  const auto micros = iceberg::ParseValue(text, {iceberg::TypeId::kTimestampTz});
  if (micros) return iceberg::FloorDivide<int64_t>(std::get<int64_t>(*micros), 1000);
  return Invalid(
      "as-of must be a time such as 2026-01-31T12:00:00Z, or milliseconds since 1970, "
      "not '{}' (in a URL, write a plus sign as %2B)",
      Excerpt(text));
}

}  // namespace lakegate::scan
