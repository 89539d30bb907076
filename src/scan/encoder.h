#pragma once

#include <memory>
#include <string>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "iceberg/schema.h"

namespace lakegate::scan {

enum class RowFormat {
  kNdjson,
  // Text that a spreadsheet would run as a formula gets an apostrophe in front.
  kCsv,
  kRawCsv,
  kArrowStream,
};

// Turns batches into the body of a reply. Not thread-safe.
class RowEncoder {
 public:
  // Batches must be in the Arrow form of `schema`.
  static Result<std::unique_ptr<RowEncoder>> Make(RowFormat format, const iceberg::Schema& schema);
  virtual ~RowEncoder() = default;

  virtual Status Append(const arrow::RecordBatch& batch) = 0;
  virtual Status Finish() { return {}; }

  // The bytes since the last call.
  std::string Take() { return std::exchange(out_, {}); }

 protected:
  std::string out_;
};

}  // namespace lakegate::scan
