#include "ingest/decode/column.h"

#include <arrow/api.h>
#include <arrow/util/bit_util.h>

#include "base/text.h"
#include "ingest/decode/scalars.h"

namespace lakegate::ingest {
namespace {

using iceberg::Int128;
using iceberg::TypeId;

constexpr size_t kFirstCapacityBytes = 1024;
constexpr int64_t kSecondNs = 1'000'000'000;

bool HasOffsets(TypeId id) {
  return id == TypeId::kString || id == TypeId::kBinary || id == TypeId::kList ||
         id == TypeId::kMap;
}

std::optional<int64_t> Narrow(Int128 value) {
  if (value < INT64_MIN || value > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(value);
}

std::optional<int64_t> WholeMicros(std::optional<int64_t> nanos) {
  if (!nanos || *nanos % 1000 != 0) return std::nullopt;
  return *nanos / 1000;
}

std::optional<int32_t> ParseDate(std::string_view text) {
  const std::optional<Moment> moment = ParseMoment(text);
  if (!moment || moment->time_ns != 0 || moment->offset_seconds.value_or(0) != 0) {
    return std::nullopt;
  }
  return moment->days;
}

std::optional<int64_t> ParseEpoch(std::string_view text, int64_t unit_ns, bool to_nanos) {
  const int digits = unit_ns == kSecondNs ? 9 : unit_ns == 1'000'000 ? 6 : unit_ns == 1000 ? 3 : 0;
  const std::optional<Int128> value = ParseScaled(text, 19, to_nanos ? digits : digits - 3);
  // A time outside the years 1 to 9999 means that the unit is wrong.
  constexpr int64_t kYear1Us = -62'135'596'800'000'000;
  constexpr int64_t kYear10000Us = 253'402'300'800'000'000;
  if (!value || (!to_nanos && (*value < kYear1Us || *value >= kYear10000Us))) return std::nullopt;
  return Narrow(*value);
}

std::optional<int64_t> ParseTimestamp(std::string_view text, TypeId type, int64_t epoch_unit_ns) {
  const bool nanos = type == TypeId::kTimestampNs || type == TypeId::kTimestampTzNs;
  const bool zoned = type == TypeId::kTimestampTz || type == TypeId::kTimestampTzNs;
  const std::optional<Moment> moment = ParseMoment(text);
  if (!moment) return epoch_unit_ns == 0 ? std::nullopt : ParseEpoch(text, epoch_unit_ns, nanos);
  const int offset_seconds = moment->offset_seconds.value_or(0);
  if (!zoned && offset_seconds != 0) return std::nullopt;
  const int64_t seconds = int64_t{moment->days} * 86'400 - offset_seconds;
  if (nanos) return Narrow(Int128{seconds} * kSecondNs + moment->time_ns);
  if (moment->time_ns % 1000 != 0) return std::nullopt;
  return seconds * 1'000'000 + moment->time_ns / 1000;
}

std::string Advice(const iceberg::Type& type, std::string_view text, bool hex) {
  constexpr std::string_view kOtherwise = "send it in a column of another type";
  const bool is_number = ScanNumeral(TrimSpaces(text), /*lenient=*/true).has_value();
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
        return std::format("it would lose digits, so round it{} or {}",
                           widens ? ", make room for a larger value with `lakegate set TABLE "
                                    "--widen-column 'NAME TYPE'`,"
                                  : "",
                           kOtherwise);
      }
      return std::format(
          "send a plain number with no leading zeros, or {} (in CSV, the options "
          "decimal=comma and null=TEXT may apply)",
          kOtherwise);
    case TypeId::kDate:
      return "send a date such as 2026-01-31";
    case TypeId::kTime:
      return "send a time such as 13:45:00.123456, to the microsecond at most";
    case TypeId::kTimestamp:
    case TypeId::kTimestampNs:
    case TypeId::kTimestampTz:
    case TypeId::kTimestampTzNs: {
      if (is_number) return "say what the number counts with the option epoch-unit=s, ms, us or ns";
      const bool zoned = type.id == TypeId::kTimestampTz || type.id == TypeId::kTimestampTzNs;
      return std::format(
          "send a time such as 2026-01-31T13:45:00.123456{}, no finer than the "
          "column holds",
          zoned ? "+01:00" : " with no offset");
    }
    case TypeId::kUuid:
      return "send text such as f79c3e09-677c-4bbd-a479-3f349cb785e7";
    case TypeId::kFixed:
    case TypeId::kBinary:
      return std::format("send {} bytes as {}",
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

std::shared_ptr<arrow::Buffer> Bitmap(int64_t length, bool value) {
  Bytes bits;
  const size_t size = arrow::bit_util::BytesForBits(length);
  std::memset(bits.Extend(size), value ? 0xFF : 0, size);
  return bits.Finish();
}

}  // namespace

class Bytes::Owner final : public arrow::MutableBuffer {
 public:
  Owner(std::unique_ptr<char, Free> data, size_t size)
      : MutableBuffer(reinterpret_cast<uint8_t*>(data.get()), static_cast<int64_t>(size)),
        owned_(std::move(data)) {}

 private:
  std::unique_ptr<char, Free> owned_;
};

void Bytes::Grow(size_t count) {
  capacity_ = std::max({kFirstCapacityBytes, 2 * capacity_, size_ + count + 1});
  data_.reset(static_cast<char*>(std::realloc(data_.release(), capacity_)));
  LG_CHECK(data_ != nullptr);
}

std::shared_ptr<arrow::Buffer> Bytes::Finish() {
  if (!data_) Grow(0);
  capacity_ = 0;
  return std::make_shared<Owner>(std::move(data_), std::exchange(size_, 0));
}

std::string_view WithDecimalPoint(std::string_view text, const TextOptions& options,
                                  std::string& scratch) {
  if (options.decimal_mark != ',') return text;
  scratch = text;
  for (char& c : scratch) c = c == ',' ? '.' : c == '.' ? ',' : c;
  return scratch;
}

Column::Column(const Node& node, const TextOptions& options) : node_(&node), options_(&options) {
  if (HasOffsets(node.type.id)) offsets_.Push(int32_t{0});
  children_.reserve(node.children.size());
  for (const Node& child : node.children) children_.emplace_back(child, options);
}

template <typename Stored, typename Parsed>
bool Column::Push(const std::optional<Parsed>& value) {
  if (!value) return false;
  if constexpr (!std::is_same_v<Stored, Parsed>) {
    if (!std::in_range<Stored>(*value)) return false;
  }
  values_.Push(static_cast<Stored>(*value));
  return true;
}

bool Column::PushBytes(const std::optional<std::string>& bytes) {
  if (!bytes) return false;
  if (HasOffsets(node_->type.id)) {
    PushVariable(*bytes);
    return true;
  }
  values_.Append(*bytes);
  return std::ssize(*bytes) == node_->value_bytes;
}

bool Column::PushConverted(std::string_view text, Spelling spelling) {
  const iceberg::Type& type = node_->type;
  const bool is_cell = spelling == Spelling::kCell;
  if (is_cell) text = TrimSpaces(text);
  std::string scratch;
  const auto number = [&] { return is_cell ? WithDecimalPoint(text, *options_, scratch) : text; };
  switch (type.id) {
    case TypeId::kBoolean:
      return Push<bool>(ParseBoolean(text, is_cell));
    case TypeId::kInt:
      return Push<int32_t>(ParseLong(number()));
    case TypeId::kLong:
      return Push<int64_t>(ParseLong(number()));
    case TypeId::kFloat:
      return Push<float>(ParseReal<float>(number()));
    case TypeId::kDouble:
      return Push<double>(ParseReal<double>(number()));
    case TypeId::kDecimal:
      return Push<Int128>(ParseScaled(number(), type.precision, type.scale));
    case TypeId::kDate:
      return Push<int32_t>(ParseDate(text));
    case TypeId::kTime:
      return Push<int64_t>(WholeMicros(ParseTimeNs(text)));
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz:
    case TypeId::kTimestampNs:
    case TypeId::kTimestampTzNs:
      return Push<int64_t>(ParseTimestamp(text, type.id, options_->epoch_unit_ns));
    case TypeId::kUuid:
      return spelling != Spelling::kLiteral && PushBytes(ParseUuid(text));
    case TypeId::kFixed:
    case TypeId::kBinary:
      return spelling != Spelling::kLiteral &&
             PushBytes(options_->hex_binary ? FromHex(text) : FromBase64(text));
    default:
      return false;
  }
}

std::unexpected<Error> Column::Refuse(std::string_view text, Spelling spelling) const {
  const std::string shown = Excerpt(text);
  return Misfit(*node_, spelling == Spelling::kLiteral ? shown : '"' + shown + '"',
                Advice(node_->type, text, options_->hex_binary));
}

Status Column::AppendNull() {
  if (node_->required) return MissingValue(*node_);
  AppendPlaceholder();
  return {};
}

Status Column::AppendMissing() {
  const iceberg::Value& value = node_->write_default;
  if (iceberg::IsNull(value)) return AppendNull();
  if (const auto* bytes = std::get_if<std::string>(&value)) {
    LG_CHECK(PushBytes(*bytes));
  } else if (const auto* unscaled = std::get_if<Int128>(&value)) {
    values_.Push(*unscaled);
  } else {
    values_.Append(iceberg::ToBytes(value, node_->type));
  }
  ++length_;
  return {};
}

// A null, or for a required field under a null struct, a zero.
void Column::AppendPlaceholder() {
  if (!node_->required) null_rows_.push_back(static_cast<int32_t>(length_));
  if (node_->type.id == TypeId::kStruct) {
    for (Column& child : children_) child.AppendPlaceholder();
  } else if (HasOffsets(node_->type.id)) {
    offsets_.Push(static_cast<int32_t>(children_.empty() ? values_.size() : children_[0].length_));
  } else {
    std::memset(values_.Extend(node_->value_bytes), 0, node_->value_bytes);
  }
  ++length_;
}

Status Column::EndStruct() {
  for (Column& child : children_) {
    if (child.length_ == length_) LG_TRY(child.AppendMissing());
  }
  ++length_;
  return {};
}

std::optional<std::string> Column::FindRepeat(int64_t first) const {
  if (node_->type.is_nested() || length_ - first < 2) return std::nullopt;
  const auto* offsets = reinterpret_cast<const int32_t*>(offsets_.data());
  const auto start = [&](int64_t row) {
    return values_.data() + (offsets != nullptr ? offsets[row] : row * node_->value_bytes);
  };
  std::vector<std::string_view> keys;
  keys.reserve(length_ - first);
  for (int64_t row = first; row < length_; ++row) keys.emplace_back(start(row), start(row + 1));
  std::ranges::sort(keys);
  const auto repeat = std::ranges::adjacent_find(keys);
  if (repeat == keys.end()) return std::nullopt;
  std::string bytes(*repeat);
  if (node_->type.id == TypeId::kDecimal) std::ranges::reverse(bytes);
  const Result<iceberg::Value> key = iceberg::FromBytes(bytes, node_->type);
  return key ? iceberg::ToString(*key, node_->type) : ToHex(bytes);
}

std::shared_ptr<arrow::ArrayData> Column::Finish() {
  const TypeId id = node_->type.id;
  auto data = arrow::ArrayData::Make(node_->arrow_type, length_, {nullptr}, std::ssize(null_rows_));
  if (id == TypeId::kUnknown) return data;
  if (!null_rows_.empty()) {
    data->buffers[0] = Bitmap(length_, true);
    uint8_t* bits = data->buffers[0]->mutable_data();
    for (const int32_t row : null_rows_) arrow::bit_util::ClearBit(bits, row);
    data->null_count = std::ssize(null_rows_);
  }
  if (HasOffsets(id)) data->buffers.push_back(offsets_.Finish());
  if (id == TypeId::kBoolean) {
    uint8_t* bits = data->buffers.emplace_back(Bitmap(length_, false))->mutable_data();
    for (int64_t i = 0; i < length_; ++i) arrow::bit_util::SetBitTo(bits, i, values_.data()[i]);
  } else if (!node_->type.is_nested()) {
    data->buffers.push_back(values_.Finish());
  }
  for (Column& child : children_) data->child_data.push_back(child.Finish());
  if (id == TypeId::kMap) {
    data->child_data = {arrow::ArrayData::Make(
        node_->arrow_type->field(0)->type(), children_[0].length_, {nullptr}, data->child_data, 0)};
  }
  return data;
}

}  // namespace lakegate::ingest
