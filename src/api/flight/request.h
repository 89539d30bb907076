#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "catalog/names.h"
#include "scan/query.h"
#include "scan/table_scan.h"

namespace lakegate::api {

inline constexpr int kMaxFlightEndpoints = 64;

// What a descriptor or a ticket asks for. A ticket is a command that names its snapshot, schema and
// share. It names no file and gives no more access than a command does, so it needs no signature
// and outlives a restart.
struct FlightRequest {
  catalog::TableName table;
  scan::Query query;
  std::optional<int> endpoints;
  scan::Share share;
};

// What a DoPut asks for.
struct PutRequest {
  catalog::TableName table;
  StringMap options;
};

Result<FlightRequest> RequestFromPath(const std::vector<std::string>& path);
Result<FlightRequest> RequestFromJson(std::string_view text);
Result<PutRequest> PutFromJson(std::string_view text);

// Requires a query that names neither a ref nor a time.
std::string ToTicket(const FlightRequest& request);

}  // namespace lakegate::api
