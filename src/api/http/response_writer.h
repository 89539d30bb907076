#pragma once

#include <cstdint>

#include "api/http/message.h"
#include "api/http/socket.h"
#include "base/result.h"

namespace lakegate::api {

struct ReplyOptions {
  bool head_only = false;
  bool keep_alive = false;
  int64_t stall_timeout_ms = 0;
};

// After a failure the connection must be closed.
Status WriteResponse(const Socket& socket, const Response& response, const ReplyOptions& options);

}  // namespace lakegate::api
