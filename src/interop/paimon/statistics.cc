#include "interop/paimon/statistics.h"

#include <bit>
#include <cmath>

#include "base/text.h"
#include "decode/limits.h"
#include "iceberg/calendar.h"
#include "iceberg/value.h"
#include "interop/paimon/schema.h"

namespace lakegate::interop::paimon {
namespace {

using iceberg::Field;
using iceberg::Find;
using iceberg::FloorDivide;
using iceberg::Type;
using iceberg::TypeId;
using iceberg::Value;

constexpr int kMaxCompactPrecision = 18;
constexpr size_t kMaxInlineBytes = 7;

template <typename T>
std::string BytesOf(T value) {
  return std::string(reinterpret_cast<const char*>(&value), sizeof value);
}

// A big-endian count of fields, then in little-endian order: a byte for the row's kind, a null bit
// for each field, a slot of 8 bytes for each, and what does not fit in the slots.
class BinaryRow {
 public:
  explicit BinaryRow(size_t fields)
      : fields_(fields),
        header_bytes_((fields + 71) / 64 * 8),
        body_(header_bytes_ + 8 * fields, 0) {}

  void Set(size_t index, const Value& value, const Type& type) {
    if (iceberg::IsNull(value)) {
      body_[1 + index / 8] = static_cast<char>(body_[1 + index / 8] | 1 << (index % 8));
    } else {
      const std::string slot = Slot(value, type);
      body_.replace(header_bytes_ + 8 * index, slot.size(), slot);
    }
  }

  std::string Finish() const {
    return BytesOf(std::byteswap(static_cast<uint32_t>(fields_))) + body_;
  }

 private:
  std::string Slot(const Value& value, const Type& type) {
    switch (type.id) {
      case TypeId::kString: {
        std::string text = std::get<std::string>(value);
        const size_t size = text.size();
        if (size > kMaxInlineBytes) return Append(text, (size + 7) / 8 * 8, size);
        text.resize(kMaxInlineBytes);
        return text + static_cast<char>(0x80 | size);
      }
      case TypeId::kDecimal: {
        if (type.precision <= kMaxCompactPrecision) {
          return BytesOf(static_cast<int64_t>(std::get<iceberg::Int128>(value)));
        }
        const std::string bytes = iceberg::ToBytes(value, type);
        return Append(bytes, sizeof(iceberg::Int128), bytes.size());
      }
      case TypeId::kTimestamp:
      case TypeId::kTimestampTz:
      case TypeId::kTimestampNs:
      case TypeId::kTimestampTzNs: {
        const int64_t time = std::get<int64_t>(value);
        const int64_t per_ms = iceberg::TicksPerSecond(type.id) / 1000;
        const int64_t rest = iceberg::FloorRemainder(time, per_ms);
        return Append(BytesOf(FloorDivide(time, per_ms)), 8, rest * (1'000'000 / per_ms));
      }
      default:
        return iceberg::ToBytes(value, type);
    }
  }

  // Gives the slot, which holds the offset and a number.
  std::string Append(std::string_view bytes, size_t padded_size, uint64_t number) {
    const uint64_t offset = body_.size();
    body_ += bytes;
    body_.resize(offset + padded_size);
    return BytesOf(offset << 32 | number);
  }

  size_t fields_;
  size_t header_bytes_;
  std::string body_;
};

// Null where a bound could make a reader skip rows that match.
Value BoundOf(const iceberg::DataFile& file, const Field& field, bool is_upper) {
  const std::string* bytes = Find(is_upper ? file.upper_bounds : file.lower_bounds, field.id);
  if (bytes == nullptr) return {};
  Value value = iceberg::FromBytes(*bytes, field.type).value_or(Value());
  if (iceberg::IsNull(value)) return value;
  const auto within = [&](int64_t per_day) {
    const int64_t day = FloorDivide(std::get<int64_t>(value), per_day);
    // Python's reader fails on a bound beyond the years 1 to 9999.
    return day >= decode::kFirstDay && day < decode::kEndDay ? value : Value();
  };
  switch (field.type.id) {
    case TypeId::kBoolean:
    case TypeId::kInt:
    case TypeId::kLong:
    case TypeId::kDecimal:
      return value;
    case TypeId::kFloat:
    case TypeId::kDouble: {
      // Iceberg's bounds leave NaN out, and Paimon's cannot say that there is one.
      const int64_t* nans = Find(file.nan_counts, field.id);
      const double number = std::get<double>(value);
      if (nans == nullptr || *nans > 0 || std::isnan(number)) return {};
      return number != 0 ? number : is_upper ? 0.0 : -0.0;
    }
    case TypeId::kString:
      return IsUtf8(std::get<std::string>(value)) ? value : Value();
    case TypeId::kDate:
      return within(1);
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz:
      return within(decode::kDayUs);
    case TypeId::kTimestampNs:
    case TypeId::kTimestampTzNs: {
      // Python's reader cuts a bound to microseconds.
      const int64_t nanos = std::get<int64_t>(value);
      if (!is_upper) return value;
      return nanos > INT64_MAX - 999 ? Value()
                                     : Value(FloorDivide<int64_t>(nanos + 999, 1000) * 1000);
    }
    default:
      return {};
  }
}

}  // namespace

std::string RowOf(const iceberg::Schema& schema, std::span<const int> column_ids,
                  const iceberg::Partition& values) {
  BinaryRow row(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    row.Set(i, values[i], schema.FindField(column_ids[i])->type);
  return row.Finish();
}

Json NoStatistics(size_t columns) {
  BinaryRow row(columns);
  for (size_t i = 0; i < columns; ++i) row.Set(i, {}, {});
  return {{"_MIN_VALUES", row.Finish()},
          {"_MAX_VALUES", row.Finish()},
          {"_NULL_COUNTS", Json::array_t(columns)}};
}

Statistics StatisticsOf(const iceberg::DataFile& file, const iceberg::Schema& stored) {
  std::vector<const Field*> fields;
  for (const Field& field : stored.fields) {
    if (field.type.is_nested() || !IsShown(field)) continue;
    if (Find(file.null_counts, field.id) != nullptr) fields.push_back(&field);
  }
  BinaryRow lowest(fields.size());
  BinaryRow highest(fields.size());
  Json columns = Json::array();
  Json null_counts = Json::array();
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field& field = *fields[i];
    Value lower = BoundOf(file, field, false);
    Value upper = BoundOf(file, field, true);
    if (iceberg::IsNull(lower) || iceberg::IsNull(upper)) lower = upper = Value();
    lowest.Set(i, lower, field.type);
    highest.Set(i, upper, field.type);
    columns.push_back(field.name);
    null_counts.push_back(*Find(file.null_counts, field.id));
  }
  Json values = {{"_MIN_VALUES", lowest.Finish()},
                 {"_MAX_VALUES", highest.Finish()},
                 {"_NULL_COUNTS", std::move(null_counts)}};
  Statistics statistics;
  statistics.values = std::move(values);
  statistics.columns = std::move(columns);
  return statistics;
}

}  // namespace lakegate::interop::paimon
