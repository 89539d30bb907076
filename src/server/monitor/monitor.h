#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/json.h"
#include "base/result.h"
#include "catalog/names.h"
#include "server/monitor/table_search.h"

namespace lakegate::server {

class Lake;

// Samples the node's metrics and the tables' state in the background, and raises alerts.
// Thread-safe. docs/reference/monitoring.md has the documents that it gives.
class Monitor {
 public:
  // `list_sources` gives the document that lists the Kafka sources, and may wait for brokers.
  Monitor(Lake& lake, std::function<Result<Json>()> list_sources);
  ~Monitor();

  void Start();

  // In Prometheus's text format. It names any table.
  std::string Metrics() const;

  // Who asks for a document, and whose figures it has.
  struct Viewer {
    // A table that fails it is left out. So are sources and nodes' URLs if the empty name does.
    MayRead may_read;
    // Whether the other nodes' figures are added to this node's.
    bool wants_cluster = false;
  };

  Result<Json> Overview(int64_t since_ms, const Viewer& viewer) const;
  Result<Json> Tables(const TableSearch& search, const Viewer& viewer) const;
  Result<Json> Activity(const catalog::TableName& name, const Viewer& viewer) const;

  // Answers another node that makes one of these documents for the cluster.
  Result<Json> Figures(const Json& question) const;

 private:
  struct Parts;

  const std::unique_ptr<Parts> parts_;
};

}  // namespace lakegate::server
