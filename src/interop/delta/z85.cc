#include "interop/delta/z85.h"

#include <ranges>

#include "base/text.h"
#include "iceberg/deletion_vector.h"

namespace lakegate::interop::delta {
namespace {

constexpr std::string_view kZ85Digits =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

}  // namespace

std::string EncodeZ85(std::string_view bytes) {
  std::string text;
  for (const auto word : bytes | std::views::chunk(4)) {
    uint32_t number = 0;
    for (const char byte : word) number = number << 8 | static_cast<uint8_t>(byte);
    for (uint32_t unit = 85 * 85 * 85 * 85; unit > 0; unit /= 85)
      text += kZ85Digits[number / unit % 85];
  }
  return text;
}

Result<std::string> DecodeZ85(std::string_view text) {
  if (text.size() % 5 != 0 || text.find_first_not_of(kZ85Digits) != std::string_view::npos) {
    return Invalid("'{}' is not Z85", Excerpt(text));
  }
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(5)) {
    uint32_t word = 0;
    for (const char digit : text.substr(0, 5)) word = word * 85 + kZ85Digits.find(digit);
    bytes += iceberg::BigEndian(word);
  }
  return bytes;
}

}  // namespace lakegate::interop::delta
