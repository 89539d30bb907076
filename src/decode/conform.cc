#include "decode/conform.h"

#include <cmath>
#include <set>

#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension_type.h>

#include "base/text.h"
#include "datafile/arrow_result.h"
#include "datafile/arrow_value.h"
#include "datafile/batches.h"
#include "datafile/nested_array.h"
#include "datafile/variant.h"
#include "datafile/variant_array.h"
#include "decode/arrow_json.h"
#include "decode/arrow_shape.h"
#include "decode/column.h"
#include "decode/limits.h"
#include "decode/type_families.h"

namespace lakegate::decode {
namespace {

using datafile::ArrayPtr;
using datafile::FromArrow;
using datafile::NestedParts;
using iceberg::TypeId;
using Arrow = arrow::Type;

// Iceberg's hour transform gives 32 bits, and would put any other time in the wrong partition.
constexpr int64_t kHourUs = 3'600'000'000;
constexpr int64_t kMinTimestampUs = INT32_MIN * kHourUs;
constexpr int64_t kMaxTimestampUs = (INT32_MAX + int64_t{1}) * kHourUs - 1;

// Whether a column of this type would ever be added.
bool IsTyped(const arrow::DataType& type) {
  if (!arrow::is_nested(type.id())) return type.id() != Arrow::NA;
  const auto is_typed = [](const auto& field) { return IsTyped(*field->type()); };
  const arrow::FieldVector& children = datafile::ChildFields(type);
  return type.id() == Arrow::MAP ? std::ranges::all_of(children, is_typed)
                                 : std::ranges::any_of(children, is_typed);
}

bool IsRaw(TypeId id) {
  return id == TypeId::kBinary || id == TypeId::kFixed || id == TypeId::kUuid;
}

// Whether Arrow's checked cast between the types keeps every value or fails.
bool CastsExactly(const iceberg::Type& from, TypeId to) {
  const bool whole = from.id == TypeId::kInt || from.id == TypeId::kLong;
  return from.id == to || (HoldsTimestamps(from.id) && HoldsTimestamps(to)) ||
         (whole && (to == TypeId::kInt || to == TypeId::kLong)) ||
         (from.id == TypeId::kFloat && to == TypeId::kDouble);
}

// Every digit of a double that is a whole number. Its shortest text may end in zeros instead.
std::optional<std::string> WholeDigits(const arrow::Array& doubles, int64_t row) {
  const double value = static_cast<const arrow::DoubleArray&>(doubles).Value(row);
  if (!std::isfinite(value) || std::trunc(value) != value) return std::nullopt;
  return fmt::format("{:.0f}", value);
}

bool MayNotFit(const arrow::DataType& type, const Node& node, const RowPolicy& policy) {
  if (const auto* extension = dynamic_cast<const arrow::ExtensionType*>(&type))
    return MayNotFit(*extension->storage_type(), node, policy);
  if (const auto* dictionary = dynamic_cast<const arrow::DictionaryType*>(&type))
    return MayNotFit(*dictionary->value_type(), node, policy);
  const TypeId to = node.type.id;
  if (to == TypeId::kStruct && type.id() == Arrow::STRUCT) {
    std::set<int> taken;
    return std::ranges::any_of(type.fields(), [&](const auto& field) {
      return MayNeedRescue(*field, node, policy) ||
             (IsTyped(*field->type()) && !taken.insert(node.Find(field->name())).second);
    });
  }
  if (to == TypeId::kList ? datafile::IsList(type) : to == TypeId::kMap && type.id() == Arrow::MAP)
    return MayNotFit(*datafile::ChildFields(type).back()->type(), node.children.back(), policy);
  const std::optional<iceberg::Type> from = PrimitiveTypeOf(type);
  const bool fits =
      !IsTyped(type) ||
      (from && IsRaw(from->id)
           ? IsRaw(to) && (to == TypeId::kBinary || type.byte_width() == node.value_bytes)
           : to == TypeId::kString) ||
      (from &&
       (CanPromote(*from, node.type) || (from->id == TypeId::kString && to == TypeId::kBinary) ||
        (HoldsTimestamps(from->id) && HoldsTimestamps(to))));
  return !fits && policy.is_inferred && policy.is_inferred(node.field_id);
}

class Conformer {
 public:
  Conformer(const TextOptions& options, int64_t rows_before, Findings& findings,
            arrow::MemoryPool* pool)
      : options_(options),
        rows_before_(rows_before),
        findings_(findings),
        pool_(pool),
        context_(pool),
        nulls_(pool) {}

