#pragma once

#include <cstdint>
#include <optional>

#include "base/json.h"
#include "base/result.h"

namespace lakegate::ingest {

enum class Encoding { kUtf8, kUtf16Le, kUtf16Be, kWindows1252 };

// The query parameters that settle how text is read. What is unset is told from the body.
struct TextOptions {
  static Result<TextOptions> Parse(const StringMap& options);

  std::optional<Encoding> encoding;
  std::optional<char> delimiter;
  std::optional<char> decimal_mark;
  int64_t skip_lines = 0;
  // A CSV cell that stands for null, besides the empty one.
  std::string null_text;
  bool hex_binary = false;
  // The unit of a number in a timestamp column. 0 refuses numbers.
  int64_t epoch_unit_ns = 0;
};

std::optional<Encoding> FindEncoding(std::string_view name);

}  // namespace lakegate::ingest
