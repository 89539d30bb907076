#include "scan/columns.h"

#include <cmath>

#include <arrow/api.h>

#include "datafile/arrow_result.h"
#include "datafile/arrow_schema.h"

namespace lakegate::scan {
namespace {

using iceberg::Field;

std::optional<Field> Select(const Field& field, std::span<const int> ids) {
  if (std::ranges::contains(ids, field.id)) return field;
  if (field.type.id != iceberg::TypeId::kStruct) return std::nullopt;
  std::vector<Field> children;
  for (const Field& child : field.type.fields) {
    if (auto selected = Select(child, ids)) children.push_back(*std::move(selected));
  }
  if (children.empty()) return std::nullopt;
  Field result = field;
  result.type.fields = std::move(children);
  return result;
}

void MakeOptional(Field& field) {
  field.required = false;
  if (field.type.id != iceberg::TypeId::kStruct) return;
  for (Field& child : field.type.fields) MakeOptional(child);
}

template <typename T>
void AppendBytes(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename T>
void AppendFloating(T value, std::string& out) {
  AppendBytes(std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value, out);
}

void EncodeValue(const arrow::Array& array, int64_t row, std::string& out) {
  const bool is_null = array.IsNull(row);
  out.push_back(static_cast<char>(is_null));
  if (is_null) return;
  switch (array.type_id()) {
    case arrow::Type::BOOL:
      return AppendBytes(static_cast<const arrow::BooleanArray&>(array).Value(row), out);
    case arrow::Type::FLOAT:
      return AppendFloating(static_cast<const arrow::FloatArray&>(array).Value(row), out);
    case arrow::Type::DOUBLE:
      return AppendFloating(static_cast<const arrow::DoubleArray&>(array).Value(row), out);
    case arrow::Type::STRING:
    case arrow::Type::BINARY: {
      const std::string_view bytes = static_cast<const arrow::BinaryArray&>(array).GetView(row);
      AppendBytes(static_cast<uint32_t>(bytes.size()), out);
      out.append(bytes);
      return;
    }
    case arrow::Type::STRUCT:
      return EncodeRow(static_cast<const arrow::StructArray&>(array).fields(), row, out);
    case arrow::Type::LIST:
    case arrow::Type::MAP: {
      const auto& list = static_cast<const arrow::ListArray&>(array);
      AppendBytes(list.value_length(row), out);
      for (int i = list.value_offset(row); i < list.value_offset(row + 1); ++i) {
        EncodeValue(*list.values(), i, out);
      }
      return;
    }
    default: {
      const int width = array.type()->byte_width();
      out.append(array.data()->GetValues<char>(1, (array.offset() + row) * width), width);
    }
  }
}

}  // namespace

iceberg::Schema SelectFields(const iceberg::Schema& schema, std::span<const int> ids) {
  iceberg::Schema result{.schema_id = schema.schema_id};
  for (const int id : ids) {
    for (const Field& field : schema.fields) {
      if (!Select(field, {&id, 1}) || std::ranges::contains(result.fields, field.id, &Field::id)) {
        continue;
      }
      result.fields.push_back(*Select(field, ids));
    }
  }
  return result;
}

Result<FieldReader> FieldReader::Make(const iceberg::TableMetadata& table,
                                      const iceberg::Schema& schema, int field_id) {
  iceberg::Schema selected = SelectFields(schema, {&field_id, 1});
  for (const iceberg::Schema& other : table.schemas | std::views::reverse) {
    if (selected.fields.empty()) selected = SelectFields(other, {&field_id, 1});
  }
  if (selected.fields.empty()) {
    return Fail(ErrorKind::kCorrupt, "no schema of the table has field {} outside lists and maps",
                field_id);
  }
  MakeOptional(selected.fields[0]);
  return FieldReader(LG_TRY(datafile::Projection::To(selected)), selected.fields[0].id, field_id);
}

Result<std::shared_ptr<arrow::Array>> FieldReader::Read(const arrow::RecordBatch& file_rows) const {
  std::shared_ptr<arrow::Array> array = LG_TRY(projection_.Apply(file_rows))->column(0);
  for (int id = top_level_id_; id != field_id_;) {
    id = *datafile::FieldIdOf(*array->type()->field(0));
    array = LG_TRY(
        datafile::FromArrow(static_cast<const arrow::StructArray&>(*array).GetFlattenedField(0)));
  }
  return array;
}

void EncodeRow(const arrow::ArrayVector& columns, int64_t row, std::string& out) {
  for (const auto& column : columns) EncodeValue(*column, row, out);
}

Result<iceberg::Schema> KeySchema(const iceberg::TableMetadata& table, std::span<const int> ids) {
  iceberg::Schema result = SelectFields(table.schema(), ids);
  for (const iceberg::Schema& other : table.schemas | std::views::reverse) {
    for (Field& field : SelectFields(other, ids).fields) {
      if (result.FindField(field.id) == nullptr) result.fields.push_back(std::move(field));
    }
  }
  for (const int id : ids) {
    if (result.FindField(id) != nullptr) continue;
    return Fail(ErrorKind::kUnprocessable,
                "equality deletes match on field {}, which the table no longer has; run compact",
                id);
  }
  for (Field& field : result.fields) MakeOptional(field);
  return result;
}

Result<KeyReader> KeyReader::Make(const iceberg::TableMetadata& table, std::span<const int> ids) {
  if (ids.empty()) return Fail(ErrorKind::kCorrupt, "an equality delete file names no columns");
  KeyReader reader;
  for (const int id : ids) {
    reader.fields_.push_back(LG_TRY(FieldReader::Make(table, table.schema(), id)));
  }
  return reader;
}

std::vector<int> KeyReader::top_level_ids() const {
  return fields_ | std::views::transform(&FieldReader::top_level_id) |
         std::ranges::to<std::vector>();
}

Result<arrow::ArrayVector> KeyReader::Read(const arrow::RecordBatch& file_rows) const {
  arrow::ArrayVector columns;
  for (const FieldReader& field : fields_) columns.push_back(LG_TRY(field.Read(file_rows)));
  return columns;
}

}  // namespace lakegate::scan
