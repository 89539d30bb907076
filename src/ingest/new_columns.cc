#include "ingest/new_columns.h"

#include "base/text.h"
#include "iceberg/table_editor.h"
#include "state/inferred.h"
#include "table/schemas.h"

namespace lakegate::ingest {
namespace {

using iceberg::Field;

Status Merge(std::vector<Field>& into, const std::vector<Field>& wanted, int known_ids,
             int& last_id) {
  for (const Field& field : wanted) {
    const bool is_new = field.id > known_ids;
    const auto match = std::ranges::find_if(into, [&](const Field& other) {
      return is_new ? AsciiLower(other.name) == AsciiLower(field.name) : other.id == field.id;
    });
    if (match == into.end() && is_new) {
      Field& added = into.emplace_back(field);
      added.id = ++last_id;
      AssignFreshIds(added.type.fields, last_id);
    } else if (match == into.end() || match->name != field.name ||
               match->type.id != field.type.id ||
               (!field.type.is_nested() && match->type != field.type)) {
      return Fail(ErrorKind::kConflict, "column '{}' was changed at the same time",
                  Excerpt(field.name));
    } else {
      LG_TRY(Merge(match->type.fields, field.type.fields, known_ids, last_id));
    }
  }
  return {};
}

bool Contains(const std::vector<Field>& table, const std::vector<Field>& rows) {
  return std::ranges::all_of(rows, [&](const Field& field) {
    const auto match = std::ranges::find(table, field.id, &Field::id);
    return match != table.end() && match->name == field.name && match->type.id == field.type.id &&
           (field.type.is_nested() ? Contains(match->type.fields, field.type.fields)
                                   : match->type == field.type);
  });
}

}  // namespace

Result<table::TablePtr> CreateInferred(catalog::Tables& tables, const catalog::TableName& name,
                                       const iceberg::Schema& schema) {
  const auto note = [&](state::Sql& sql) -> Status {
    const int64_t table_id = LG_TRY(Find(sql, name, catalog::Kind::kTable)).id;
    return NoteInferredColumns(sql, table_id, 0, schema.HighestFieldId());
  };
  return tables.Create(name, {.schema = schema, .create_namespace = true}, note);
}

Result<table::TablePtr> AddColumns(table::Committer& committer, const table::TableVersion& base,
                                   const iceberg::Schema& wanted) {
  return committer.Commit(
      base.id, {[&](table::Draft& draft) -> Status {
        iceberg::TableMetadata& table = draft.table();
        iceberg::Schema merged = table.schema();
        if (table.last_column_id == base.metadata.last_column_id &&
            merged.SameAs(base.metadata.schema())) {
          merged = wanted;
        } else {
          int last_id = table.last_column_id;
          LG_TRY(Merge(merged.fields, wanted.fields, base.metadata.last_column_id, last_id));
        }
        if (const int last_id = merged.HighestFieldId(); last_id > table.last_column_id) {
          draft.Require(
              [table_id = base.id, after_id = table.last_column_id, last_id](state::Sql& sql) {
                return NoteInferredColumns(sql, table_id, after_id, last_id);
              });
        }
        return table::SetSchema(table, std::move(merged));
      }});
}

bool HasSameColumns(const iceberg::Schema& table, const iceberg::Schema& rows) {
  if (table::OnlyAddsColumns(rows, table)) return true;
  return Contains(table.fields, rows.fields) && !WhyUnreadable(rows, table);
}

}  // namespace lakegate::ingest