  Result<arrow::ArrayVector> MatchByName(const arrow::FieldVector& fields, const NestedParts& parts,
                                         const Node& node) {
    arrow::ArrayVector arrays(node.children.size());
    for (const bool exact : {true, false}) {
      for (size_t i = 0; i < fields.size(); ++i) {
        const std::string& name = fields[i]->name();
        if (node.positions.contains(name) != exact) continue;
        const ArrayPtr& array = parts.children[i];
        if (const int found = node.Find(name); found >= 0 && !arrays[found]) {
          arrays[found] = LG_TRY(Convert(array, node.children[found]));
        } else if (IsTyped(*array->type()) && array->null_count() < array->length()) {
          return found < 0 ? NoSuchColumn(node, name) : RepeatedColumn(ChildPath(node.path, name));
        }
      }
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Node& child = node.children[i];
      if (!arrays[i]) arrays[i] = LG_TRY(Fill(child.write_default, child, parts.length));
      arrays[i] = LG_TRY(CheckRequired(arrays[i], child, parts.null_count));
    }
    return arrays;
  }

 private:
  Result<ArrayPtr> Fill(const iceberg::Value& value, const Node& node, int64_t length) {
    // Nulls come from the metered pool first, since a length need not be backed by any bytes.
    ArrayPtr nulls = LG_TRY(
        iceberg::IsNull(value) ? nulls_.Of(node.arrow_type, length)
                               : FromArrow(arrow::MakeArrayOfNull(node.arrow_type, length, pool_)));
    return iceberg::IsNull(value) ? nulls : datafile::Repeat(value, node.arrow_type, length);
  }

  static Result<ArrayPtr> CheckRequired(ArrayPtr array, const Node& node, int64_t parent_nulls) {
    if (!node.required) return array;
    if (array->null_count() > parent_nulls) return MissingValue(node);
    return datafile::WithoutNulls(array);
  }

  Result<ArrayPtr> Convert(const ArrayPtr& array, const Node& node) {
    if (array->null_count() == array->length()) return Fill({}, node, array->length());
    if (!node.type.is_nested()) return CheckRange(LG_TRY(ConvertPrimitive(array, node)), node);
    const TypeId id = node.type.id;
    if (id == TypeId::kList ? !datafile::IsList(*array->type())
                            : array->type_id() != node.arrow_type->id()) {
      return WrongType(*array, node);
    }
    NestedParts parts = LG_TRY(datafile::TakeApart(*array, pool_));
    if (id == TypeId::kStruct) {
      parts.children = LG_TRY(MatchByName(array->type()->fields(), parts, node));
      return datafile::Assemble(node.arrow_type, parts);
    }
    offsets_.push_back(&parts);
    for (size_t i = 0; i < node.children.size(); ++i) {
      const Node& child = node.children[i];
      parts.children[i] =
          LG_TRY(CheckRequired(LG_TRY(Convert(parts.children[i], child)), child, 0));
    }
    offsets_.pop_back();
    if (id == TypeId::kMap) LG_TRY(CheckKeys(parts, node));
    return datafile::Assemble(node.arrow_type, parts);
  }

  Result<ArrayPtr> CheckRange(ArrayPtr array, const Node& node) const {
    if (node.type.id != TypeId::kTimestamp && node.type.id != TypeId::kTimestampTz) return array;
    const auto* micros = array->data()->GetValues<int64_t>(1);
    for (int64_t i = 0; i < array->length(); ++i) {
      if ((micros[i] >= kMinTimestampUs && micros[i] <= kMaxTimestampUs) || array->IsNull(i))
        continue;
      LG_TRY(InRow(
          i, Misfit(node, fmt::format("{} microseconds from 1970", micros[i]),
                    "times must lie within 2^31 hours of 1970, so check the unit or send null")));
    }
    return array;
  }

  // After conversion, which can make two keys equal.
  Status CheckKeys(const NestedParts& map, const Node& node) const {
    const iceberg::Type& type = node.children[0].type;
    if (type.is_nested()) return {};
    const arrow::Array& keys = *map.children[0];
    const auto bytes_at = [&](int32_t entry) { return datafile::BytesAt(keys, entry); };
    const auto* offsets = map.offsets->data_as<int32_t>();
    std::vector<int32_t> entries;
    for (int64_t i = 0; i < map.length; ++i) {
      entries.clear();
      for (int32_t entry = offsets[i]; entry < offsets[i + 1]; ++entry) entries.push_back(entry);
      std::ranges::sort(entries, {}, bytes_at);
      const auto repeat = std::ranges::adjacent_find(entries, {}, bytes_at);
      if (repeat == entries.end()) continue;
      return InRow(i, Invalid("duplicate key \"{}\" in map \"{}\"; send each key once",
                              Excerpt(iceberg::ToString(datafile::ValueAt(keys, *repeat), type)),
                              Excerpt(node.path)));
    }
    return {};
  }

