#include "table/schemas.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "iceberg/table_editor.h"

namespace lakegate::table {
namespace {

using iceberg::TableMetadata;

// For readers that have named a schema a moment ago, as a Flight ticket does.
constexpr size_t kNewestSchemasKept = 5;

// The parts of a list or a map stay, whatever the number.
void DropLaterFields(std::vector<iceberg::Field>& fields, bool is_struct, int last_id) {
  std::erase_if(fields,
                [&](const iceberg::Field& field) { return is_struct && field.id > last_id; });
  for (iceberg::Field& field : fields)
    DropLaterFields(field.type.fields, field.type.id == iceberg::TypeId::kStruct, last_id);
}

bool OnlyAddsFields(const std::vector<iceberg::Field>& before,
                    const std::vector<iceberg::Field>& after) {
  const auto traits = [](const iceberg::Field& field) {
    return std::tie(field.id, field.name, field.required, field.initial_default,
                    field.write_default, field.type.id);
  };
  const auto has_grown = [&](const iceberg::Field& old, const iceberg::Field& field) {
    return traits(old) == traits(field) &&
           (old.type.is_nested() ? OnlyAddsFields(old.type.fields, field.type.fields)
                                 : old.type == field.type);
  };
  const auto is_plain = [](const iceberg::Field& field) {
    return !field.required && field.initial_default.empty() && field.write_default.empty();
  };
  return std::ranges::equal(before, after | std::views::take(before.size()), has_grown) &&
         std::ranges::all_of(after | std::views::drop(before.size()), is_plain);
}

bool IsStepOfGrowth(const iceberg::Schema& before, const iceberg::Schema& after) {
  return before.schema_id < after.schema_id && OnlyAddsColumns(before, after);
}

}  // namespace

Status SetSchema(TableMetadata& table, iceberg::Schema schema) {
  iceberg::TableEditor editor(table);
  LG_TRY(editor.AddSchema(std::move(schema)));
  LG_TRY(editor.SetCurrentSchema(iceberg::TableEditor::kLastAdded));
  return editor.Finish();
}

bool OnlyAddsColumns(const iceberg::Schema& before, const iceberg::Schema& after) {
  return before.identifier_field_ids == after.identifier_field_ids &&
         OnlyAddsFields(before.fields, after.fields);
}

void RetireSchemas(TableMetadata& table) {
  std::vector<iceberg::Schema>& schemas = table.schemas;
  if (schemas.size() <= kNewestSchemasKept + 1) return;
  std::set<int> used = {table.current_schema_id};
  for (const SnapshotPtr& snapshot : table.snapshots) used.insert(snapshot->schema_id.value_or(-1));
  std::set<int> retiring;
  for (size_t i = 1; i + kNewestSchemasKept < schemas.size(); ++i) {
    if (!used.contains(schemas[i].schema_id) && IsStepOfGrowth(schemas[i - 1], schemas[i]) &&
        IsStepOfGrowth(schemas[i], schemas[i + 1])) {
      retiring.insert(schemas[i].schema_id);
    }
  }
  std::erase_if(schemas,
                [&](const iceberg::Schema& schema) { return retiring.contains(schema.schema_id); });
}

const iceberg::Schema* FindSchemaOrSuccessor(const TableMetadata& table, int schema_id) {
  if (const iceberg::Schema* schema = table.FindSchema(schema_id)) return schema;
  for (size_t i = 1; i < table.schemas.size(); ++i) {
    const iceberg::Schema& before = table.schemas[i - 1];
    const iceberg::Schema& after = table.schemas[i];
    if (before.schema_id < schema_id && schema_id < after.schema_id)
      return OnlyAddsColumns(before, after) ? &after : nullptr;
  }
  return nullptr;
}

iceberg::Schema WithoutLaterFields(iceberg::Schema schema, int last_id) {
  DropLaterFields(schema.fields, /*is_struct=*/true, last_id);
  return schema;
}

}  // namespace lakegate::table
