#include "decode/advice.h"

#include <cmath>

#include "base/text.h"
#include "decode/scalars.h"
#include "decode/type_families.h"

namespace lakegate::decode {
namespace {

using iceberg::TypeId;

std::string AdviceOnEpoch(std::string_view number, const TextOptions& options) {
  // Each unit's range for the years from 1973 on.
  const double size = std::abs(
      ParseReal<double>(std::string(number) + (number.contains('.') ? "" : ".0")).value_or(0));
  const auto [unit, unit_ns] = size < 1e11   ? std::pair("s", 1'000'000'000)
                               : size < 1e14 ? std::pair("ms", 1'000'000)
                               : size < 1e17 ? std::pair("us", 1000)
                                             : std::pair("ns", 1);
  if (options.epoch_unit_ns == unit_ns)
    return "it is out of range, or finer than the column and the table's schema is strict";
  return fmt::format(
      "{}; this one looks like epoch-unit={}, which the table property lakegate.ingest.epoch-unit "
      "can also say",
      options.epoch_unit_ns == 0 ? "a number needs the option epoch-unit=s, ms, us or ns"
                                 : "in the given epoch-unit it is not within the years 1 to 9999",
      unit);
}

std::string AdviceOnType(const iceberg::Type& type, std::string_view text, Spelling spelling,
                         const TextOptions& options) {
  text = TrimSpaces(text);
  if (std::string advice = AdviceOnHabits(type.id, text, spelling, options); !advice.empty())
    return advice;
  const bool hex = options.hex_binary;
  constexpr std::string_view kOtherwise = "send it in a column of another type";
  const bool is_number = ScanNumeral(text, /*lenient=*/true) ||
                         (spelling == Spelling::kCell && ReadNumber(text, std::nullopt));
  switch (type.id) {
    case TypeId::kBoolean:
      return "send true or false";
    case TypeId::kInt:
    case TypeId::kLong:
    case TypeId::kFloat:
    case TypeId::kDouble:
    case TypeId::kDecimal:
      if (is_number) {
        const bool widens = type.id != TypeId::kLong && type.id != TypeId::kDouble;
        return fmt::format("it would lose digits, so round it{} or {}",
                           widens ? ", make room for a larger value with `lakegate set TABLE "
                                    "--widen-column 'NAME TYPE'`,"
                                  : "",
                           kOtherwise);
      }
      return "send a number with no unit or leading zeros (in CSV, the option null=TEXT may "
             "apply), or let the column hold text with `lakegate maintain TABLE retype --column "
             "NAME --to string`";
    case TypeId::kDate:
      if (is_number)
        return "format the spreadsheet's column as dates, or send a date such as 2026-01-31";
      return "send a date such as 2026-01-31";
    case TypeId::kTime:
      return "send a time such as 13:45:00.123456, to the microsecond at most";
    case TypeId::kTimestamp:
    case TypeId::kTimestampNs:
    case TypeId::kTimestampTz:
    case TypeId::kTimestampTzNs: {
      if (is_number) return AdviceOnEpoch(text, options);
      const bool zoned = type.id == TypeId::kTimestampTz || type.id == TypeId::kTimestampTzNs;
      return fmt::format(
          "send a time such as 2026-01-31T13:45:00.123456{}; a strict schema takes none that is "
          "finer than the column",
          zoned ? "+01:00" : " with no offset");
    }
    case TypeId::kUuid:
      return "send text such as f79c3e09-677c-4bbd-a479-3f349cb785e7";
    case TypeId::kFixed:
    case TypeId::kBinary:
      return fmt::format("send {} bytes as {}",
                         type.id == TypeId::kFixed ? std::to_string(type.length) : "the",
                         hex ? "hex" : "base64, or as hex with the option binary=hex");
    case TypeId::kList:
      return "send a JSON array";
    case TypeId::kStruct:
    case TypeId::kMap:
      return "send a JSON object";
    default:
      return "send null";
  }
}

}  // namespace

std::string AdviceOnHabits(TypeId id, std::string_view text, Spelling spelling,
                           const TextOptions& options) {
  if (HoldsNumbers(id)) {
    const auto number = ReadNumber(text, std::nullopt);
    if (spelling != Spelling::kCell || !number) return {};
    if (options.mark() ? ReadNumber(text, options.mark()).has_value() : !IsAmbiguous(number->clue))
      return {};
    return fmt::format("{}; name the decimal mark with the option decimal=point or decimal=comma",
                       options.mark() ? "it has another decimal mark than expected"
                                      : "the mark may be for decimals or thousands");
  }
  if (!HoldsDates(id)) return {};
  const auto date = ReadDate(text, std::nullopt);
  const auto allowed = ReadDate(text, options.date_order, options.shown_date_order);
  if (!date || (allowed && !IsAmbiguous(allowed->clue))) return {};
  return fmt::format("{}; pass the option date-order=dmy, mdy or ymd",
                     !allowed ? "it has day and month in another order than expected"
                     : date->clue == Clue::kShortYear
                         ? "it is ambiguous, as its year has two digits"
                         : "it is ambiguous, as the day or the month may come first");
}

std::string Advice(const Node& node, std::string_view text, Spelling spelling,
                   const TextOptions& options) {
  std::string advice = AdviceOnType(node.type, text, spelling, options);
  if (node.type.id == TypeId::kLong || node.type.id == TypeId::kInt) {
    const auto number =
        ReadNumber(TrimSpaces(text), spelling == Spelling::kCell ? options.mark() : '.');
    const double value = number ? ParseReal<double>(number->plain).value_or(0) : 0;
    if (std::trunc(value) != value) {
      advice +=
          fmt::format("; `lakegate maintain TABLE retype --column {}` makes the column a double",
                      Excerpt(node.path));
    }
  }
  return advice;
}

}  // namespace lakegate::decode
