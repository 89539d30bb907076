#pragma once

#include "api/http/router.h"
#include "server/lake.h"

namespace lakegate::api {

// The Iceberg REST catalog, ingestion, transactions, storage's counters and the health checks. The
// lake must outlive the router.
void AddRoutes(Router& router, server::Lake& lake);

}  // namespace lakegate::api
