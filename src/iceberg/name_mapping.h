#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace lakegate::iceberg {

inline constexpr std::string_view kNameMappingProperty = "schema.name-mapping.default";

// Gives field ids to the columns of files that have none. A list's child is named "element", and a
// map's "key" and "value".
struct MappedField {
  std::vector<std::string> names;
  std::optional<int> field_id;
  std::vector<MappedField> fields;
};

using NameMapping = std::vector<MappedField>;

Result<NameMapping> ParseNameMapping(std::string_view json_text);

// Null if the name is not mapped.
const MappedField* FindMapped(const NameMapping& mapping, std::string_view name);

}  // namespace lakegate::iceberg
