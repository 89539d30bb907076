#include "sources/debezium/converter.h"

#include <arrow/util/base64.h>

#include "base/text.h"
#include "decode/limits.h"
#include "decode/row_policy.h"
#include "decode/scalars.h"
#include "decode/type_families.h"
#include "ingest/declared_columns.h"
#include "keyed/change_format.h"
#include "scan/value_text.h"
#include "sources/debezium/numbers.h"
#include "sources/debezium/times.h"
#include "sources/replica/nearest.h"

namespace lakegate::sources::debezium {
namespace {

using iceberg::Field;

using iceberg::Type;
using iceberg::TypeId;
using Kind = Encoding::Kind;

bool IsTemporal(TypeId type) { return type == TypeId::kTime || decode::HoldsDates(type); }

std::unexpected<Error> Misfit(const Type& type, std::string_view text) {
  return Invalid("expected {}, got {}", ToString(type), Excerpt(text));
}

Status CheckRequired(const std::vector<Field>& fields, const std::vector<bool>& seen) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (seen[i] || !fields[i].required || !fields[i].write_default.empty()) continue;
    return Invalid("\"{}\" is required, and the event lacks it", Excerpt(fields[i].name));
  }
  return {};
}

bool HasValue(const Item& item) {
  return std::any_of(&item, &item + item.extent, std::mem_fn(&Item::is_scalar));
}

bool Fits(std::string_view text, const Type& type) {
  switch (type.id) {
    case TypeId::kString:
      return true;
    case TypeId::kBoolean:
      return decode::ParseBoolean(text, false).has_value();
    case TypeId::kInt:
      return std::in_range<int32_t>(decode::ParseLong(text).value_or(INT64_MAX));
    case TypeId::kLong:
      return decode::ParseLong(text).has_value();
    case TypeId::kFloat:
      return decode::ParseReal<float>(text).has_value();
    case TypeId::kDouble:
      return decode::ParseReal<double>(text).has_value();
    case TypeId::kDecimal:
      return decode::ParseScaled(text, type.precision, type.scale).has_value();
    case TypeId::kUuid:
      return decode::ParseUuid(text).has_value();
    default:
      return false;
  }
}

}  // namespace

Status Converter::AppendColumn(const Item& item, const Encoding& encoding, const Field& column) {
  column_ = column.name;
  scan::AppendJsonString(column.name, out_);
  out_ += ':';
  Status status = Append(item, encoding, column);
  // A list or struct may have several such values, so all of it is kept.
  if (column.type.is_nested() && rescued_.contains(column.name)) rescued_[column.name] = item.raw;
  if (status) return status;
  misfit_ = &column;
  return WithContext(std::move(status), fmt::format("column \"{}\"", Excerpt(column.name)));
}

Status Converter::AppendRow(const Image& row, const std::vector<Field>& columns, const Image& key,
                            const StringMap& defaults) {
  stray_.reset();
  unchanged_.clear();
  rescued_.clear();
  out_ += '{';
  std::vector<bool> seen = LG_TRY(AppendMembers(*row.object, *row.encoding, columns, true));
  for (size_t i = 0; i < columns.size(); ++i) {
    if (seen[i]) continue;
    // A router adds the shard's name to keys only.
    const Item* value = key.object != nullptr ? key.object->Find(columns[i].name) : nullptr;
    const auto fallback = defaults.find(columns[i].name);
    if (value == nullptr && fallback == defaults.end()) continue;
    if (out_.back() != '{') out_ += ',';
    value != nullptr ? LG_TRY(AppendColumn(*value, key.encoding->Of(value->name), columns[i]))
                     : void(out_ += fallback->second);
    seen[i] = true;
  }
  LG_TRY(CheckRequired(columns, seen));
  if (has_rescued()) {
    scan::AppendJsonString(decode::kRescuedColumn, out_ += ',');
    scan::AppendJsonString(ToText(rescued_), out_ += ':');
  }
  if (!unchanged_.empty()) {
    if (out_.back() != '{') out_ += ',';
    scan::AppendJsonString(keyed::kUnchangedColumn, out_);
    out_ += ":[";
    for (const Field* column : unchanged_) {
      scan::AppendJsonString(column->name, out_);
      out_ += ',';
    }
    out_.back() = ']';
  }
  out_ += '}';
  return {};
}

Result<std::vector<bool>> Converter::AppendMembers(const Item& object, const Encoding& encoding,
                                                   const std::vector<Field>& fields, bool is_row) {
  std::vector<bool> seen(fields.size());
  size_t position = 0;
  for (const Item& member : object) {
    if (is_row && IsFlatteningMark(member.name)) continue;
    const Encoding& own = encoding.Of(member.name, position);
    const Field* field = ingest::FindColumn(fields, member.name, position++);
    const bool is_unchanged =
        is_row && placeholder_.Matches(member, own, field != nullptr ? &field->type : nullptr);
    if (field == nullptr) {
      if (!stray_ && !is_unchanged && HasValue(member)) stray_ = member.name;
      continue;
    }
    if (seen[field - fields.data()]) {
      return Invalid("two fields are named \"{}\", apart from letter case", Excerpt(field->name));
    }
    seen[field - fields.data()] = true;
    if (is_unchanged) {
      unchanged_.push_back(field);
      continue;
    }
    if (out_.back() != '{') out_ += ',';
    if (is_row) {
      LG_TRY(AppendColumn(member, own, *field));
      continue;
    }
    scan::AppendJsonString(field->name, out_);
    out_ += ':';
    LG_TRY(Append(member, own, *field));
  }
  return seen;
}

