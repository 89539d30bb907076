#include "ingest/declared_columns.h"

#include "base/text.h"
#include "ingest/keyless_changes.h"
#include "table/schemas.h"

namespace lakegate::ingest {
namespace {

using iceberg::Field;
using iceberg::TypeId;

iceberg::Schema Merged(const iceberg::TableMetadata& table, const std::vector<Field>& declared) {
  iceberg::Schema schema = table.schema();
  int last_id = table.last_column_id;
  MergeDeclared(schema.fields, declared, last_id);
  return schema;
}

}  // namespace

const Field* FindColumn(const std::vector<Field>& fields, std::string_view name, size_t hint) {
  if (hint < fields.size() && fields[hint].name == name) return &fields[hint];
  auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) {
    found = std::ranges::find(fields, AsciiLower(name),
                              [](const Field& field) { return AsciiLower(field.name); });
  }
  return found != fields.end() ? &*found : nullptr;
}

// Engines cannot tell apart names that differ only in case, so the first of them is kept.
void MergeDeclared(std::vector<Field>& into, const std::vector<Field>& declared, int& last_id) {
  for (const Field& field : declared) {
    auto match = std::ranges::find(into, field.name, &Field::name);
    if (match == into.end()) {
      const auto lower = [](const Field& other) { return AsciiLower(other.name); };
      if (std::ranges::contains(into, lower(field), lower)) continue;
      match = into.insert(match, field);
      match->id = ++last_id;
      match->type.fields.clear();
    }
    if (!field.type.is_nested()) {
      if (match->type.id != TypeId::kDate && CanPromote(match->type, field.type))
        match->type = field.type;
    } else if (match->type.id == field.type.id) {
      MergeDeclared(match->type.fields, field.type.fields, last_id);
    }
  }
}

Result<table::TablePtr> DeclareColumns(catalog::Tables& tables, table::Committer& committer,
                                       const catalog::TableName& name, table::TablePtr table,
                                       std::vector<Field> declared) {
  std::erase_if(declared, [](const Field& field) { return IsMarkName(field.name); });
  if (declared.empty()) return table;
  if (table == nullptr) {
    catalog::NewTable wanted{.create_namespace = true};
    int last_id = 0;
    MergeDeclared(wanted.schema.fields, declared, last_id);
    Result<table::TablePtr> created = tables.Create(name, wanted, nullptr);
    if (!FailedWith(created, ErrorKind::kAlreadyExists)) return created;
    table = LG_TRY(tables.Load(name));
  }
  if (table->settings.strict_schema ||
      Merged(table->metadata, declared).SameAs(table->metadata.schema())) {
    return table;
  }
  return committer.Commit(table->id, {[&](table::Draft& draft) -> Status {
                            return table::SetSchema(draft.table(), Merged(draft.table(), declared));
                          }});
}

}  // namespace lakegate::ingest
