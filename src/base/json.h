#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/result.h"

namespace lakegate {

// For documents. Rows are parsed with simdjson.
using Json = nlohmann::json;
using StringMap = std::map<std::string, std::string, std::less<>>;

inline constexpr int kMaxDocumentDepth = 200;

// Refuses nesting beyond kMaxDocumentDepth, so recursive readers of the result are safe.
Result<Json> ParseJson(std::string_view text);

// Compact text. Invalid UTF-8 becomes U+FFFD.
std::string ToText(const Json& json);

// The member `key`, or null if it is absent or JSON null, or if `object` is no object.
const Json* Member(const Json& object, std::string_view key);

// Checked conversions, for T among bool, int, int64_t, std::string, StringMap and vectors of int,
// int64_t and std::string. Errors name the key.
template <typename T>
Result<T> Get(const Json& object, std::string_view key);

template <typename T>
Result<std::optional<T>> GetOptional(const Json& object, std::string_view key) {
  if (Member(object, key) == nullptr) return std::nullopt;
  return Get<T>(object, key);
}

template <typename T>
Result<T> GetOr(const Json& object, std::string_view key, T fallback) {
  if (Member(object, key) == nullptr) return fallback;
  return Get<T>(object, key);
}

Result<const Json*> GetObject(const Json& object, std::string_view key);

// An absent member gives an empty array.
Result<const Json*> GetArray(const Json& object, std::string_view key);

}  // namespace lakegate
