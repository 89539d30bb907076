#pragma once

#include <optional>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "decode/shape.h"
#include "iceberg/schema.h"

// The Iceberg types of the Arrow columns that a client sends.
namespace lakegate::decode {

// Fails for a type that Iceberg cannot hold.
Result<Shape> ShapeOf(const arrow::Schema& schema);

// Gives nothing for a nested type, and for one that Iceberg lacks.
std::optional<iceberg::Type> PrimitiveTypeOf(const arrow::DataType& type);

std::unexpected<Error> RepeatedColumn(std::string_view path);

}  // namespace lakegate::decode
