#include "sources/replica/row_builder.h"

#include <arrow/array/data.h>
#include <charconv>
#include "base/text.h"
#include "decode/json_quote.h"
#include "decode/type_families.h"
#include "keyed/change_format.h"
#include "sources/replica/nearest.h"

namespace lakegate::sources::replica {
namespace {

using decode::Column;
using decode::Spelling;
using iceberg::TypeId;

template <typename Number>
bool AppendNumber(std::string_view text, Column& column) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return false;
  column.AppendStored(number);
  return true;
}

bool AppendExactly(std::string_view text, Column& column);

// Takes an array of one dimension that starts at 1, such as {1,NULL,"a \"b\""}.
bool AppendArray(std::string_view text, Column& column) {
  if (!text.starts_with('{') || !text.ends_with('}') || text.starts_with("{{")) return false;
  Column& elements = column.children()[0];
  std::string element;
  for (size_t at = 1; at < text.size() - 1; ++at) {
    element.clear();
    const bool is_quoted = text[at] == '"';
    at += is_quoted ? 1 : 0;
    for (; at < text.size() - 1 && text[at] != (is_quoted ? '"' : ','); ++at)
      element += text[text[at] == '\\' ? ++at : at];
    at += is_quoted ? 1 : 0;
    if (!is_quoted && element == "NULL" ? !elements.AppendNull()
                                        : !AppendExactly(element, elements))
      return false;
  }
  column.EndList();
  return true;
}

bool AppendExactly(std::string_view text, Column& column) {
  switch (column.node().type.id) {
    case TypeId::kInt:
      return AppendNumber<int32_t>(text, column);
    case TypeId::kLong:
      return AppendNumber<int64_t>(text, column);
    case TypeId::kFloat:
      return AppendNumber<float>(text, column);
    case TypeId::kDouble:
      return AppendNumber<double>(text, column);
    case TypeId::kBinary:
      return column.TryAppendBytes(text);
    case TypeId::kList:
      return AppendArray(text, column);
    default:
      return column.TryAppendText(text, Spelling::kString);
  }
}

}  // namespace

Result<std::unique_ptr<RowBuilder>> RowBuilder::Make(std::vector<iceberg::Field> fields,
                                                     int rescued_id) {
  std::unique_ptr<RowBuilder> builder(new RowBuilder());
  builder->fields_ = fields;
  for (iceberg::Field& field : fields) field = {field.id, field.name, field.type};
  fields.push_back({rescued_id, std::string(decode::kRescuedColumn), {TypeId::kString}});
  fields.append_range(keyed::MarkFields());
  builder->plan_ = LG_TRY(decode::Plan::For({.fields = std::move(fields)}));
  builder->columns_.emplace(builder->plan_->row, builder->options_, builder->findings_);
  return builder;
}

void RowBuilder::Add(Row row, bool is_delete) {
  Column& all = *columns_;
  const auto column_at = [&](size_t i) -> Column& { return all.Mention(all.children()[i]); };
  // After the fields come _rescued, _change and _unchanged.
  const size_t width = fields_.size();
  std::string rescued;
  bool has_unchanged = false;
  size_bytes_ += 8 * std::ssize(fields_);
  for (size_t i = 0; i < row.size(); ++i) {
    const Cell& cell = row[i];
    if (cell.kind == Cell::Kind::kNull || (is_delete && !fields_[i].required)) continue;
    if (cell.kind == Cell::Kind::kUnchanged) {
      has_unchanged =
          column_at(width + 2).children()[0].TryAppendText(fields_[i].name, Spelling::kString);
      continue;
    }
    size_bytes_ += std::ssize(cell.text);
    Column& column = column_at(i);
    if (AppendExactly(cell.text, column)) [[likely]]
      continue;
    column.Truncate(all.length());
    if (const auto nearest = NearestTo(cell.text, fields_[i].type);
        nearest.empty() || !AppendExactly(nearest, column))
      column.Truncate(all.length());
    has_inexact_key_ = has_inexact_key_ || fields_[i].required;
    decode::AppendQuoted(fields_[i].name, rescued += rescued.empty() ? '{' : ',');
    decode::AppendQuoted(IsUtf8(cell.text) ? std::string(cell.text) : Printable(cell.text),
                         rescued += ':');
  }
  if (!rescued.empty())
    has_rescued_ = column_at(width).TryAppendText(rescued += '}', Spelling::kString);
  if (is_delete) column_at(width + 1).TryAppendText("-D", Spelling::kString);
  if (has_unchanged) column_at(width + 2).EndList();
  LG_CHECK(all.EndStruct().has_value());
}

std::shared_ptr<arrow::RecordBatch> RowBuilder::Take() {
  const int64_t count = rows();
  auto batch = arrow::RecordBatch::Make(plan_->arrow_schema, count, columns_->Finish()->child_data);
  columns_.emplace(plan_->row, options_, findings_);
  size_bytes_ = 0;
  return batch;
}

Result<std::vector<iceberg::Field>> FieldsFor(const SourceTable& source,
                                              const iceberg::Schema& lake) {
  std::vector<iceberg::Field> fields;
  for (const std::string& name : ColumnNames(source)) {
    const auto found = std::ranges::find(lake.fields, name, &iceberg::Field::name);
    const TypeId wanted = source.columns[fields.size()].type.id;
    if (found == lake.fields.end() || found->type.id != wanted)
      return Invalid("its column '{}' in the lake has been dropped, renamed or retyped", name);
    fields.push_back(*found);
    fields.back().required = std::ranges::contains(lake.identifier_field_ids, found->id);
  }
  return fields;
}

}  // namespace lakegate::sources::replica
