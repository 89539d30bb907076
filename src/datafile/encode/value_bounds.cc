#include "datafile/encode/value_bounds.h"

#include <bit>
#include <cmath>
#include <limits>

#include "datafile/byte_buffer.h"

namespace lakegate::datafile {
namespace {

using Kind = ValueForm::Kind;

constexpr size_t kMaxBoundBytes = 4096;

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Maps a real number's bits to an integer in the same order, and back.
template <typename Bits>
Bits Ordered(Bits bits) {
  return bits < 0 ? bits ^ std::numeric_limits<Bits>::max() : bits;
}

// A number that orders strings by their first 8 bytes. Reads 8 bytes, however short `text` is.
uint64_t PrefixOf(std::string_view text) {
  const uint64_t bits = std::byteswap(LoadUnaligned<uint64_t>(text.data()));
  return text.size() >= sizeof bits ? bits : bits & ~(UINT64_MAX >> 8 * text.size());
}

}  // namespace

bool ValueBounds::known() const {
  return !empty_ && lower_.size() <= kMaxBoundBytes && upper_.size() <= kMaxBoundBytes;
}

template <typename Integer>
void ValueBounds::AddIntegers(std::string_view plain) {
  Integer lower = std::numeric_limits<Integer>::max();
  Integer upper = std::numeric_limits<Integer>::min();
  for (size_t at = 0; at < plain.size(); at += sizeof(Integer)) {
    const auto value = LoadUnaligned<Integer>(plain.data() + at);
    lower = std::min(lower, value);
    upper = std::max(upper, value);
  }
  Widen(BytesOf(lower), BytesOf(upper));
}

template <typename Real, typename Bits>
void ValueBounds::AddReals(std::string_view plain) {
  Bits lower = std::numeric_limits<Bits>::max();
  Bits upper = std::numeric_limits<Bits>::min();
  for (size_t at = 0; at < plain.size(); at += sizeof(Real)) {
    const auto bits = LoadUnaligned<Bits>(plain.data() + at);
    if (std::isnan(std::bit_cast<Real>(bits))) {
      ++nan_count_;
      continue;
    }
    lower = std::min(lower, Ordered(bits));
    upper = std::max(upper, Ordered(bits));
  }
  if (lower <= upper) Widen(BytesOf(Ordered(lower)), BytesOf(Ordered(upper)));
}

void ValueBounds::AddFixed(std::string_view plain) {
  std::string_view lower = plain.substr(0, form_.width);
  std::string_view upper = lower;
  for (size_t at = 0; at < plain.size(); at += form_.width) {
    const std::string_view value = plain.substr(at, form_.width);
    if (Less(value, lower)) lower = value;
    if (Less(upper, value)) upper = value;
  }
  Widen(lower, upper);
}

void ValueBounds::AddStrings(std::string_view plain) {
  const auto value_at = [](const char* at) {
    return std::string_view(at + sizeof(uint32_t), LoadUnaligned<uint32_t>(at));
  };
  std::string_view lower = value_at(plain.data());
  std::string_view upper = lower;
  uint64_t lower_prefix = PrefixOf(lower);
  uint64_t upper_prefix = lower_prefix;
  for (const char* at = lower.end(); at != plain.end();) {
    const std::string_view value = value_at(at);
    at = value.end();
    const uint64_t prefix = PrefixOf(value);
    if (prefix <= lower_prefix && value < lower) {
      lower = value;
      lower_prefix = prefix;
    }
    if (prefix >= upper_prefix && value > upper) {
      upper = value;
      upper_prefix = prefix;
    }
  }
  Widen(lower, upper);
}

void ValueBounds::AddPlain(std::string_view plain) {
  if (plain.empty()) return;
  switch (form_.kind) {
    case Kind::kInt32:
      return AddIntegers<int32_t>(plain);
    case Kind::kInt64:
      return AddIntegers<int64_t>(plain);
    case Kind::kBoolean:
      return AddIntegers<uint8_t>(plain);
    case Kind::kFloat:
      return AddReals<float, int32_t>(plain);
    case Kind::kDouble:
      return AddReals<double, int64_t>(plain);
    case Kind::kFixed:
    case Kind::kBigEndian:
      return AddFixed(plain);
    case Kind::kBytes:
      return AddStrings(plain);
  }
}

void ValueBounds::Add(const ValueBounds& other) {
  nan_count_ += other.nan_count_;
  if (!other.empty_) Widen(other.lower_, other.upper_);
}

// One byte past the limit is enough to order a value against all that are within it.
void ValueBounds::Widen(std::string_view lower, std::string_view upper) {
  if (empty_ || Less(lower, lower_)) lower_ = lower.substr(0, kMaxBoundBytes + 1);
  if (empty_ || Less(upper_, upper)) upper_ = upper.substr(0, kMaxBoundBytes + 1);
  empty_ = false;
}

bool ValueBounds::Less(std::string_view left, std::string_view right) const {
  const auto narrow = [](std::string_view value) { return LoadUnaligned<int32_t>(value.data()); };
  const auto wide = [](std::string_view value) { return LoadUnaligned<int64_t>(value.data()); };
  switch (form_.kind) {
    case Kind::kInt32:
      return narrow(left) < narrow(right);
    case Kind::kInt64:
      return wide(left) < wide(right);
    case Kind::kFloat:
      return Ordered(narrow(left)) < Ordered(narrow(right));
    case Kind::kDouble:
      return Ordered(wide(left)) < Ordered(wide(right));
    case Kind::kBigEndian:
      return left[0] == right[0] ? left < right : int8_t(left[0]) < int8_t(right[0]);
    default:
      return left < right;
  }
}

}  // namespace lakegate::datafile
