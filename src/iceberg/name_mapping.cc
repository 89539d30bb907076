#include "iceberg/name_mapping.h"

#include <algorithm>

#include "base/json.h"

namespace lakegate::iceberg {
namespace {

Result<NameMapping> FromJson(const Json& json) {
  if (!json.is_array()) return Invalid("a name mapping is a list of fields");
  NameMapping mapping;
  for (const Json& item : json) {
    MappedField& field = mapping.emplace_back();
    field.names = LG_TRY(Get<std::vector<std::string>>(item, "names"));
    field.field_id = LG_TRY(GetOptional<int>(item, "field-id"));
    field.fields = LG_TRY(FromJson(*LG_TRY(GetArray(item, "fields"))));
  }
  return mapping;
}

}  // namespace

Result<NameMapping> ParseNameMapping(std::string_view json_text) {
  return WithContext(ParseJson(json_text).and_then(FromJson), kNameMappingProperty);
}

const MappedField* FindMapped(const NameMapping& mapping, std::string_view name) {
  const auto found = std::ranges::find_if(
      mapping, [&](const MappedField& field) { return std::ranges::contains(field.names, name); });
  return found == mapping.end() ? nullptr : &*found;
}

}  // namespace lakegate::iceberg
