#pragma once

#include "api/http/router.h"
#include "service/lake.h"

namespace lakegate::api {

// The Iceberg REST catalog, ingestion and the health checks. The lake must outlive the router.
void AddRoutes(Router& router, service::Lake& lake);

}  // namespace lakegate::api
