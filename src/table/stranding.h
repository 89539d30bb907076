#pragma once

#include <optional>
#include <string>

#include "iceberg/table_metadata.h"

namespace lakegate::table {

// Says why rows that were staged under one version of a table could not be published whole under
// another, if they could not. Such a change advances the table's epoch.
std::optional<std::string> WhyRowsAreStranded(const iceberg::TableMetadata& written,
                                              const iceberg::TableMetadata& current);

}  // namespace lakegate::table
