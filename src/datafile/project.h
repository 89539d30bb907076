#pragma once

#include <memory>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "iceberg/schema.h"

namespace lakegate::datafile {

// Brings rows that were written under any earlier schema into the Arrow form of `schema`, matching
// fields by id at every depth: renames, reorders, drops and promotes, and fills a missing field
// with its initial default or null. Also takes the other physical forms that engines' Parquet
// files read as. Fails with kInvalid if a required field would be null.
class Projection {
 public:
  static Result<Projection> To(const iceberg::Schema& schema);

  // Thread-safe. Copies nothing for columns that already fit.
  Result<std::shared_ptr<arrow::RecordBatch>> Apply(const arrow::RecordBatch& batch) const;

  const std::shared_ptr<arrow::Schema>& arrow_schema() const { return arrow_schema_; }

 private:
  iceberg::Schema schema_;
  std::shared_ptr<arrow::Schema> arrow_schema_;
};

}  // namespace lakegate::datafile
