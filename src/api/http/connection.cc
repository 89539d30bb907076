#include "api/http/connection.h"

#include <array>

#include "api/http/listener.h"
#include "api/http/request_reader.h"
#include "api/http/response_writer.h"
#include "base/text.h"

namespace lakegate::api {
namespace {

constexpr int64_t kLingerSilenceMs = 2 * kSecondMs;
// A busy client's next request comes sooner than this, and so keeps its thread.
constexpr int64_t kNextRequestWaitMs = 50;
constexpr int64_t kReserveTimeoutMs = kSecondMs;

// A slow client must not keep a reserve thread from the health check behind it.
ServerLimits ForReserve(ServerLimits limits) {
  for (int64_t* timeout_ms : {&limits.handshake_timeout_ms, &limits.header_timeout_ms,
                              &limits.stall_timeout_ms, &limits.linger_ms}) {
    *timeout_ms = std::min(*timeout_ms, kReserveTimeoutMs);
  }
  return limits;
}

bool IsListed(const Exposure& exposure, std::string_view authority) {
  return std::ranges::any_of(exposure.allowed_hosts, [&](const std::string& allowed) {
    return AsciiLower(allowed) == AsciiLower(authority) ||
           AsciiLower(allowed) == AsciiLower(HostOf(authority));
  });
}

// A web page can make a browser send requests to this server. Such requests carry the page's Origin
// or, if the page's host name was made to resolve to this machine, that name as Host. They never
// carry a token.
Status CheckNotFromAnotherSite(const Request& request, const Exposure& exposure) {
  if (exposure.authenticated) return {};
  const std::string_view host = request.Header("host");
  const bool is_ours = IsLoopbackAuthority(host) || IsListed(exposure, host) ||
                       (exposure.allow_unauthenticated && IsNumericAuthority(host));
  if (request.headers.contains("host") && !is_ours) {
    return Fail(ErrorKind::kForbidden,
                "the Host header '{}' is refused: use localhost or a loopback address, or serve "
                "with --allow-host",
                Excerpt(host));
  }
  if (!request.headers.contains("origin")) return {};
  const std::string_view origin = request.Header("origin");
  // A proxy in front may add TLS, and may put its own name for this server into Host.
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!origin.starts_with(scheme)) continue;
    const std::string_view site = origin.substr(scheme.size());
    if (site == host || IsListed(exposure, site)) return {};
  }
  return Fail(ErrorKind::kForbidden,
              "the Origin header '{}' is refused: pages of other sites may not call this server",
              Excerpt(origin));
}

class Connection {
 public:
  Connection(Socket& socket, Room room, const ConnectionContext& context)
      : socket_(socket),
        room_(room),
        context_(context),
        limits_(is_reserve() ? ForReserve(context.limits) : context.limits),
        reader_(socket, limits_) {}

  // Whether the connection can take a request.
  bool StartTls() {
    const Result<bool> secured =
        socket_.StartTls(*context_.tls, DeadlineIn(limits_.handshake_timeout_ms));
    if (secured && !*secured)
      RefuseHead({ErrorKind::kInvalid, "this port speaks TLS: use https://"});
    return secured.value_or(false);
  }

  bool AwaitRequest() const {
    return reader_.has_input() ||
           socket_.AwaitInput(is_reserve() ? 0 : kNextRequestWaitMs, context_.stop_event);
  }

  // Whether the connection can take another request.
  bool ServeRequest() {
    Request request{.socket = socket_.descriptor(), .room = room_};
    const Result<bool> arrived = reader_.ReadHead(request);
    if (!arrived) RefuseHead(arrived.error());
    if (!arrived || !*arrived) return false;

    const Response response = Answer(request);
    const ReplyOptions options{.head_only = request.method == "HEAD",
                               .keep_alive = !context_.stopping && reader_.CanKeepAlive() &&
                                             (!is_reserve() || reader_.body_is_read()),
                               .stall_timeout_ms = limits_.stall_timeout_ms};
    if (!WriteResponse(socket_, response, options)) return false;
    if (options.keep_alive) return reader_.SkipBody().has_value();
    if (!reader_.body_is_read() || reader_.has_input()) Linger();
    return false;
  }

 private:
  bool is_reserve() const { return room_ != Room::kForAll; }

  Response Answer(Request& request) const {
    if (const Status ours = CheckNotFromAnotherSite(request, context_.exposure); !ours)
      return ErrorResponse(ours.error());
    Response response = context_.router->Dispatch(request);
    if (response.stream && !reader_.is_http_1_1()) {
      return ErrorResponse(505, "BadRequestException",
                           "use HTTP/1.1: HTTP/1.0 could not show that this reply was cut short");
    }
    return response;
  }

  void RefuseHead(const Error& error) const {
    const int status = error.kind == ErrorKind::kTooLarge ? 431 : 400;
    const Response refusal = ErrorResponse(status, "BadRequestException", error.message);
    if (WriteResponse(socket_, refusal, {.stall_timeout_ms = kLingerSilenceMs})) Linger();
  }

  // Closing with input unread resets the connection, and a client that is still sending would see
  // that instead of the reply.
  void Linger() const {
    socket_.EndOutput();
    std::array<char, 64 * kKiB> discarded;
    const Deadline deadline = DeadlineIn(limits_.linger_ms);
    while (!HasPassed(deadline)) {
      if (socket_.Receive(discarded, DeadlineIn(kLingerSilenceMs)).value_or(0) == 0) return;
    }
  }

  Socket& socket_;
  const Room room_;
  const ConnectionContext& context_;
  const ServerLimits limits_;
  RequestReader reader_;
};

}  // namespace

bool ServeConnection(Socket& socket, Visit visit, const ConnectionContext& context) {
  Connection connection(socket, visit.room, context);
  if (context.tls && visit.is_first && !connection.StartTls()) return false;
  while (connection.AwaitRequest()) {
    if (!connection.ServeRequest()) return false;
  }
  return true;
}

}  // namespace lakegate::api
