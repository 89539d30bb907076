#pragma once

#include <string_view>

#include "api/http/router.h"
#include "server/lake.h"
#include "server/maintenance.h"

namespace lakegate::api {

// The catalogs of Paimon's and Delta's writers. docs/reference/writers.md explains them.

inline constexpr std::string_view kPaimonRoot = "/paimon/";
inline constexpr std::string_view kUnityRoot = "/api/2.1/unity-catalog/";
inline constexpr std::string_view kPaimonCommitRoute =
    "/paimon/v1/lake/databases/{namespace}/tables/{table}/commit";
inline constexpr std::string_view kPaimonSnapshotRoute =
    "/paimon/v1/lake/databases/{namespace}/tables/{table}/snapshot";
inline constexpr std::string_view kDeltaTableRoute =
    "/api/2.1/unity-catalog/delta/v1/catalogs/{catalog}/schemas/{namespace}/tables/{table}";

// The lake and its maintenance must outlive the router.
void AddWriterRoutes(Router& router, server::Lake& lake, server::Maintenance& maintenance);

// Gives the errors beneath kPaimonRoot the shape that Paimon's clients read. Use it before any
// middleware that refuses requests.
Middleware ShapePaimonErrors();

}  // namespace lakegate::api
