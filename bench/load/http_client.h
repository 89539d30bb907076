#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "api/http/socket.h"
#include "base/result.h"

namespace lakegate::load {

struct HttpReply {
  int status = 0;
  // Valid until the client's next request.
  std::string_view body;
};

// One blocking keep-alive connection to a Lakegate server. It does far less than a full client, so
// that it leaves the processor to the server: replies must not be chunked. Not thread-safe.
class HttpClient {
 public:
  // `url` is like "http://127.0.0.1:8181". Connects on first use, and again after a failure.
  static Result<HttpClient> For(std::string_view url);

  // `headers` is whole lines, such as "Content-Type: application/json\r\n". Fails only if no reply
  // came; the request may then have been applied or not.
  Result<HttpReply> Send(std::string_view method, std::string_view path,
                         std::string_view headers = "", std::string_view body = "");

 private:
  Status Connect();
  Result<HttpReply> ReadReply();
  Status ReceiveMore();

  std::string authority_;
  uint32_t address_ = 0;
  uint16_t port_ = 0;
  std::optional<api::Socket> socket_;
  std::string buffer_;
  size_t received_ = 0;
};

}  // namespace lakegate::load