Status Converter::Append(const Item& item, const Encoding& encoding, const Field& field) {
  const Type& type = field.type;
  if (item.kind == Item::Kind::kNull) {
    if (field.required) return Invalid("it is required, and the event has null");
    out_ += "null";
  } else if (type.id == TypeId::kList) {
    return AppendList(item, encoding, type);
  } else if (type.id == TypeId::kMap) {
    return AppendMap(item, encoding, type);
  } else if (type.id == TypeId::kStruct) {
    if (!item.is_object()) return Misfit(type, item.raw);
    out_ += '{';
    LG_TRY(CheckRequired(type.fields, LG_TRY(AppendMembers(item, encoding, type.fields, false))));
    out_ += '}';
  } else if (type.id == TypeId::kString && item.kind == Item::Kind::kString &&
             encoding.kind != Kind::kDecimal) {
    out_ += item.raw;
  } else if (IsTemporal(type.id) || (type.id == TypeId::kString && IsTemporal(encoding.type.id))) {
    return AppendTime(item, encoding, field);
  } else {
    scan::AppendJsonString(LG_TRY(TextOf(item, encoding, type)), out_);
  }
  return {};
}

Status Converter::AppendList(const Item& array, const Encoding& encoding, const Type& type) {
  if (array.kind != Item::Kind::kArray) return Misfit(type, array.raw);
  out_ += '[';
  for (const Item& element : array) {
    if (out_.back() != '[') out_ += ',';
    LG_TRY(Append(element, encoding.Of("element"), type.fields[0]));
  }
  out_ += ']';
  return {};
}

// Connect writes an object if the keys are text, and otherwise [key, value] pairs.
Status Converter::AppendMap(const Item& item, const Encoding& encoding, const Type& type) {
  if (item.is_scalar()) return Misfit(type, item.raw);
  out_ += '[';
  std::set<std::string> keys;
  for (const Item& entry : item) {
    const Item* key = &entry + 1;
    const Item* value = &entry;
    std::string quoted;
    Item name{.kind = Item::Kind::kString, .text = entry.name};
    if (item.is_object()) {
      scan::AppendJsonString(entry.name, quoted);
      name.raw = quoted;
      key = &name;
    } else if (entry.kind == Item::Kind::kArray && entry.count == 2) {
      value = key + key->extent;
    } else {
      return Misfit(type, item.raw);
    }
    out_ += keys.empty() ? "[" : ",[";
    const size_t start = out_.size();
    LG_TRY(Append(*key, encoding.Of("key"), type.fields[0]));
    if (!keys.insert(out_.substr(start)).second) {
      return Invalid("the map has the key {} twice", Excerpt(key->raw));
    }
    out_ += ',';
    LG_TRY(Append(*value, encoding.Of("value", 1), type.fields[1]));
    out_ += ']';
  }
  out_ += ']';
  return {};
}

Result<std::string> Converter::TextOf(const Item& item, const Encoding& encoding,
                                      const Type& type) const {
  if (type.id == TypeId::kBinary || type.id == TypeId::kFixed) {
    return BytesText(item, encoding, type);
  }

  // A bit or tinyint(1) that the table keeps as a boolean.
  if (type.id == TypeId::kBoolean && (item.raw == "0" || item.raw == "1")) {
    return item.raw == "1" ? "true" : "false";
  }
  std::string text = LG_TRY(PlainText(item, encoding, type, options_));
  if (encoding.kind == Kind::kBytes || !Fits(text, type)) return Misfit(type, text);
  return text;
}

Status Converter::AppendTime(const Item& item, const Encoding& encoding, const Field& field) {
  const bool is_text = field.type.id == TypeId::kString;
  const Result<Time> read = ReadTime(item, encoding, is_text ? encoding.type : field.type,
                                     options_.TickNsOf(table_, column_),
                                     options_.cuts_nanoseconds.value_or(!field.required));
  if (FailedWith(read, ErrorKind::kUnprocessable)) {
    return Invalid(
        "{}; turn schemas on, or set the option epoch-unit or epoch-unit.{} to s, ms, us or ns",
        read.error().message, Excerpt(column_));
  }
  const Time time = LG_TRY(read);
  std::string_view text = time.text;
  if (!time.fits && !is_text) {
    // Two keys must not become one.
    if (field.required)
      return Invalid("a required {} cannot hold {}; make the column a string", ToString(field.type),
                     Excerpt(text));
    rescued_[std::string(column_)] = time.text;
    text = text.contains(" or ") ? "" : replica::NearestTo(text, field.type);
  }
  text.empty() ? void(out_ += "null") : scan::AppendJsonString(text, out_);
  return {};
}

Result<std::string> Converter::BytesText(const Item& item, const Encoding& encoding,
                                         const Type& type) const {
  const bool is_hex = options_.hex_binary && encoding.kind != Kind::kBytes;
  const auto bytes = is_hex ? FromHex(item.text) : decode::FromBase64(item.text);
  if (item.kind != Item::Kind::kString || !bytes ||
      (type.id == TypeId::kFixed && std::ssize(*bytes) != type.length)) {
    return Invalid("expected {} in {}, got {}", ToString(type), is_hex ? "hex" : "base64",
                   Excerpt(item.raw));
  }
  return arrow::util::base64_encode(*bytes);
}

}  // namespace lakegate::sources::debezium
