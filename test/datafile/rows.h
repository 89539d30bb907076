#pragma once

#include <string>
#include <vector>

#include <arrow/api.h>
#include <arrow/json/from_string.h>

#include "base/text.h"
#include "datafile/arrow_result.h"
#include "datafile/arrow_schema.h"
#include "datafile/arrow_value.h"
#include "support/results.h"

// Short ways to write schemas and rows in tests.
namespace lakegate::rows {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using iceberg::Field;
using iceberg::TypeId;

template <typename T>
T Ok(arrow::Result<T> result) {
  return Must(datafile::FromArrow(std::move(result)));
}

inline Field Col(std::string name, std::string_view type) {
  return {.name = std::move(name), .type = Must(iceberg::ParsePrimitiveType(type))};
}

inline Field Required(Field field) {
  field.required = true;
  return field;
}

inline Field Struct(std::string name, std::vector<Field> fields) {
  return {.name = std::move(name), .type = {.id = TypeId::kStruct, .fields = std::move(fields)}};
}

inline Field List(std::string name, Field element) {
  element.name = "element";
  return {.name = std::move(name), .type = {.id = TypeId::kList, .fields = {element}}};
}

inline Field Map(std::string name, std::string_view key_type, Field value) {
  value.name = "value";
  return {.name = std::move(name),
          .type = {.id = TypeId::kMap, .fields = {Required(Col("key", key_type)), value}}};
}

inline iceberg::Schema SchemaOf(std::vector<Field> fields) {
  int last_id = 0;
  iceberg::AssignFreshIds(fields, last_id);
  return {.fields = std::move(fields)};
}

// `json` is an array of rows, each an array of values, as Arrow's own test reader takes them.
inline BatchPtr BatchOf(const arrow::FieldVector& fields, const std::string& json) {
  const auto structs = Ok(arrow::json::ArrayFromJSONString(arrow::struct_(fields), json));
  return arrow::RecordBatch::Make(arrow::schema(fields), structs->length(),
                                  structs->data()->child_data);
}

inline BatchPtr BatchOf(const iceberg::Schema& schema, const std::string& json) {
  return BatchOf(Must(datafile::ToArrowSchema(schema))->fields(), json);
}

inline std::string Show(const arrow::Array& array, int64_t row, const iceberg::Type& type) {
  if (array.IsNull(row)) return "null";
  if (!type.is_nested()) {
    const std::string text = iceberg::ToString(datafile::ValueAt(array, row), type);
    return type.id == TypeId::kString ? "'" + text + "'" : text;
  }
  std::vector<std::string> parts;
  if (type.id == TypeId::kStruct) {
    const auto& structs = static_cast<const arrow::StructArray&>(array);
    for (int i = 0; i < structs.num_fields(); ++i) {
      parts.push_back(Show(*structs.field(i), row, type.fields[i].type));
    }
    return "(" + Join(parts, " ") + ")";
  }
  const auto entries = static_cast<const arrow::ListArray&>(array).value_slice(row);
  const iceberg::Type entry =
      type.id == TypeId::kList ? type.fields[0].type : iceberg::Type{.fields = type.fields};
  for (int64_t i = 0; i < entries->length(); ++i) parts.push_back(Show(*entries, i, entry));
  return "[" + Join(parts, " ") + "]";
}

// "(1 'a' [2 3])(2 null [])", after checking that the batch is valid and in the schema's form.
inline std::string Show(const arrow::RecordBatch& batch, const iceberg::Schema& schema) {
  Must(datafile::FromArrow(batch.ValidateFull()));
  EXPECT_TRUE(batch.schema()->Equals(*Must(datafile::ToArrowSchema(schema)), true));
  const auto structs = Ok(batch.ToStructArray());
  const iceberg::Type type{.fields = schema.fields};
  std::string text;
  for (int64_t row = 0; row < batch.num_rows(); ++row) text += Show(*structs, row, type);
  return text;
}

}  // namespace lakegate::rows
