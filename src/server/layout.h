#pragma once

#include "base/json.h"
#include "server/lake.h"

// What a table's files and rows look like, and what rules would do to them.
// docs/reference/console.md has the replies.
namespace lakegate::server {

// The sizes of its data files, and its largest partitions. Publishes nothing.
Result<Json> DescribeLayout(Lake& lake, const catalog::TableName& name);

// What would expire now if the table had these lakegate.partitions.* and lakegate.snapshots.*
// properties. An empty value unsets one. Staged rows are published first.
Result<Json> PreviewLifecycle(Lake& lake, const catalog::TableName& name, const StringMap& rules);

}  // namespace lakegate::server
