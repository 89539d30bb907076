#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "scan/carry_over.h"
#include "scan/row_stream.h"

namespace lakegate::scan {

// The rows that each commit after `from`, up to the query's snapshot, removed (-D) and then added
// (+I). Applied in order to the rows of `from`, they give the rows of that snapshot. Without
// `from`, every row of the snapshot is an addition.
Result<std::unique_ptr<RowStream>> ScanChanges(const Environment& environment, BoundQuery query,
                                               std::optional<int64_t> from,
                                               CarryOverLimits limits = {});

}  // namespace lakegate::scan
