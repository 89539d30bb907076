#pragma once

#include <memory>

#include "scan/row_stream.h"

namespace lakegate::scan {

// One of `count` runs of rows that together are a scan. The same snapshot and filter always split
// in the same way.
struct Share {
  int index = 0;
  int count = 1;
};

struct TableScan {
  std::unique_ptr<RowStream> rows;
  PlanCounts counts;  // Of all shares together.
};

// Reads the manifests once, to count and to refuse unreadable formats before any row is given out.
Result<TableScan> ScanTable(const Environment& environment, BoundQuery query, Share share = {});

}  // namespace lakegate::scan
