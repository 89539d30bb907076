#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "decode/allowance.h"
#include "ingest/dry_run.h"
#include "ingest/gateway.h"
#include "ingest/loose_columns.h"

namespace lakegate::keyed {
class ChangeFormat;
}

namespace lakegate::ingest {

class RowBuffer;

// Decodes one body for one table, which it creates or extends as the rows require.
class Upload {
 public:
  Upload(Gateway& gateway, const catalog::TableName& name, HashingSource& body,
         const Source& source);

  // `table` is null if it is missing. Call it once.
  Result<Prepared::Part> Run(table::TablePtr table, const decode::BodyFormat& format);

  // Reads the body as Run would, but keeps no row and changes no table. Call it instead of Run.
  Result<Json> Try(table::TablePtr table, const decode::BodyFormat& format);

  // The rows that were set aside, in order.
  std::vector<DeadLetter>& dead_letters() { return letters_; }
  const decode::Tally& tally() const { return tally_; }

 private:
  Status ReadBody(table::TablePtr table, const decode::BodyFormat& format);
  // Adds the options of the table, or of its namespace, to the request's.
  Result<decode::BodyFormat> WithDefaults(const table::TablePtr& table, decode::BodyFormat format);
  Result<decode::RowPolicy> Policy(const table::TablePtr& table);
  Status KeepDeadLetter(decode::BadRow row);
  Result<std::vector<decode::RefusedRow>> Check(const arrow::RecordBatch& batch) const;

  Status Use(table::TablePtr table);
  Status Reload();
  // What rows are decoded against and written to: the table, or a keyed table's stand-in.
  const table::TablePtr& target() const;
  RowBuffer Buffer(const iceberg::Schema& schema, table::TablePtr table);

  Status Read(table::TablePtr table);
  // Reads what ReadKnown left. It replaces the dead letters of an earlier such pass.
  Status ReadRest(const iceberg::Schema& schema, const decode::RowSink& sink);
  Status ReadRestIntoTable();
  Status Examine(const iceberg::Schema& wanted);
  // The target's schema with the body's new fields, less the marks of changes.
  Result<iceberg::Schema> Infer();
  // False if the table has changed in a way that calls for inferring again.
  Result<bool> ReadWithNewColumns();
  Result<bool> ReadWithoutTable();
  Status CheckMayAdd(const iceberg::Schema& wanted) const;
  Status Widen(iceberg::Schema inferred, const decode::WiderTypes& types);

  Gateway& gateway_;
  const catalog::TableName& name_;
  HashingSource& body_;
  bool keeps_dead_letters_;
  const bool may_keep_dead_letters_;
  const int64_t max_bytes_;
  Prepared::Part part_;
  Submission& submission_ = part_.submission;
  std::shared_ptr<const keyed::ChangeFormat> changes_;  // Of a keyed table.
  bool has_marks_ = false;  // Whether the rest of the body is read as keyless_changes.h says.
  bool may_widen_ = true;
  int widenings_ = 0;
  bool needs_rescue_column_ = false;
  bool rescues_ = false;
  std::optional<LooseColumns> loose_;
  // For a table that is missing.
  iceberg::Schema first_columns_;
  bool is_strict_ = false;
  decode::Tally tally_;
  StringMap row_options_;
  std::shared_ptr<decode::BatchBody> batches_;
  std::string why_no_table_;  // If set, every row is refused for this reason.

  std::optional<DryRun> dry_run_;
  // Whether rows are decoded with other types than the table's, which its rules cannot judge.
  bool skips_checks_ = false;

  decode::Allowance letter_memory_;
  decode::Allowance more_rows_;
  std::vector<DeadLetter> letters_;
  int64_t letter_bytes_ = 0;
  size_t known_letters_ = 0;  // How many of them came from ReadKnown.

  std::unique_ptr<decode::BodyReader> reader_;  // Last, since its threads use the members above.
};

}  // namespace lakegate::ingest
