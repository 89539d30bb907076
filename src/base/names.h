#pragma once

#include <string>
#include <string_view>

namespace lakegate {

// Without the spaces, no-break spaces and byte-order marks around it.
std::string_view TrimName(std::string_view name);

// What the spellings of one name have in common: trimmed, in lower case, with composed accents.
std::string FoldName(std::string_view name);

}  // namespace lakegate
