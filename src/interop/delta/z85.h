#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// Z85, in which a Delta log spells deletion vectors and the UUIDs of their files.
namespace lakegate::interop::delta {

// The number of bytes must be a multiple of four.
std::string EncodeZ85(std::string_view bytes);
Result<std::string> DecodeZ85(std::string_view text);

}  // namespace lakegate::interop::delta
