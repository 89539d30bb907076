#include "api/http/router.h"

#include <algorithm>
#include <exception>
#include <set>
#include <span>

#include "base/log.h"
#include "base/metrics.h"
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

bool HasRoom(Room room, Need need) {
  return room == Room::kForAll || need == Need::kNothing ||
         (room == Room::kForNodes && need == Need::kNode);
}

Response WrongMethod(const Request& request, const std::set<std::string>& methods) {
  const std::string allowed = Join(std::vector(methods.begin(), methods.end()), ", ");
  Response response = ErrorResponse(
      405, "MethodNotAllowedException",
      fmt::format("{} takes {}, not {}", Excerpt(request.path), allowed, Excerpt(request.method)));
  response.headers.emplace_back("Allow", allowed);
  return response;
}

}  // namespace

Response PassOnWith(ByteSource& body, Request& request, const Next& next) {
  ByteSource* const sent = std::exchange(request.body, &body);
  Response response = next(request);
  request.body = sent;
  return response;
}

void Router::Add(std::string_view method, std::string_view pattern, Need need, Handler handler) {
  entries_.push_back(
      {{std::string(method), std::string(pattern), need}, Split(pattern, '/'), std::move(handler)});
}

void Router::Use(Middleware middleware) { middleware_.push_back(std::move(middleware)); }

std::vector<Route> Router::routes() const {
  return entries_ | std::views::transform(&Entry::route) | std::ranges::to<std::vector>();
}

Result<Response> Router::RefuseUnmatched(const Request& request) const {
  const std::vector<std::string> path = Split(request.path, '/');
  std::set<std::string> methods;
  for (const Entry& other : entries_) {
    if (Matches(other.segments, path)) methods.insert(other.route.method);
  }
  if (!methods.empty()) return WrongMethod(request, methods);
  return Fail(ErrorKind::kNotFound, "there is no route {}", Excerpt(request.path, 200));
}

Response Router::Run(size_t index, Request& request, const Handler& handler) const {
  Result<Response> response;
  try {
    if (index < middleware_.size()) {
      return middleware_[index](request,
                                [&](Request& passed) { return Run(index + 1, passed, handler); });
    }
    response = handler(request);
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

Response Router::Dispatch(Request& request) const {
  const std::vector<std::string> path = Split(request.path, '/');
  const auto find = [&](std::string_view method) {
    return std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.route.method == method && Matches(entry.segments, path);
    });
  };
  auto entry = find(request.method);
  if (entry == entries_.end() && request.method == "HEAD") entry = find("GET");
  if (entry == entries_.end())
    return Run(0, request, [this](const Request& sent) { return RefuseUnmatched(sent); });
  if (const Status bound = BindParameters(entry->segments, path, request); !bound)
    return Run(0, request, [&](const Request&) { return std::unexpected(bound.error()); });
  request.route = &entry->route;
  if (!HasRoom(request.room, entry->route.need)) {
    metrics::NoteRequest(entry->route.method + " " + entry->route.pattern, 429,
                         std::chrono::steady_clock::now());
    return ErrorResponse({ErrorKind::kOverloaded, "the server has too many requests under way"});
  }
  return Run(0, request, entry->handler);
}

}  // namespace lakegate::api
