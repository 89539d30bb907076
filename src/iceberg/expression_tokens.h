#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace lakegate::iceberg {

struct Token {
  // A word is a keyword or a bare name. A name was in backticks or double quotes.
  enum class Kind { kWord, kName, kString, kNumber, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // Without its quotes.
  size_t offset = 0;
};

// Splits a filter or a list of columns. The last token is kEnd.
Result<std::vector<Token>> Tokenize(std::string_view text);

}  // namespace lakegate::iceberg
