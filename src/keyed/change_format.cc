#include "keyed/change_format.h"

#include <arrow/api.h>

#include "base/names.h"
#include "base/text.h"
#include "datafile/arrow_result.h"
#include "datafile/arrow_schema.h"
#include "datafile/arrow_value.h"
#include "datafile/batches.h"
#include "datafile/project.h"

namespace lakegate::keyed {
namespace {

using iceberg::Field;
using table::Aggregate;
using table::ColumnRule;
using table::MergeEngine;
using table::OnDelete;
using Role = ColumnRule::Role;

std::shared_ptr<arrow::Array> ColumnWithId(const arrow::RecordBatch& batch, int id, size_t hint) {
  for (int step = 0; step < batch.num_columns(); ++step) {
    const int i = static_cast<int>((hint + step) % batch.num_columns());
    if (datafile::FieldIdOf(*batch.schema()->field(i)) == id) return batch.column(i);
  }
  return nullptr;
}

bool HasDefault(const Field& field) {
  return !field.write_default.empty() && !field.type.is_nested();
}

bool IsZero(const iceberg::Value& value) {
  return value == iceberg::Value(int64_t{0}) || value == iceberg::Value(0.0) ||
         value == iceberg::Value(iceberg::Int128{0});
}

}  // namespace

// Reads what the rows of one batch ask for.
class ChangeFormat::Judge {
 public:
  // `names` is the schema under which the rows were sent. The rows mark columns by those names.
  Judge(const ChangeFormat& format, const arrow::RecordBatch& batch, const arrow::Schema& names)
      : rules_(format.rules_),
        fields_(format.table_schema_.fields),
        is_strict_(format.stand_in_->settings.strict_schema),
        change_(std::static_pointer_cast<arrow::StringArray>(
            ColumnWithId(batch, kChangeId, fields_.size()))),
        unchanged_(std::static_pointer_cast<arrow::ListArray>(
            ColumnWithId(batch, kUnchangedId, fields_.size() + 1))) {
    for (size_t i = 0; i < fields_.size(); ++i) {
      columns_.push_back(ColumnWithId(batch, fields_[i].id, i));
      const bool has_default = rules_.combines() && HasDefault(fields_[i]);
      if (fields_[i].required && !has_default && columns_[i]->null_count() > 0)
        required_.push_back(i);
    }
    if (unchanged_->null_count() == unchanged_->length()) return;
    for (const auto& field : names.fields()) {
      const auto found = std::ranges::find(fields_, datafile::FieldIdOf(*field), &Field::id);
      if (found != fields_.end()) by_name_[field->name()] = found - fields_.begin();
    }
    // Other spellings of a name find the column here, as they do in a row.
    for (const auto& [name, i] : std::map(by_name_)) by_name_.emplace(FoldName(name), i);
  }

  // The columns that the last row judged marks as unchanged.
  const std::vector<size_t>& marked() const { return marked_; }

  Result<Action> ActionOf(int64_t row) {
    marked_.clear();
    const Action action = change_->IsNull(row) ? Action::kUpsert : LG_TRY(Parse(row));
    if (action == Action::kDelete || action == Action::kIgnore) return action;
    if (unchanged_->IsValid(row)) LG_TRY(ReadMarks(row));
    for (const size_t i : required_) {
      if (columns_[i]->IsNull(row)) return Missing(i, "required");
    }
    for (const size_t i : rules_.sequence) {
      if (columns_[i]->IsNull(row)) return Missing(i, "the table's sequence field");
    }
    if (action == Action::kRetract) LG_TRY(CheckRetraction(row));
    return action;
  }

 private:
  std::unexpected<Error> Missing(size_t i, std::string_view what) const {
    return Unfit("column \"{}\" is {} but is null or missing; send a value of type {}",
                 Excerpt(fields_[i].name), what, Excerpt(ToString(fields_[i].type)));
  }

