#pragma once

#include <cstdint>

#include "base/json.h"
#include "cluster/cluster.h"
#include "server/monitor/picture.h"

// How the figures that each node counts for itself become those of the cluster.
namespace lakegate::server {

// What a picture holds beyond the counts and the alerts.
struct Focus {
  // It has the history after this time.
  int64_t since_ms = INT64_MAX;
  // If this is not 0, it has that table's writers and conflicts, and no other table's counts.
  int64_t table_id = 0;
};

// Reads the question that AddPeers sends.
Result<Focus> ParseFocus(const Json& question, int64_t now_ms);
// The answer to that question.
Json FiguresOf(const Picture& picture);

// Asks all other nodes at once, waits for them for two seconds at most, and adds their figures to
// this node's picture. A node that does not answer is listed with its error.
Status AddPeers(Picture& picture, const Focus& focus, cluster::Cluster& cluster,
                state::Database& database);
// Adds one node's answer. If that cannot be read, it fails and changes nothing.
Status AddFigures(Picture& picture, const Json& figures, const std::string& url);

}  // namespace lakegate::server
