#pragma once

#include <string>
#include <string_view>

#include "decode/column.h"

namespace lakegate::decode {

// Names the option that would let a number or date be read, if only its decimal mark or the order
// of its day and month stands in the way. Otherwise the result is empty.
std::string AdviceOnHabits(iceberg::TypeId id, std::string_view text, Spelling spelling,
                           const TextOptions& options);

// What the sender can do about text that the node's column has refused.
std::string Advice(const Node& node, std::string_view text, Spelling spelling,
                   const TextOptions& options);

}  // namespace lakegate::decode
