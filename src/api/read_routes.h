#pragma once

#include "api/http/router.h"

namespace lakegate::service {
class Reads;
}

namespace lakegate::api {

// Rows, changes and consumers under /api/v1/tables/{table}. `reads` must outlive the router.
void AddReadRoutes(Router& router, service::Reads& reads);

}  // namespace lakegate::api
