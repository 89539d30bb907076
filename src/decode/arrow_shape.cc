#include "decode/arrow_shape.h"

#include <set>

#include <arrow/api.h>
#include <arrow/extension_type.h>

#include "base/text.h"
#include "datafile/nested_array.h"
#include "decode/limits.h"
#include "decode/plan.h"

namespace lakegate::decode {
namespace {

using iceberg::TypeId;
using Arrow = arrow::Type;

constexpr std::string_view kUuidExtension = "arrow.uuid";

Status Describe(const arrow::DataType& type, int depth, Shape& shape, int& count);

Status DescribeChildren(const arrow::FieldVector& fields, int depth, Shape& shape, int& count) {
  if (depth > kMaxNestingDepth) return TooDeep();
  std::set<std::string> names;
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::string name = shape.kinds == Shape::kStruct ? fields[i]->name()
                             : shape.kinds == Shape::kList ? "element"
                             : i == 0                      ? "key"
                                                           : "value";
    if (!names.insert(name).second) return RepeatedColumn(ChildPath(shape.path, name));
    LG_TRY(Describe(*fields[i]->type(), depth + 1, *LG_TRY(shape.AddColumn(name, count)), count));
  }
  return {};
}

Status Describe(const arrow::DataType& type, int depth, Shape& shape, int& count) {
  if (type.id() == Arrow::NA) return {};
  if (const auto* extension = dynamic_cast<const arrow::ExtensionType*>(&type)) {
    if (extension->extension_name() != kUuidExtension) {
      return Describe(*extension->storage_type(), depth, shape, count);
    }
    shape.declared = iceberg::Type{TypeId::kUuid};
    return {};
  }
  if (const auto* dictionary = dynamic_cast<const arrow::DictionaryType*>(&type)) {
    return Describe(*dictionary->value_type(), depth, shape, count);
  }
  if (type.id() == Arrow::STRUCT) shape.kinds = Shape::kStruct;
  if (type.id() == Arrow::MAP) shape.kinds = Shape::kMap;
  if (datafile::IsList(type)) shape.kinds = Shape::kList;
  if (shape.kinds != 0) return DescribeChildren(datafile::ChildFields(type), depth, shape, count);
  shape.declared = PrimitiveTypeOf(type);
  if (shape.declared) return {};
  return Invalid("column \"{}\" has type {}, which Iceberg lacks; cast it to a number or text",
                 Excerpt(shape.path), Excerpt(type.ToString()));
}

}  // namespace

std::optional<iceberg::Type> PrimitiveTypeOf(const arrow::DataType& type) {
  using Type = iceberg::Type;
  const Arrow::type id = type.id();
  if (id == Arrow::BOOL) return Type{TypeId::kBoolean};
  if (id == Arrow::UINT64) return Type{.id = TypeId::kDecimal, .precision = 20};
  if (id == Arrow::INT64 || id == Arrow::UINT32 || id == Arrow::DURATION)
    return Type{TypeId::kLong};
  if (arrow::is_integer(id)) return Type{TypeId::kInt};
  if (arrow::is_floating(id)) return Type{id == Arrow::DOUBLE ? TypeId::kDouble : TypeId::kFloat};
  if (arrow::is_date(id)) return Type{TypeId::kDate};
  if (arrow::is_time(id)) return Type{TypeId::kTime};
  if (arrow::is_string(id) || id == Arrow::STRING_VIEW) return Type{TypeId::kString};
  if (arrow::is_binary(id) || id == Arrow::BINARY_VIEW) return Type{TypeId::kBinary};
  if (id == Arrow::FIXED_SIZE_BINARY && type.byte_width() > 0) {
    return Type{.id = TypeId::kFixed, .length = type.byte_width()};
  }
  if (const auto* timestamp = dynamic_cast<const arrow::TimestampType*>(&type)) {
    return Type{timestamp->timezone().empty() ? TypeId::kTimestamp : TypeId::kTimestampTz};
  }
  const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type);
  if (decimal != nullptr && decimal->precision() <= kMaxDecimalDigits && decimal->scale() >= 0 &&
      decimal->scale() <= decimal->precision()) {
    return Type{TypeId::kDecimal, decimal->precision(), decimal->scale()};
  }
  return std::nullopt;
}

std::unexpected<Error> RepeatedColumn(std::string_view path) {
  return Invalid(
      "duplicate column \"{}\" (letter case and spaces around a name do not count); rename one",
      Excerpt(path));
}

Result<Shape> ShapeOf(const arrow::Schema& schema) {
  Shape row{.kinds = Shape::kStruct};
  int count = 0;
  LG_TRY(DescribeChildren(schema.fields(), 0, row, count));
  return row;
}

}  // namespace lakegate::decode
