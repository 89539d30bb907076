#pragma once

#include <cstdint>

#include "optimize/context.h"

namespace lakegate::optimize {

// Removes the delete files that apply to no data file, and gives their number. A dry run goes by
// manifests alone, and may find fewer.
Result<int64_t> DropDanglingDeletes(const Context& context, int64_t table_id, bool dry_run);

}  // namespace lakegate::optimize
