#pragma once

#include "api/http/message.h"
#include "catalog/names.h"

namespace lakegate::api {

// The {table} of a route.
inline Result<catalog::TableName> TableOf(const Request& request) {
  return catalog::ParseTableName(request.parameters.at("table"));
}

}  // namespace lakegate::api
