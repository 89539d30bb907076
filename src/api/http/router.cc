#include "api/http/router.h"

#include <algorithm>
#include <exception>
#include <set>
#include <span>

#include "base/log.h"
#include "base/text.h"

namespace lakegate::api {
namespace {

using Segments = std::span<const std::string>;

bool IsParameter(std::string_view segment) { return segment.starts_with('{'); }

bool Matches(Segments pattern, Segments path) {
  return std::ranges::equal(pattern, path, [](const std::string& wanted, const std::string& sent) {
    return IsParameter(wanted) ? !sent.empty() : wanted == sent;
  });
}

Status BindParameters(Segments pattern, Segments path, Request& request) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (!IsParameter(pattern[i])) continue;
    const std::string name = pattern[i].substr(1, pattern[i].size() - 2);
    request.parameters[name] = LG_TRY(PercentDecode(path[i], PlusSign::kKeep));
    request.raw_parameters[name] = path[i];
  }
  return {};
}

Response WrongMethod(const Request& request, const std::set<std::string>& methods) {
  const std::string allowed = Join(std::vector(methods.begin(), methods.end()), ", ");
  Response response = ErrorResponse(
      405, "MethodNotAllowedException",
      std::format("{} takes {}, not {}", Excerpt(request.path), allowed, Excerpt(request.method)));
  response.headers.emplace_back("Allow", allowed);
  return response;
}

}  // namespace

void Router::Add(std::string_view method, std::string_view pattern, Handler handler) {
  routes_.push_back({std::string(method), Split(pattern, '/'), std::move(handler)});
}

Result<Response> Router::Call(Request& request) const {
  const std::vector<std::string> path = Split(request.path, '/');
  const auto find = [&](std::string_view method) {
    return std::ranges::find_if(routes_, [&](const Route& route) {
      return route.method == method && Matches(route.segments, path);
    });
  };
  auto route = find(request.method);
  if (route == routes_.end() && request.method == "HEAD") route = find("GET");
  if (route != routes_.end()) {
    LG_TRY(BindParameters(route->segments, path, request));
    return route->handler(request);
  }

  std::set<std::string> methods;
  for (const Route& other : routes_) {
    if (Matches(other.segments, path)) methods.insert(other.method);
  }
  if (!methods.empty()) return WrongMethod(request, methods);
  return Fail(ErrorKind::kNotFound, "there is no route {}", Excerpt(request.path, 200));
}

Response Router::Dispatch(Request& request) const {
  Result<Response> response;
  try {
    response = Call(request);
  } catch (const std::exception& exception) {
    response = Fail(ErrorKind::kInternal, "unexpected failure: {}", exception.what());
  }
  if (response) return *std::move(response);
  Response failure = ErrorResponse(response.error());
  if (failure.status >= 500) {
    LogError("{} {}: {}", request.method, Excerpt(request.path, 200), response.error().message);
  }
  return failure;
}

}  // namespace lakegate::api
