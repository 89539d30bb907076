#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "datafile/project.h"
#include "iceberg/table_metadata.h"

namespace lakegate::scan {

// The fields with these ids, whole, and the structs around them. Top-level fields come in the order
// of `ids`.
iceberg::Schema SelectFields(const iceberg::Schema& schema, std::span<const int> ids);

// Takes one field, which may lie in structs, out of a file's rows as an array in its Arrow form.
// A null struct makes it null.
class FieldReader {
 public:
  // Looks in `schema`, and then in the table's other schemas, since the field may be dropped.
  static Result<FieldReader> Make(const iceberg::TableMetadata& table,
                                  const iceberg::Schema& schema, int field_id);

  int top_level_id() const { return top_level_id_; }
  Result<std::shared_ptr<arrow::Array>> Read(const arrow::RecordBatch& file_rows) const;

 private:
  FieldReader(datafile::Projection projection, int top_level_id, int field_id)
      : projection_(std::move(projection)), top_level_id_(top_level_id), field_id_(field_id) {}

  datafile::Projection projection_;
  int top_level_id_;
  int field_id_;
};

// Appends bytes that are equal exactly when two rows of these columns are. Nulls equal each other,
// and so do NaNs. Requires columns in their Arrow form.
void EncodeRow(const arrow::ArrayVector& columns, int64_t row, std::string& out);

// What to read of a data file so that a KeyReader finds these fields, dropped ones too.
Result<iceberg::Schema> KeySchema(const iceberg::TableMetadata& table, std::span<const int> ids);

// The columns that an equality delete file matches on.
class KeyReader {
 public:
  static Result<KeyReader> Make(const iceberg::TableMetadata& table, std::span<const int> ids);

  std::vector<int> top_level_ids() const;
  Result<arrow::ArrayVector> Read(const arrow::RecordBatch& file_rows) const;

 private:
  std::vector<FieldReader> fields_;
};

}  // namespace lakegate::scan
