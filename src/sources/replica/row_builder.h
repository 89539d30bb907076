#pragma once

#include <arrow/record_batch.h>
#include "base/units.h"
#include "decode/column.h"
#include "sources/replica/database.h"

namespace lakegate::sources::replica {

// Turns a database's rows into Arrow. A value that its column cannot hold becomes the nearest one
// that it can, or null, and its text goes to the column _rescued.
class RowBuilder {
 public:
  // `fields` are those of the rows' cells. Batches have them, _rescued, and the marks of changes.
  static Result<std::unique_ptr<RowBuilder>> Make(std::vector<iceberg::Field> fields,
                                                  int rescued_id);

  void Add(Row row, bool is_delete = false);
  // Gives the rows since the last call.
  std::shared_ptr<arrow::RecordBatch> Take();

  const std::vector<iceberg::Field>& fields() const { return fields_; }
  int64_t rows() const { return columns_->length(); }
  // Roughly what those rows take.
  int64_t size_bytes() const { return size_bytes_; }
  // These two also cover the rows that Take has given.
  bool has_rescued() const { return has_rescued_; }
  bool has_inexact_key() const { return has_inexact_key_; }

 private:
  RowBuilder() = default;

  std::vector<iceberg::Field> fields_;
  std::shared_ptr<const decode::Plan> plan_;
  const decode::TextOptions options_;
  const decode::RowPolicy policy_;
  decode::Findings findings_{.policy = &policy_};
  std::optional<decode::Column> columns_;
  int64_t size_bytes_ = 0;
  bool has_rescued_ = false;
  bool has_inexact_key_ = false;
};

// The size at which a builder's rows are worth taking.
inline constexpr int64_t kBatchBytes = kMiB;

// The lake's fields for the source's columns, or why it lacks them.
Result<std::vector<iceberg::Field>> FieldsFor(const SourceTable& source,
                                              const iceberg::Schema& lake);

}  // namespace lakegate::sources::replica
