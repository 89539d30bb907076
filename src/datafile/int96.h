#pragma once

#include "base/result.h"

namespace arrow {
class RecordBatch;
}
namespace parquet {
class SchemaDescriptor;
}

namespace lakegate::datafile {

bool HasInt96(const parquet::SchemaDescriptor& schema);

// For rows of a file with INT96 columns. Writers overflow on a time that is very far off, and
// readers differ on what it then is, so this refuses any before 4713 BC or after the year 10000.
Status CheckInt96Times(const arrow::RecordBatch& batch);

}  // namespace lakegate::datafile
