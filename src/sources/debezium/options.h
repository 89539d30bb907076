#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"

namespace lakegate::sources::debezium {

// What events do not say themselves. docs/reference/debezium.md explains each option.
struct Options {
  enum class Decimals { kUnknown, kString, kPrecise };
  // The first three are in the order in which Parse lists their names.
  enum class Truncates { kApply, kRefuse, kIgnore, kApplyIfOneSource };

  // Refuses an unknown name.
  static Result<Options> Parse(const StringMap& options);

  // Null if no option names the table's key.
  const std::vector<std::string>* KeyOf(std::string_view table) const;
  // The nanoseconds in a unit of the column's numbers.
  std::optional<int64_t> TickNsOf(std::string_view table, std::string_view column) const;
  std::string TableNameFor(std::string_view schema, std::string_view table) const;

  // Both maps are keyed by what follows the option's own name and a dot. The key is empty for the
  // plain option.
  std::map<std::string, std::vector<std::string>, std::less<>> keys;
  std::map<std::string, int64_t, std::less<>> ticks_ns;
  std::optional<std::string> table_name;
  Decimals decimals = Decimals::kUnknown;
  bool hex_binary = false;
  // If the option is not given, only required columns refuse nanoseconds.
  std::optional<bool> cuts_nanoseconds;
  Truncates truncates = Truncates::kApplyIfOneSource;
  std::string unavailable_value = "__debezium_unavailable_value";
};

}  // namespace lakegate::sources::debezium
