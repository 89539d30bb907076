#pragma once

#include "base/json.h"
#include "server/lake.h"

namespace lakegate::server {

// What would expire now if the table had these lakegate.partitions.* and lakegate.snapshots.*
// properties. An empty value unsets one. Staged rows are published first.
// docs/openapi.yaml has the reply.
Result<Json> PreviewLifecycle(Lake& lake, const catalog::TableName& name, const StringMap& rules);

}  // namespace lakegate::server
