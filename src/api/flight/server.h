#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/result.h"

namespace lakegate::service {
class Reads;
}

namespace lakegate::api {

// Serves scans and ingestion over Arrow Flight. It checks no credentials, so it listens only on
// loopback.
class FlightServer {
 public:
  // `address` is as for Server::Listen; one that is in use is kUnavailable. `reads` must outlive
  // the server.
  static Result<std::unique_ptr<FlightServer>> Start(const std::string& address,
                                                     service::Reads& reads);
  // Cancels the calls under way, and waits for them to end.
  virtual ~FlightServer() = default;

  // "grpc://127.0.0.1:8815", with the real port.
  virtual std::string url() const = 0;
};

}  // namespace lakegate::api
