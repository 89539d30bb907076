#include "ingest/upload.h"

#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "decode/batch_body.h"

#include "catalog/table_defaults.h"
#include "decode/limits.h"
#include "ingest/keyless_changes.h"
#include "ingest/new_columns.h"
#include "ingest/row_buffer.h"
#include "keyed/change_format.h"
#include "table/merge_rules.h"

namespace lakegate::ingest {
namespace {

using table::TablePtr;

// A request with more rows than this streams straight into Parquet.
constexpr int64_t kMaxStagedBytes = 8 * kMiB;
constexpr int64_t kBulkWriters = 4;
constexpr int64_t kAdmissionWaitMs = 2 * kSecondMs;
constexpr int kMaxSchemaAttempts = 20;
constexpr int kMaxWidenings = 4;
constexpr int kMaxReasonsShown = 100;

// What a column takes while it is decoded, however few its rows.
constexpr int64_t kDecodingBytesPerField = 1536;
constexpr int64_t kFieldsPerBodyByte = 16;
// Rows that need more for their nulls reserve it as they are decoded.
constexpr int64_t kMaxExpectedNullBytes = kMiB;

// Rows seldom take more than twice their body. Those that do are staged all the same, since a small
// request must not become a file of its own. But in a wide table, one mention of a column gives
// every other row a null in it.
int64_t ExpectedBytes(const TablePtr& table, int64_t body_bytes, int64_t max_bytes) {
  int64_t fields = 0;
  if (table) VisitFields(table->metadata.schema().fields, [&](const iceberg::Field&) { ++fields; });
  if (fields < decode::kManyFields) fields = 0;
  body_bytes = std::min(body_bytes, max_bytes);
  const int64_t row_bytes =
      2 * body_bytes + std::min(body_bytes * fields / kFieldsPerBodyByte, kMaxExpectedNullBytes);
  return 16 * kKiB + std::min(max_bytes, row_bytes + fields * kDecodingBytesPerField);
}

void Shrink(MemoryBudget::Reservation& memory, int64_t bytes) {
  int64_t& held = memory.get_deleter().bytes;
  if (bytes < held) MemoryBudget::Release{std::exchange(held, bytes) - bytes}(memory.get());
}

void SetTypes(std::vector<iceberg::Field>& fields, const decode::WiderTypes& types) {
  for (iceberg::Field& field : fields) {
    if (const auto wider = types.find(field.id); wider != types.end()) field.type = wider->second;
    SetTypes(field.type.fields, types);
  }
}

const iceberg::Field* FindRescueColumn(const iceberg::Schema& schema) {
  const auto found =
      std::ranges::find(schema.fields, decode::kRescuedColumn,
                        [](const iceberg::Field& field) { return FoldName(field.name); });
  return found == schema.fields.end() ? nullptr : &*found;
}

void AddRescueColumn(iceberg::Schema& schema, int last_id) {
  if (FindRescueColumn(schema) != nullptr) return;
  VisitFields(schema.fields, [&](const iceberg::Field& field) {
    if (field.id < decode::kFirstMarkId) last_id = std::max(last_id, field.id);
  });
  schema.fields.push_back(
      {last_id + 1, std::string(decode::kRescuedColumn), {iceberg::TypeId::kString}});
}

}  // namespace

Upload::Upload(Gateway& gateway, const catalog::TableName& name, HashingSource& body,
               const Source& source)
    : gateway_(gateway),
      name_(name),
      body_(body),
      keeps_dead_letters_(source.keeps_dead_letters || !source.refused.empty()),
      may_keep_dead_letters_(source.may_keep_dead_letters),
      max_bytes_(std::min(kMaxStagedBytes, gateway.held_rows_.limit_bytes() / 4)),

