#pragma once

#include "base/json.h"
#include "catalog/names.h"
#include "server/lake.h"

namespace lakegate::server {

// A table's shape, size and staged rows, as docs/reference/ingest.md lists them. Publishes nothing.
Result<Json> Describe(Lake& lake, const catalog::TableName& name);

}  // namespace lakegate::server
