#include "catalog/table_defaults.h"

#include "base/text.h"
#include "catalog/directory.h"
#include "iceberg/table_metadata.h"
#include "iceberg/table_syntax.h"
#include "table/bounds.h"
#include "table/retypes.h"
#include "table/settings.h"

namespace lakegate::catalog {
namespace {

using iceberg::Term;
using TransformKind = iceberg::Transform::Kind;

constexpr std::string_view kPartitionBy = "partition-by";

std::vector<Term> TermsOf(std::string_view text) {
  return iceberg::ParseTerms(text).value_or(std::vector<Term>());
}

}  // namespace

Result<TableDefaults> TableDefaults::Of(state::Sql& sql, Namespace space) {
  TableDefaults defaults;
  for (; !space.empty(); space.pop_back()) {
    Result<StringMap> own = LoadNamespace(sql, space);
    if (FailedWith(own, ErrorKind::kNoSuchNamespace)) continue;
    for (const auto& [key, value] : LG_TRY(std::move(own))) {
      if (key.starts_with(kTableDefaultPrefix))
        defaults.properties.emplace(key.substr(kTableDefaultPrefix.size()), value);
    }
  }
  if (const auto terms = defaults.properties.extract(std::string(kPartitionBy)))
    defaults.partition_by = terms.mapped();
  return defaults;
}

Status TableDefaults::Check(std::string_view key, const std::string& value) {
  const std::string name(key.substr(kTableDefaultPrefix.size()));
  const std::string context = fmt::format("property '{}'", Excerpt(key));
  if (name == kPartitionBy)
    return WithContext(iceberg::ParseTerms(value), context).transform([](const auto&) {});
  if (name == table::kRewritingProperty || table::ReachesOutside(name) ||
      name == table::kRetypedProperty || name.starts_with("lakegate.import."))
    return Invalid("{} cannot be shared among tables", context);
  if (name == "format-version" && value != "1" && value != "2" && value != "3")
    return Invalid("{} must be 1, 2 or 3", context);
  return table::CheckProperties({}, {{name, value}});
}

iceberg::PartitionSpec TableDefaults::SpecFor(const iceberg::Schema& schema) const {
  iceberg::PartitionSpec spec;
  for (const Term& term : TermsOf(partition_by)) {
    const iceberg::Field* source = schema.FindField(Join(term.column, "."));
    if (source == nullptr || !Accepts(term.transform, source->type)) continue;
    std::string name = UsualName(term);
    const int id = iceberg::kFirstPartitionFieldId + static_cast<int>(spec.fields.size());
    if (term.transform.kind != TransformKind::kIdentity && schema.FindField(name) != nullptr)
      name += fmt::format("_{}", id);
    spec.fields.push_back({source->id, id, std::move(name), term.transform});
  }
  return spec;
}

iceberg::Schema TableDefaults::TimeColumns() const {
  iceberg::Schema schema;
  for (const auto& [column, transform] : TermsOf(partition_by)) {
    const bool is_time =
        transform.kind == TransformKind::kYear || transform.kind == TransformKind::kMonth ||
        transform.kind == TransformKind::kDay || transform.kind == TransformKind::kHour;
    if (is_time && column.size() == 1 && schema.FindField(column[0]) == nullptr)
      schema.fields.push_back(
          {static_cast<int>(schema.fields.size()) + 1, column[0], {iceberg::TypeId::kTimestampTz}});
  }
  return schema;
}

}  // namespace lakegate::catalog
