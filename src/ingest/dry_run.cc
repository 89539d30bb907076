#include "ingest/dry_run.h"

#include <arrow/api.h>
#include <limits>
#include <ranges>
#include "base/text.h"
#include "decode/arrow_json.h"
#include "decode/limits.h"
#include "decode/scalars.h"
#include "decode/spellings.h"

namespace lakegate::ingest {
namespace {

using iceberg::TypeId;

constexpr int64_t kSampleRows = 10;
constexpr size_t kMaxSampleBytes = 200;
// A column with more different words than this is plainly text.
constexpr size_t kMaxStrayWords = 3;

std::string SignificantDigits(std::string_view number) {
  std::string digits(number.substr(0, number.find_first_of("eE")));
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  digits.erase(0, digits.find_first_not_of('0'));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits;
}

// Whether the nearest value of the type, printed with as many digits, is another number.
template <typename Real>
bool IsRounded(std::string_view text) {
  const auto number = decode::ReadNumber(decode::TrimSpaces(text), std::nullopt);
  const auto value = number ? decode::ParseReal<Real>(number->plain) : std::nullopt;
  if (!value) return false;
  const std::string digits = SignificantDigits(number->plain);
  return digits.size() > std::numeric_limits<Real>::digits10 &&
         digits != SignificantDigits(fmt::format("{:.{}e}", *value, digits.size() - 1));
}

bool IsReal(const iceberg::Field& field) {
  return field.type.id == TypeId::kFloat || field.type.id == TypeId::kDouble;
}

Result<Json> SampleOf(const arrow::Array& values, int64_t row) {
  if (values.IsNull(row)) return Json();
  std::string text = LG_TRY(decode::ValueAsJson(values, row));
  if (text.starts_with('"')) text = LG_TRY(ParseJson(text)).get<std::string>();
  return Json(Excerpt(text, kMaxSampleBytes));
}

}  // namespace

Status DryRun::Examine(const iceberg::Schema& known, const iceberg::Schema& wanted,
                       const Reader& read) {
  columns_.clear();
  rows_ = 0;
  for (const iceberg::Field& field : wanted.fields) {
    Column& column = columns_.emplace_back(field);
    const auto old = std::ranges::find(known.fields, field.id, &iceberg::Field::id);
    if (old != known.fields.end()) column.known_type = old->type;
  }
  const Status compared =
      std::ranges::any_of(wanted.fields, IsReal) ? FindRounded(wanted, read) : Status();
  // If both passes fail, this one's error names the right types.
  LG_TRY(read(wanted, [&](const auto& batch) { return Take(*batch); }));
  return compared;
}

Status DryRun::FindRounded(const iceberg::Schema& wanted, const Reader& read) {
  iceberg::Schema as_text = wanted;
  for (iceberg::Field& field : as_text.fields) {
    if (IsReal(field)) field.type = {TypeId::kString};
  }
  const auto compare = [&](const auto& batch) {
    for (const auto& [column, array] : std::views::zip(columns_, batch->columns())) {
      if (!IsReal(column.field) || !column.rounded.empty()) continue;
      const auto is_rounded =
          column.field.type.id == TypeId::kFloat ? IsRounded<float> : IsRounded<double>;
      for (const auto text : static_cast<const arrow::StringArray&>(*array)) {
        if (column.rounded.empty() && text && is_rounded(*text)) column.rounded = Excerpt(*text);
      }
    }
    return Status();
  };
  return read(as_text, compare);
}

Status DryRun::Take(const arrow::RecordBatch& batch) {
  for (const auto& [column, array] : std::views::zip(columns_, batch.columns())) {
    column.values += array->length() - array->null_count();
    for (int64_t row = 0; row < std::min(array->length(), kSampleRows - rows_); ++row)
      column.samples.push_back(LG_TRY(SampleOf(*array, row)));
    if (!column.known_type && column.field.type.id == TypeId::kString) FindWords(*array, column);
  }
  rows_ += batch.num_rows();
  return {};
}

void DryRun::FindWords(const arrow::Array& texts, Column& column) {
  for (const auto text : static_cast<const arrow::StringArray&>(texts)) {
    if (column.words.size() > kMaxStrayWords) return;
    if (!text || text->empty()) continue;
    if (decode::ReadNumber(*text, std::nullopt) || decode::ParseMoment(*text) ||
        decode::ReadDate(*text, std::nullopt)) {
      ++column.typed;
    } else if (std::string word = Excerpt(*text); !std::ranges::contains(column.words, word)) {
      column.words.push_back(std::move(word));
    }
  }
}

Json DryRun::Report() const {
  Json columns = Json::array();
  for (const Column& column : columns_) {
    if (column.field.id >= decode::kFirstMarkId && column.values == 0) continue;
    Json& item = columns.emplace_back();
    item["name"] = column.field.name;
    item["type"] = ToString(column.field.type);
    item["new"] = !column.known_type;
    item["values"] = column.values;
    item["samples"] = column.samples;
    if (column.known_type && *column.known_type != column.field.type)
      item["previous-type"] = ToString(*column.known_type);
    if (!column.rounded.empty()) item["rounded"] = column.rounded;
    if (column.typed > 0 && !column.words.empty() && column.words.size() <= kMaxStrayWords)
      item["text-because-of"] = column.words;
  }
  return {{"rows", rows_}, {"columns", std::move(columns)}};
}

}  // namespace lakegate::ingest