  // Makes nanoseconds microseconds, cutting towards the past, if the policy allows.
  Result<ArrayPtr> Cut(const ArrayPtr& array, const std::shared_ptr<arrow::DataType>& type) {
    if (!may_cut_) return array;
    const auto data = array->data()->Copy();
    data->type = type;
    data->buffers[1] =
        LG_TRY(FromArrow(arrow::AllocateBuffer((data->offset + data->length) * 8, pool_)));
    const auto* nanos = array->data()->GetValues<int64_t>(1);
    auto* micros = data->GetMutableValues<int64_t>(1);
    for (int64_t i = 0; i < data->length; ++i) {
      micros[i] = nanos[i] / 1000 - (nanos[i] % 1000 < 0 ? 1 : 0);
      if (nanos[i] % 1000 != 0 && array->IsValid(i)) ++findings_.tally.cut_times;
    }
    return arrow::MakeArray(data);
  }

  // Durations count microseconds, whatever their unit.
  Result<ArrayPtr> InMicroseconds(ArrayPtr array, TypeId to) {
    constexpr auto kMicro = arrow::TimeUnit::MICRO;
    constexpr auto kNano = arrow::TimeUnit::NANO;
    if (const auto* type = dynamic_cast<const arrow::TimestampType*>(array->type().get())) {
      const bool is_finer =
          type->unit() == kNano && (to == TypeId::kTimestamp || to == TypeId::kTimestampTz);
      return is_finer ? Cut(array, arrow::timestamp(kMicro, type->timezone())) : array;
    }
    if (to == TypeId::kTime && array->type()->Equals(arrow::time64(kNano)))
      return Cut(array, arrow::time64(kMicro));
    if (array->type_id() != Arrow::DURATION) return array;
    if (array->type()->Equals(arrow::duration(kNano)))
      array = LG_TRY(Cut(array, arrow::duration(kMicro)));
    return FromArrow(LG_TRY(Cast(*array, arrow::duration(kMicro)))->View(arrow::int64()));
  }

  Result<ArrayPtr> ConvertThroughJson(const arrow::Array& array, const Node& node) {
    Node nullable = node;
    nullable.required = false;
    Column column(nullable, options_, findings_);
    for (int64_t i = 0; i < array.length(); ++i)
      LG_TRY(InRow(i, array.IsNull(i) ? column.AppendNull()
                                      : column.AppendJson(LG_TRY(ValueAsJson(array, i)))));
    return arrow::MakeArray(column.Finish());
  }

  // Bytes are a variant as a scan gives it.
  Result<ArrayPtr> ConvertToVariant(ArrayPtr array, const Node& node) {
    const bool is_stored = datafile::IsStoredVariant(*array->type());
    if (!is_stored && !arrow::is_binary(array->type_id())) return ConvertThroughJson(*array, node);
    array = LG_TRY(is_stored ? datafile::JoinVariant(*array) : Cast(*array, arrow::binary()));
    for (int64_t i = 0; i < array->length(); ++i) {
      std::string json;
      if (array->IsValid(i))
        LG_TRY(InRow(i, datafile::AppendVariantAsJson(datafile::BytesAt(*array, i), json)));
    }
    return array;
  }

  Result<ArrayPtr> ConvertPrimitive(ArrayPtr array, const Node& node) {
    if (node.type.id == TypeId::kVariant) return ConvertToVariant(std::move(array), node);
    if (node.type.id == TypeId::kString && arrow::is_nested(array->type_id()))
      return ConvertThroughJson(*array, node);
    may_cut_ = findings_.policy->Adjusts(node.field_id);
    array = LG_TRY(InMicroseconds(std::move(array), node.type.id));
    if (array->type()->Equals(*node.arrow_type)) return array;
    const std::optional<iceberg::Type> from = PrimitiveTypeOf(*array->type());
    if (!from) return WrongType(*array, node);
    // Text is taken as its own bytes, not as base64: Arrow has types for binary data.
    const bool as_bytes = IsRaw(from->id) || (from->id == TypeId::kString && IsRaw(node.type.id) &&
                                              node.type.id != TypeId::kUuid);
    if (CastsExactly(*from, node.type.id) ||
        (as_bytes && (IsRaw(node.type.id) || node.type.id == TypeId::kString))) {
      Result<ArrayPtr> cast = Cast(*array, node.arrow_type);
      // Arrow's cast to a decimal of another scale can overflow unseen.
      if (cast && (from->id == TypeId::kString || (*cast)->ValidateFull().ok())) return cast;
    }
    if (as_bytes) return WrongType(*array, node);
    return ConvertThroughText(array, *from, node);
  }