      letter_memory_(gateway.decoding_),
      more_rows_(gateway.held_rows_) {}

Result<Prepared::Part> Upload::Run(TablePtr table, const decode::BodyFormat& format) {
  LG_TRY(gateway_.publisher_.CheckRoom(table ? table->id : 0));
  const int64_t expected_bytes =
      ExpectedBytes(table, format.size_bytes.value_or(max_bytes_), max_bytes_);
  part_.memory = LG_TRY(gateway_.held_rows_.Reserve(expected_bytes, kAdmissionWaitMs));
  part_.job = std::make_unique<WriteJob>(gateway_.env_, gateway_.decode_resources_.cpu,
                                         gateway_.writers_.limit_bytes() / kBulkWriters);
  LG_TRY(ReadBody(std::move(table), format));

  reader_.reset();

  // Only the slices are left, and staging copies them once.
  int64_t held_bytes = kKiB;
  for (const Slice& slice : submission_.slices) held_bytes += 2 * std::ssize(slice.bytes);
  Shrink(part_.memory, held_bytes);
  return std::move(part_);
}

Result<Json> Upload::Try(TablePtr table, const decode::BodyFormat& format) {
  const bool creates_table = table == nullptr;
  dry_run_.emplace();
  LG_TRY(ReadBody(std::move(table), format));

  Json report = dry_run_->Report();
  report["creates-table"] = creates_table && report["rows"] != 0;
  report["keyed"] = changes_ != nullptr;
  report["left-out"] = reader_->UntypedColumns();
  report["dead-letters"] = letters_.size();
  report["reasons"] = Json::array();
  for (const DeadLetter& letter : letters_ | std::views::take(kMaxReasonsShown))
    report["reasons"].push_back({{"position", letter.position}, {"reason", letter.reason}});
  return report;
}

Status Upload::ReadBody(TablePtr table, const decode::BodyFormat& format) {
  batches_ = format.batches;
  const decode::BodyFormat whole = LG_TRY(WithDefaults(table, format));
  // The letters are in UTF-8, and have no lines around them.
  row_options_ = whole.options;
  for (const char* name : {"encoding", "skip-lines", "first-row", "last-row", "delimiter"})
    row_options_.erase(name);
  loose_.emplace(gateway_.env_.database, gateway_.widener_, table);
  reader_ = LG_TRY(
      decode::BodyReader::Open(body_, whole, gateway_.decode_resources_, LG_TRY(Policy(table))));
  Status read = Read(std::move(table));
  LG_TRY(loose_->status());
  LG_TRY(std::move(read));
  tally_ = reader_->tally();
  return {};
}

Result<decode::BodyFormat> Upload::WithDefaults(const TablePtr& table, decode::BodyFormat format) {
  table::Settings inherited;
  if (table == nullptr) {
    const auto defaults = LG_TRY(gateway_.env_.database.Read(
        [&](state::Sql& sql) { return catalog::TableDefaults::Of(sql, name_.space); }));
    first_columns_ = defaults.TimeColumns();
    inherited = table::SettingsOf(defaults.properties);
  }
  const table::Settings& settings = table ? table->settings : inherited;
  is_strict_ = settings.strict_schema;
  if (!format.takes_table_options) return format;
  for (const auto& [name, value] : settings.ingest_options) {
    if (name == "on-error") {
      keeps_dead_letters_ =
          keeps_dead_letters_ || (may_keep_dead_letters_ && value == "dead-letter");
    } else if (name != "encoding" || !AsciiLower(format.content_type).contains("charset=")) {
      format.options.emplace(name, value);
    }
  }
  return format;
}

Result<decode::RowPolicy> Upload::Policy(const TablePtr& table) {
  decode::RowPolicy policy{.adjusts = !is_strict_};
  if (keeps_dead_letters_) policy.bad_rows = std::bind_front(&Upload::KeepDeadLetter, this);
  policy.check = std::bind_front(&Upload::Check, this);
  rescues_ = !is_strict_;
  if (table != nullptr) {
    const iceberg::Field* column = FindRescueColumn(table->metadata.schema());
    if (column != nullptr && column->type.id != iceberg::TypeId::kString) rescues_ = false;
    if (keyed::IsKeyed(table->metadata)) {
      const auto rules = table::MergeRules::Of(table->metadata).value_or(table::MergeRules());
      // A later change would keep the row's old value, and overwrite the rescued one.
      if (rules.combines()) rescues_ = false;
      policy.exact_ids = rules.key_ids;
      for (const size_t i : rules.sequence)
        policy.exact_ids.push_back(table->metadata.schema().fields[i].id);
    }
  }
  policy.rescues = rescues_;
  policy.is_inferred = [this](int field_id) { return loose_->IsInferred(field_id); };
  if (table != nullptr)
    policy.may_widen = [this](int field_id) { return may_widen_ && loose_->MayWiden(field_id); };
  return policy;
}

Status Upload::KeepDeadLetter(decode::BadRow row) {
  DeadLetter& letter = letters_.emplace_back(std::move(row.bytes), std::move(row.reason),
                                             row.line != 0 ? row.line : row.row);
  letter.reading = {reader_->header(), row_options_};
  letter.reading->options.insert_range(reader_->habits());
  letter_bytes_ += letter.size_bytes();
  const int64_t limit = MaxDeadLetterBytes(gateway_.decoding_);
  // A stream's batches must not fail for having been grouped.
  if (batches_ && letter_bytes_ > limit / 4) batches_->EndEarly();
  if (letter_bytes_ <= limit) return letter_memory_.Ensure(kCopiesOfALetter * letter_bytes_);
  return Fail(ErrorKind::kTooLarge,
              "the first {} bad rows make more than {} of dead letters; fix them or split the "
              "body. The first, at {} {}: {}",
              letters_.size(), FormatSize(limit), row.line != 0 ? "line" : "row",
              letters_[0].position, letters_[0].reason);
}

Result<std::vector<decode::RefusedRow>> Upload::Check(const arrow::RecordBatch& batch) const {
  std::vector<decode::RefusedRow> refused;
  if (skips_checks_) return refused;
  if (changes_) {
    for (auto& [row, reason] : changes_->Check(batch)) refused.push_back({row, std::move(reason)});
  } else if (!why_no_table_.empty()) {
    for (int64_t row = 0; row < batch.num_rows(); ++row) refused.push_back({row, why_no_table_});
  } else if (has_marks_) {
    refused = RefuseAllButInserts(batch);
  }
  return refused;
}

Status Upload::Use(TablePtr table) {
  LG_TRY(gateway_.CheckWritable(*table));
  changes_ = nullptr;
  if (keyed::IsKeyed(table->metadata))
    changes_ = LG_TRY(WithContext(keyed::ChangeFormat::For(*table), ToString(name_)));
  if (submission_.slices.empty()) submission_.epoch = table->epoch;
  LG_TRY(loose_->status());
  loose_.emplace(gateway_.env_.database, gateway_.widener_, table);
  submission_.table = std::move(table);
  return {};
}

Status Upload::Reload() {
  return Use(LG_TRY(submission_.table ? gateway_.committer_.Head(submission_.table->id)
                                      : gateway_.tables_.Load(name_)));
}

const TablePtr& Upload::target() const {
  return changes_ ? changes_->stand_in() : submission_.table;
}

RowBuffer Upload::Buffer(const iceberg::Schema& schema, TablePtr table) {
  const auto hold = [this,
                     is_wide = std::ssize(schema.fields) >= decode::kManyFields](int64_t bytes) {
    return is_wide ? more_rows_.Ensure(bytes - part_.memory.get_deleter().bytes) : Status();
  };
  return {*part_.job, gateway_.writers_, schema, std::move(table), max_bytes_, hold};
}

Status Upload::Read(TablePtr table) {
  bool done = false;
  if (table != nullptr) LG_TRY(Use(std::move(table)));
  if (submission_.table && !dry_run_) {
    RowBuffer known = Buffer(target()->metadata.schema(), target());
    done = LG_TRY(reader_->ReadKnown(target()->metadata.schema(), known.Sink()));
    LG_TRY(known.Finish(submission_));
    known_letters_ = letters_.size();
  }
  for (int attempt = 0; !done; ++attempt) {
    if (attempt == kMaxSchemaAttempts)
      return Fail(ErrorKind::kOverloaded, "the table's schema keeps changing");
    if (attempt > 0) LG_TRY(Reload());
    Result<bool> read = ReadWithNewColumns();
    if (!read && decode::LacksRescueColumn(read.error()) &&
        !std::exchange(needs_rescue_column_, true))
      read = ReadWithNewColumns();
    done = LG_TRY(AsPreparation(std::move(read)));
  }
  return {};
}

Status Upload::ReadRest(const iceberg::Schema& schema, const decode::RowSink& sink) {
  for (; letters_.size() > known_letters_; letters_.pop_back())
    letter_bytes_ -= letters_.back().size_bytes();
  LG_TRY(has_marks_ ? reader_->ReadRest(WithMarks(schema), LG_TRY(DroppingMarks(schema, sink)))
                    : reader_->ReadRest(schema, sink));
  LG_TRY(body_.Finish());
  return {};
}

Status Upload::Examine(const iceberg::Schema& wanted) {
  const auto read = [&](const iceberg::Schema& schema, const decode::RowSink& sink) {
    skips_checks_ = &schema != &wanted;
    return ReadRest(schema, sink);
  };
  return dry_run_->Examine(submission_.table ? target()->metadata.schema() : iceberg::Schema(),
                           wanted, read);
}

Status Upload::ReadRestIntoTable() {
  if (dry_run_) return Examine(target()->metadata.schema());
  RowBuffer rest = Buffer(target()->metadata.schema(), target());
  LG_TRY(ReadRest(target()->metadata.schema(), rest.Sink()));
  return rest.Finish(submission_);
}

Result<iceberg::Schema> Upload::Infer() {
  const iceberg::Schema known = submission_.table ? target()->metadata.schema() : first_columns_;
  const int last_id = submission_.table ? submission_.table->metadata.last_column_id : 0;
  const auto is_mark = [&](const iceberg::Field& field) {
    return !changes_ && field.id > last_id && IsMarkName(field.name);
  };
  iceberg::Schema all = LG_TRY(reader_->Infer(known, last_id));
  if (std::erase_if(all.fields, is_mark) == 0) return all;
  // With the marks known, the rows that they make bad add no columns.
  has_marks_ = true;
  iceberg::Schema good = LG_TRY(reader_->Infer(WithMarks(known), last_id));
  std::erase_if(good.fields, is_mark);
  // If no row is left, the bad ones are still decoded, so that each is told its real fault.
  return good.fields.empty() ? all : good;
}

Result<bool> Upload::ReadWithNewColumns() {
  const TablePtr base = submission_.table;
  const auto done = [] { return true; };
  if (base && base->settings.strict_schema && keeps_dead_letters_) {
    has_marks_ = true;
    return ReadRestIntoTable().transform(done);
  }
  iceberg::Schema inferred = LG_TRY(Infer());
  if (needs_rescue_column_) AddRescueColumn(inferred, base ? base->metadata.last_column_id : 0);
  if (!base && inferred.fields.empty()) return ReadWithoutTable();
  if (const decode::WiderTypes types = reader_->WiderColumns(); !types.empty()) {
    if (!dry_run_) return Widen(inferred, types).transform([] { return false; });
    SetTypes(inferred.fields, types);
  }
  if (base && inferred.SameAs(target()->metadata.schema()))
    return ReadRestIntoTable().transform(done);

  const iceberg::Schema wanted = changes_ ? changes_->TableSchemaFor(inferred) : inferred;
  LG_TRY(CheckMayAdd(wanted));
  if (dry_run_) return Examine(inferred).transform(done);
  // A request that will be refused must not change the table, so all of it is decoded first.
  RowBuffer trial = Buffer(inferred, nullptr);
  const bool needs_trial = keeps_dead_letters_ || has_marks_ || !reader_->InferCheckedAll();
  if (needs_trial) LG_TRY(ReadRest(inferred, trial.Sink()));
  LG_TRY(body_.Finish());
  // A table that such rows made would lack the key that their sender counts on.
  if (!base && has_marks_ && trial.rows() == 0 && !letters_.empty()) return true;

  Result<TablePtr> changed = base ? AddColumns(gateway_.committer_, *base, wanted)
                                  : CreateInferred(gateway_.tables_, name_, wanted);
  if (FailedWith(changed, ErrorKind::kConflict)) return false;
  if (FailedWith(changed, ErrorKind::kAlreadyExists)) {
    // Another request was quicker, unless a view has the name.
    const Result<TablePtr> other = gateway_.tables_.Load(name_);
    if (!FailedWith(other, ErrorKind::kNoSuchTable))
      return other.transform([](const TablePtr&) { return false; });
  }
  LG_TRY(Use(LG_TRY(std::move(changed))));

  const bool trial_stands = needs_trial && !trial.dropped_rows() &&
                            (!base || base->epoch == submission_.table->epoch) &&
                            HasSameColumns(target()->metadata.schema(), inferred);
  return (trial_stands ? trial.Finish(submission_) : ReadRestIntoTable()).transform(done);
}

Result<bool> Upload::ReadWithoutTable() {
  // Rows that show no type make a table that has only the column of rescued values.
  iceberg::Schema bare;
  AddRescueColumn(bare, 0);
  int64_t rows = 0;
  const auto count = [&](const auto& batch) {
    rows += batch->num_rows();
    return Status();
  };
  if (rescues_ && reader_->header().empty() && ReadRest(bare, count) && rows > 0) {
    needs_rescue_column_ = true;
    return ReadWithNewColumns();
  }
  const std::vector<std::string> untyped = reader_->UntypedColumns();
  why_no_table_ = fmt::format(
      "cannot create {}: {}; send rows with values, or use `lakegate create`", ToString(name_),
      untyped.empty() ? "the body has no rows with columns"
                      : "no value shows the type of " + Excerpt(Join(untyped, ", "), 300));
  const auto refuse = [&](const auto&) -> Status { return Invalid("{}", why_no_table_); };
  if (!keeps_dead_letters_) return Invalid("{}", why_no_table_);
  // Rows are checked only if they have a column. It stays null, since no row has a value.
  return ReadRest({.fields = {{1, "none", {iceberg::TypeId::kString}}}}, refuse).transform([] {
    return true;
  });
}

Status Upload::CheckMayAdd(const iceberg::Schema& wanted) const {
  const TablePtr& table = submission_.table;
  if (table == nullptr || !table->settings.strict_schema) return {};
  std::vector<std::string> added;
  VisitFields(wanted.fields, [&](const iceberg::Field& field) {
    if (field.id > table->metadata.last_column_id) added.push_back(wanted.PathOf(field.id));
  });
  if (added.empty()) return {};
  return Invalid(
      "{} has no column '{}', and its lakegate.schema.evolution is strict; add the column with "
      "`lakegate set`",
      ToString(name_), Excerpt(added[0]));
}

Status Upload::Widen(iceberg::Schema inferred, const decode::WiderTypes& types) {
  // As for new columns, a request that will be refused must not change the table.
  SetTypes(inferred.fields, types);
  if (rescues_) AddRescueColumn(inferred, submission_.table->metadata.last_column_id);
  LG_TRY(ReadRest(inferred, [](const auto&) { return Status(); }));
  const bool widened = LG_TRY(gateway_.widener_.widen(submission_.table->id, types));
  may_widen_ = widened && ++widenings_ < kMaxWidenings;
  LG_TRY(Reload());
  if (submission_.table->epoch == submission_.epoch) return {};
  // A widened column has another id, so the rows that were read before it are matched by name.
  return ConformSlices(submission_, target()->metadata.schema(), submission_.table->epoch,
                       std::bind_front(&Upload::Check, this));
}

}  // namespace lakegate::ingest