  Result<Action> Parse(int64_t row) const {
    const std::string_view text = change_->GetView(row);
    if (text == "+I" || text == "+U") return Action::kUpsert;
    if (text != "-D" && text != "-U") {
      return Unfit("column \"{}\": expected +I, +U, -U or -D, got \"{}\"", kChangeColumn,
                   Excerpt(text));
    }
    if (rules_.on_delete == OnDelete::kIgnore) return Action::kIgnore;
    if (rules_.on_delete == OnDelete::kRefuse) {
      return Unfit("the table {}takes no {}; set {}on-delete to delete or ignore",
                   rules_.engine == MergeEngine::kFirstRow ? "merges by first-row and " : "", text,
                   table::kMergePrefix);
    }
    if (!rules_.combines() || (text == "-D" && rules_.on_delete == OnDelete::kDelete))
      return Action::kDelete;
    const bool retracts =
        rules_.engine == MergeEngine::kAggregation || !rules_.group_sequences.empty();
    return retracts ? Action::kRetract : Action::kIgnore;
  }

  Status ReadMarks(int64_t row) {
    const auto& names = static_cast<const arrow::StringArray&>(*unchanged_->values());
    for (int n = unchanged_->value_offset(row); n < unchanged_->value_offset(row + 1); ++n) {
      const std::string_view name = names.IsNull(n) ? "" : names.GetView(n);
      auto found = by_name_.find(name);
      if (found == by_name_.end()) found = by_name_.find(FoldName(name));
      if (found == by_name_.end()) {
        // A column that the table has yet to get has no value to keep.
        if (!is_strict_) continue;
        return Unfit("{} names \"{}\", which is no column of the table", kUnchangedColumn,
                     Excerpt(name));
      }
      const size_t i = found->second;
      if (fields_[i].required || rules_.columns[i].role != Role::kValue) {
        return Unfit("{} names column \"{}\", which is {}; send its value", kUnchangedColumn,
                     Excerpt(name),
                     fields_[i].required ? "required, and the key may be new" : "a sequence");
      }
      marked_.push_back(i);
    }
    return {};
  }

  Status CheckRetraction(int64_t row) const {
    for (size_t i = 0; i < fields_.size(); ++i) {
      const ColumnRule& rule = rules_.columns[i];
      if (rule.ignores_retractions || columns_[i]->IsNull(row)) continue;
      const bool is_product = rule.aggregate == Aggregate::kProduct;
      if (is_product
              ? !IsZero(datafile::ValueAt(*columns_[i], row))
              : rule.aggregate == Aggregate::kSum || rule.aggregate == Aggregate::kLastValue ||
                    rule.aggregate == Aggregate::kLastNonNullValue) {
        continue;
      }
      return Unfit(
          "column \"{0}\" is aggregated with {1}, which cannot take back {2}; leave it out of "
          "retractions, or set {3}ignore-retract.{0}=true",
          Excerpt(fields_[i].name), ToString(rule.aggregate), is_product ? "a zero" : "a value",
          table::kMergePrefix);
    }
    return {};
  }