  // Slow, but it follows the rules for JSON and can name the value that does not fit.
  Result<ArrayPtr> ConvertThroughText(ArrayPtr array, const iceberg::Type& from, const Node& node) {
    const bool zoned = from.id == TypeId::kTimestampTz;
    if (zoned) {  // Printed in UTC, which needs no time zone database.
      const auto unit = static_cast<const arrow::TimestampType&>(*array->type()).unit();
      array = LG_TRY(FromArrow(array->View(arrow::timestamp(unit))));
    }
    const TypeId to = node.type.id;
    const bool needs_all_digits =
        arrow::is_floating(array->type_id()) &&
        (to == TypeId::kInt || to == TypeId::kLong || to == TypeId::kDecimal);
    const ArrayPtr reals = needs_all_digits ? LG_TRY(Cast(*array, arrow::float64())) : nullptr;
    array = LG_TRY(Cast(*array, arrow::utf8()));
    const auto& texts = static_cast<const arrow::StringArray&>(*array);
    const Spelling spelling = from.id == TypeId::kString ? Spelling::kString : Spelling::kLiteral;
    Node nullable = node;
    nullable.required = false;
    Column column(nullable, options_, findings_);
    for (int64_t i = 0; i < texts.length(); ++i) {
      const std::optional<std::string> digits = reals ? WholeDigits(*reals, i) : std::nullopt;
      const std::string_view text = digits ? *digits : texts.GetView(i);
      Status status = texts.IsNull(i) ? column.AppendNull()
                      : zoned         ? column.AppendText(std::string(text) + 'Z', spelling)
                                      : column.AppendText(text, spelling);
      if (!status) LG_TRY(InRow(i, std::move(status)));
    }
    return arrow::MakeArray(column.Finish());
  }

  Result<ArrayPtr> Cast(const arrow::Array& array, const std::shared_ptr<arrow::DataType>& type) {
    return FromArrow(
        arrow::compute::Cast(array, type, arrow::compute::CastOptions::Safe(), &context_),
        ErrorKind::kInvalid);
  }

  static std::unexpected<Error> WrongType(const arrow::Array& array, const Node& node) {
    return Misfit(node, fmt::format("{} values that do not fit", Excerpt(array.type()->ToString())),
                  "cast the column before sending it, or give it another name");
  }

  Status InRow(int64_t index, Status status) const {
    for (const NestedParts* list : std::views::reverse(offsets_)) {
      const auto* offsets = list->offsets->data_as<int32_t>();
      index = std::upper_bound(offsets, offsets + list->length, index) - offsets - 1;
    }
    return WithContext(std::move(status), fmt::format("row {}", rows_before_ + index + 1));
  }

  const TextOptions& options_;
  const int64_t rows_before_;
  Findings& findings_;
  arrow::MemoryPool* pool_;
  arrow::compute::ExecContext context_;
  datafile::NullArrays nulls_;
  bool may_cut_ = false;                     // For the current field.
  std::vector<const NestedParts*> offsets_;  // The lists and maps around the current field.
};

}  // namespace

bool MayNeedRescue(const arrow::Field& field, const Node& parent, const RowPolicy& policy) {
  const int found = parent.Find(field.name());
  return found < 0 ? IsTyped(*field.type())
                   : MayNotFit(*field.type(), parent.children[found], policy);
}

Result<std::shared_ptr<arrow::RecordBatch>> Conform(const arrow::RecordBatch& batch,
                                                    const Plan& plan, const TextOptions& options,
                                                    int64_t rows_before, Findings& findings,
                                                    arrow::MemoryPool* pool) {
  NestedParts parts{.length = batch.num_rows()};
  for (int i = 0; i < batch.num_columns(); ++i) {
    parts.children.push_back(LG_TRY(datafile::Unwrap(batch.column(i), pool)));
  }
  auto columns = LG_TRY(Conformer(options, rows_before, findings, pool)
                            .MatchByName(batch.schema()->fields(), parts, plan.row));
  return arrow::RecordBatch::Make(plan.arrow_schema, batch.num_rows(), std::move(columns));
}

}  // namespace lakegate::decode
