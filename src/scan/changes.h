#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "scan/carry_over.h"
#include "scan/row_stream.h"

namespace lakegate::scan {

// In the summary of a commit that changes no row, although its operation is not "replace".
inline constexpr std::string_view kSameRowsKey = "lakegate.same-rows";
// In the summary of a commit that gave a column a new type and id: the column's path. Only release
// 0.1.0 wrote it, whose retypes did not rewrite the table's history.
inline constexpr std::string_view kRetypedKey = "lakegate.retyped";

// The rows that each commit after `from`, up to the query's snapshot, removed (-D) and then added
// (+I). Where a commit did both for one key of a keyed table, the rows are -U and +U. Applied in
// order to the rows of `from`, the changes give the rows of the query's snapshot. Without `from`,
// every row of the snapshot is an addition.
Result<std::unique_ptr<RowStream>> ScanChanges(const Environment& environment, BoundQuery query,
                                               std::optional<int64_t> from,
                                               CarryOverLimits limits = {});

}  // namespace lakegate::scan
