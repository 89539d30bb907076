#include "table/stranding.h"

#include "table/merge_rules.h"
#include "table/schemas.h"

namespace lakegate::table {
namespace {

std::optional<std::string> WhySchemaStrandsRows(const iceberg::Schema& written,
                                                const iceberg::Schema& current) {
  if (written.schema_id == current.schema_id && written.SameAs(current)) return std::nullopt;
  if (!std::ranges::is_permutation(written.identifier_field_ids, current.identifier_field_ids)) {
    return "the table's key changed";
  }
  std::optional<std::string> why;
  // These checks take the square of the number of columns, and ingestion adds columns often.
  if (!OnlyAddsColumns(written, current)) {
    why = WhyUnreadable(written, current);
    VisitFields(written.fields, [&](const iceberg::Field& field) {
      if (!why && current.FindField(field.id) == nullptr) {
        why = fmt::format("column '{}' was dropped", written.PathOf(field.id));
      }
      // Staged rows may omit a column of nulls, which would then read as the default.
      if (!why && field.initial_default.empty() &&
          !current.FindField(field.id)->initial_default.empty())
        why = fmt::format("column '{}' got an initial default", written.PathOf(field.id));
    });
  }
  VisitFields(current.fields, [&](const iceberg::Field& field) {
    const bool writable = field.type.id != iceberg::TypeId::kGeospatial;
    if (!why && !writable && written.FindField(field.id) == nullptr) {
      why = fmt::format("the server cannot write the new column '{}'", current.PathOf(field.id));
    }
  });
  return why;
}

}  // namespace

std::optional<std::string> WhyRowsAreStranded(const iceberg::TableMetadata& written,
                                              const iceberg::TableMetadata& current) {
  if (MergeProperties(written.properties) != MergeProperties(current.properties))
    return "the table's merge settings changed";
  return WhySchemaStrandsRows(written.schema(), current.schema());
}

}  // namespace lakegate::table
