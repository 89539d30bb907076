#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/json.h"
#include "base/result.h"
#include "catalog/names.h"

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

  // Leaves out each table that fails `may_read`, and the Kafka sources if the empty name does.
  // With a `match` it has only tables whose names hold that text, but looks among all for them.
  Json Overview(int64_t since_ms, std::string_view match,
                const std::function<bool(const catalog::TableName&)>& may_read) const;

  Result<Json> Activity(const catalog::TableName& name) const;

 private:
  struct Parts;

  const std::unique_ptr<Parts> parts_;
};

}  // namespace lakegate::server