  const table::MergeRules& rules_;
  const std::vector<Field>& fields_;
  const bool is_strict_;
  const std::shared_ptr<arrow::StringArray> change_;
  const std::shared_ptr<arrow::ListArray> unchanged_;
  arrow::ArrayVector columns_;
  std::vector<size_t> required_;  // Only the required columns that have nulls.
  std::map<std::string, size_t, std::less<>> by_name_;
  std::vector<size_t> marked_;
};

Changes Changes::Slice(int64_t first, int64_t count) const {
  const int64_t width = unchanged.empty() ? 0 : rows->num_columns();
  return {rows->Slice(first, count),
          {actions.begin() + first, actions.begin() + first + count},
          {unchanged.begin() + first * width, unchanged.begin() + (first + count) * width}};
}

Result<std::shared_ptr<const ChangeFormat>> ChangeFormat::For(const table::TableVersion& table) {
  const iceberg::TableMetadata& metadata = table.metadata;
  if (metadata.format_version < 2) {
    return Unfit(
        "the table has a key but is of format version 1, which cannot delete rows; run "
        "`lakegate set TABLE format-version=2`");
  }
  auto format = std::make_shared<ChangeFormat>();
  format->rules_ = LG_TRY(table::MergeRules::Of(metadata));
  format->table_schema_ = metadata.schema();

  iceberg::Schema schema{.schema_id = metadata.current_schema_id,
                         .fields = metadata.schema().fields};
  for (const auto& [field, rule] : std::views::zip(schema.fields, format->rules_.columns)) {
    if (field.name == kChangeColumn || field.name == kUnchangedColumn) {
      return Unfit("a table with a key cannot have a column named {}; rename it", field.name);
    }
    if (rule.role == Role::kKey) continue;
    // A default is for a new row, and must not overwrite a value. An initial default would
    // overwrite values for rows that were staged before the column was added.
    if (format->rules_.combines()) {
      if (!field.required || HasDefault(field)) field.initial_default.clear();
      field.write_default.clear();
    }
    field.required = false;
  }
  schema.fields.append_range(MarkFields());

  auto stand_in = std::make_shared<table::TableVersion>(table.id, table.epoch);
  stand_in->metadata_location = table.metadata_location;
  stand_in->settings = table.settings;
  stand_in->metadata = {.format_version = metadata.format_version,
                        .uuid = metadata.uuid,
                        .location = metadata.location,
                        .last_column_id = metadata.last_column_id,
                        .current_schema_id = schema.schema_id,
                        .schemas = {schema},
                        .default_spec_id = kChangesSpecId,
                        .specs = {{.spec_id = kChangesSpecId}},
                        .default_sort_order_id = 0,
                        .sort_orders = {{}},
                        .properties = {{"write.data.path", metadata.location + "/_staging"},
                                       {"write.metadata.metrics.default", "none"}}};
  format->stand_in_ = std::move(stand_in);
  return format;
}

iceberg::Schema ChangeFormat::TableSchemaFor(const iceberg::Schema& inferred) const {
  iceberg::Schema schema = table_schema_;
  for (const Field& field : inferred.fields) {
    if (field.id == kChangeId || field.id == kUnchangedId) continue;
    const auto known = std::ranges::find(schema.fields, field.id, &Field::id);
    if (known == schema.fields.end()) {
      schema.fields.push_back(field);
    } else {
      known->type = field.type;
    }
  }
  return schema;
}

std::vector<RefusedRow> ChangeFormat::Check(const arrow::RecordBatch& batch) const {
  std::vector<RefusedRow> refused;
  Judge judge(*this, batch, *batch.schema());
  for (int64_t row = 0; row < batch.num_rows(); ++row) {
    if (auto action = judge.ActionOf(row); !action)
      refused.emplace_back(row, std::move(action.error().message));
  }
  return refused;
}

Result<Changes> ChangeFormat::Read(const arrow::RecordBatchVector& batches) const {
  const auto projection = LG_TRY(datafile::Projection::To(schema()));
  const size_t width = table_schema_.fields.size();
  const auto positions =
      std::views::iota(0, static_cast<int>(width)) | std::ranges::to<std::vector>();
  Changes changes;
  arrow::RecordBatchVector parts;
  for (const auto& staged : batches) {
    const auto batch = LG_TRY(projection.Apply(*staged));
    Judge judge(*this, *batch, *staged->schema());
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      changes.actions.push_back(LG_TRY(judge.ActionOf(row)));
      if (judge.marked().empty()) continue;
      changes.unchanged.resize(changes.size() * width);
      for (const size_t i : judge.marked())
        changes.unchanged[(changes.size() - 1) * width + i] = true;
    }
    parts.push_back(LG_TRY(datafile::FromArrow(batch->SelectColumns(positions))));
  }
  if (!changes.unchanged.empty()) changes.unchanged.resize(changes.size() * width);
  changes.rows = LG_TRY(datafile::ConcatenateRows(parts));
  return changes;
}

}  // namespace lakegate::keyed
