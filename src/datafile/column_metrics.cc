#include "datafile/column_metrics.h"

#include "iceberg/code_points.h"

namespace lakegate::datafile {
namespace {

using iceberg::TypeId;
using iceberg::Value;

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

std::string Prefix(const std::string& value, int length, bool is_text) {
  return is_text ? std::string(iceberg::FirstCodePoints(value, length)) : value.substr(0, length);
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

// Parquet's plain encoding differs from Iceberg's binary form only for decimals held as integers.
Result<Value> FromPlain(const std::string& bytes, const iceberg::Type& type, ValueForm form) {
  if (type.id != TypeId::kDecimal || form.kind == ValueForm::Kind::kBigEndian) {
    return iceberg::FromBytes(bytes, type);
  }
  return iceberg::FromBytes(std::string(bytes.rbegin(), bytes.rend()), type);
}

}  // namespace

Status ColumnMetrics::Add(const ChunkSummary& chunk) {
  size_bytes_ += chunk.size_bytes;
  value_count_ += chunk.value_count;
  null_count_ += chunk.null_count;
  nan_count_ += chunk.bounds.nan_count();
  if (leaf_.repeated || !leaf_.metrics.bounds || chunk.bounds.empty()) return {};
  bounds_known_ = bounds_known_ && chunk.bounds.known();
  if (!bounds_known_) return {};
  Widen(LG_TRY(FromPlain(chunk.bounds.lower(), leaf_.type, chunk.bounds.form())));
  Widen(LG_TRY(FromPlain(chunk.bounds.upper(), leaf_.type, chunk.bounds.form())));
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
  if (leaf_.type.is_floating()) file.nan_counts.emplace_back(id, nan_count_);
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
