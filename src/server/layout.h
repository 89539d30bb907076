#pragma once

#include "base/json.h"
#include "server/lake.h"

namespace lakegate::server {

// The sizes of a table's data files, and its largest partitions. Publishes nothing.
// docs/openapi.yaml has the reply.
Result<Json> DescribeLayout(Lake& lake, const catalog::TableName& name);

}  // namespace lakegate::server
