#pragma once

#include <cstdint>

#include "base/json.h"
#include "maintain/collector.h"
#include "maintain/context.h"

namespace lakegate::maintain {

// For people: the state of a table's files, what each automatic task will do next, and how its last
// job ended. What cannot be read is said in place.
Result<Json> DescribeHealth(const Context& context, const Collector& collector, int64_t table_id);

}  // namespace lakegate::maintain
