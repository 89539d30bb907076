#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace lakegate {

// Each target defines this. It must survive any input, and states what else holds with LG_CHECK.
void Fuzz(std::string_view input);

}  // namespace lakegate
