#include "datafile/column_metrics.h"

#include <cmath>

#include <arrow/api.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

namespace lakegate::datafile {
namespace {

using iceberg::TypeId;
using iceberg::Value;

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

std::string Prefix(const std::string& value, int length, bool is_text) {
  for (size_t i = 0; i < value.size(); ++i) {
    if (!(is_text && IsContinuation(value[i])) && length-- == 0) return value.substr(0, i);
  }
  return value;
}

// The character after `character` in UTF-8, or nothing after the last one.
std::optional<std::string> NextCharacter(std::string character) {
  static const std::map<std::string, std::string> kJumps = {
      {"\x7F", "\xC2\x80"},
      {"\xDF\xBF", "\xE0\xA0\x80"},
      {"\xED\x9F\xBF", "\xEE\x80\x80"},  // Over the surrogates.
      {"\xEF\xBF\xBF", "\xF0\x90\x80\x80"}};
  if (character == "\xF4\x8F\xBF\xBF") return std::nullopt;
  if (const auto jump = kJumps.find(character); jump != kJumps.end()) return jump->second;
  size_t last = character.size() - 1;
  while (last > 0 && character[last] == '\xBF') character[last--] = '\x80';
  ++character[last];
  return character;
}

// A value no longer than `prefix` that is above everything that starts with it.
std::optional<std::string> Above(std::string prefix, bool is_text) {
  while (!prefix.empty()) {
    size_t start = prefix.size() - 1;
    while (is_text && start > 0 && IsContinuation(prefix[start])) --start;
    const std::string last = prefix.substr(start);
    prefix.resize(start);
    if (is_text) {
      if (const auto next = NextCharacter(last)) return prefix + *next;
    } else if (last[0] != '\xFF') {
      return prefix + static_cast<char>(last[0] + 1);
    }
  }
  return std::nullopt;
}

// Parquet's statistics differ from Iceberg's binary form only for decimals held as integers.
Result<Value> FromStatistic(const std::string& bytes, const iceberg::Type& type,
                            parquet::Type::type physical) {
  if (type.id != TypeId::kDecimal || physical == parquet::Type::FIXED_LEN_BYTE_ARRAY) {
    return iceberg::FromBytes(bytes, type);
  }
  return iceberg::FromBytes(std::string(bytes.rbegin(), bytes.rend()), type);
}

}  // namespace

bool ColumnMetrics::is_real() const {
  return leaf_.type.id == TypeId::kFloat || leaf_.type.id == TypeId::kDouble;
}

template <typename Real>
void ColumnMetrics::AddReals(const arrow::Array& values) {
  const auto* data = values.data()->GetValues<Real>(1);
  const bool has_nulls = values.null_count() > 0;
  Real lowest = INFINITY;
  Real highest = -INFINITY;
  for (int64_t i = 0; i < values.length(); ++i) {
    if (has_nulls && values.IsNull(i)) continue;
    const Real value = data[i];
    nan_count_ += std::isnan(value);
    if (value < lowest || (value == lowest && std::signbit(value))) lowest = value;
    if (value > highest || (value == highest && !std::signbit(value))) highest = value;
  }
  if (lowest > highest) return;
  Widen(double{lowest});
  Widen(double{highest});
}

void ColumnMetrics::AddValues(const arrow::Array& values) {
  if (leaf_.repeated || !leaf_.metrics.counts) return;
  value_count_ += values.length();
  null_count_ += values.null_count();
  // Parquet's statistics count no NaNs, and blur the sign of zero.
  if (leaf_.type.id == TypeId::kFloat) AddReals<float>(values);
  if (leaf_.type.id == TypeId::kDouble) AddReals<double>(values);
}

Status ColumnMetrics::AddChunk(const parquet::ColumnChunkMetaData& chunk) {
  size_bytes_ += chunk.total_compressed_size();
  if (leaf_.repeated || !leaf_.metrics.bounds || is_real()) return {};
  const auto statistics = chunk.is_stats_set() ? chunk.encoded_statistics() : nullptr;
  if (statistics && statistics->has_min && statistics->has_max) {
    Widen(LG_TRY(FromStatistic(statistics->min(), leaf_.type, chunk.type())));
    Widen(LG_TRY(FromStatistic(statistics->max(), leaf_.type, chunk.type())));
  } else if (!statistics || statistics->null_count != chunk.num_values()) {
    bounds_known_ = false;  // Statistics are off, or a value was too long for them.
  }
  return {};
}

void ColumnMetrics::Widen(const Value& value) {
  if (iceberg::IsNull(lower_) || iceberg::Compare(value, lower_) < 0) lower_ = value;
  if (iceberg::Compare(value, upper_) > 0) upper_ = value;
}

void ColumnMetrics::AppendTo(iceberg::DataFile& file) const {
  const int id = leaf_.field_id;
  if (!leaf_.metrics.counts) return;
  file.column_sizes.emplace_back(id, size_bytes_);
  // Readers take counts and bounds to be about rows, which those of list entries are not.
  if (leaf_.repeated) return;
  file.value_counts.emplace_back(id, value_count_);
  file.null_counts.emplace_back(id, null_count_);
  if (is_real()) file.nan_counts.emplace_back(id, nan_count_);
  if (!leaf_.metrics.bounds || !bounds_known_ || iceberg::IsNull(lower_)) return;

  std::string lower = iceberg::ToBytes(lower_, leaf_.type);
  std::optional<std::string> upper = iceberg::ToBytes(upper_, leaf_.type);
  const bool is_text = leaf_.type.id == TypeId::kString;
  if (is_text || leaf_.type.id == TypeId::kBinary) {
    lower = Prefix(lower, leaf_.metrics.bound_length, is_text);
    const std::string prefix = Prefix(*upper, leaf_.metrics.bound_length, is_text);
    if (prefix != *upper) upper = Above(prefix, is_text);
  }
  file.lower_bounds.emplace_back(id, std::move(lower));
  if (upper) file.upper_bounds.emplace_back(id, *std::move(upper));
}

}  // namespace lakegate::datafile
