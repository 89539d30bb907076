#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "api/http/message.h"
#include "base/result.h"

namespace lakegate::api {

// Runs on the connection's own thread, so it may block.
using Handler = std::function<Result<Response>(const Request&)>;

// Add all routes first; Dispatch is then thread-safe.
class Router {
 public:
  // `pattern` is like "/v1/namespaces/{namespace}/tables/{table}". A parameter matches one segment
  // that is not empty. The first route that matches wins. GET also serves HEAD if no route does.
  void Add(std::string_view method, std::string_view pattern, Handler handler);

  // Fills the request's parameters and calls its handler. Errors and exceptions become replies, as
  // do an unknown path (404) and a wrong method (405).
  Response Dispatch(Request& request) const;

 private:
  struct Route {
    std::string method;
    std::vector<std::string> segments;
    Handler handler;
  };

  Result<Response> Call(Request& request) const;

  std::vector<Route> routes_;
};

}  // namespace lakegate::api
