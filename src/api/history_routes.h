#pragma once

#include "api/http/router.h"
#include "server/lake.h"
#include "server/maintenance.h"

namespace lakegate::api {

// History, undo, deleting and erasing rows, clones and backups; see docs/reference/history.md.
void AddHistoryRoutes(Router& router, server::Lake& lake, server::Maintenance& maintenance);

}  // namespace lakegate::api
