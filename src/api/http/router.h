#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "api/http/message.h"
#include "base/result.h"

namespace lakegate::api {

// Runs on a thread of its own, so it may block.
using Handler = std::function<Result<Response>(const Request&)>;

// A middleware answers by itself, or calls `next` once. A streamed body is written after the
// middleware has returned.
using Next = std::function<Response(Request&)>;
using Middleware = std::function<Response(Request&, const Next& next)>;

// Calls `next` with another body in place of the one that was sent.
Response PassOnWith(ByteSource& body, Request& request, const Next& next);

// Add all routes and middleware first; Dispatch is then thread-safe.
class Router {
 public:
  // `pattern` is like "/v1/namespaces/{namespace}/tables/{table}". A parameter matches one segment
  // that is not empty. The first route that matches wins. GET also serves HEAD if no route does.
  void Add(std::string_view method, std::string_view pattern, Need need, Handler handler);

  // The first middleware added is the outermost. Each sees every request, with the route and
  // parameters filled in if a route matches, and gets errors as replies.
  void Use(Middleware middleware);

  std::vector<Route> routes() const;

  // Fills the request's parameters and calls its handler. Errors and exceptions become replies, as
  // do an unknown path (404) and a wrong method (405).
  Response Dispatch(Request& request) const;

 private:
  struct Entry {
    Route route;
    std::vector<std::string> segments;
    Handler handler;
  };

  Result<Response> RefuseUnmatched(const Request& request) const;
  // Runs the middleware from `index` on, then the handler.
  Response Run(size_t index, Request& request, const Handler& handler) const;

  std::vector<Entry> entries_;
  std::vector<Middleware> middleware_;
};

}  // namespace lakegate::api
