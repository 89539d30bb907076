#include "api/http/listener.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <optional>
#include <utility>

#include "base/text.h"

namespace lakegate::api {
namespace {

constexpr int kBacklog = 4096;

union Address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

bool IsLoopback(const Address& address) {
  if (address.any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
  return ntohl(address.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

std::optional<Address> ParseHost(std::string_view host) {
  Address address{.v6 = {}};
  if (host.starts_with('[') && host.ends_with(']')) {
    address.v6.sin6_family = AF_INET6;
    const std::string inner(host.substr(1, host.size() - 2));
    if (inet_pton(AF_INET6, inner.c_str(), &address.v6.sin6_addr) == 1) return address;
    return std::nullopt;
  }
  address.v4.sin_family = AF_INET;
  const std::string dotted(AsciiLower(host) == "localhost" ? "127.0.0.1" : host);
  if (inet_pton(AF_INET, dotted.c_str(), &address.v4.sin_addr) == 1) return address;
  return std::nullopt;
}

struct HostAndPort {
  std::string_view host;
  std::optional<uint16_t> port;
};

// A suffix that is no port stays part of the host.
HostAndPort SplitPort(std::string_view authority) {
  const size_t colon = authority.rfind(':');
  if (colon == std::string_view::npos) return {authority};
  const auto port = ParseInteger(authority.substr(colon + 1));
  if (!port || !std::in_range<uint16_t>(*port)) return {authority};
  return {authority.substr(0, colon), static_cast<uint16_t>(*port)};
}

in_port_t& PortOf(Address& address) {
  return address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port;
}

}  // namespace

Result<Listener> ListenOn(std::string_view address, const Exposure& exposure) {
  const auto [host, port] = SplitPort(address);
  if (!port) return Invalid("'{}' is not an address such as 127.0.0.1:8181", Excerpt(address));
  auto bound = ParseHost(host);
  if (!exposure.authenticated && !exposure.allow_unauthenticated &&
      !(bound && IsLoopback(*bound))) {
    return Fail(ErrorKind::kForbidden,
                "will not listen on {}: a server that checks no credentials listens only on "
                "loopback, such as 127.0.0.1:{}; give --admin-token-file, or "
                "--allow-unauthenticated to let anyone who reaches it change every table",
                Excerpt(address), *port);
  }
  if (!bound) return Invalid("'{}' is not an IP address such as 0.0.0.0 or [::]", Excerpt(host));
  PortOf(*bound) = htons(*port);

  FileDescriptor fd(socket(bound->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Lets a restarted server take the port while old connections time out.
  const int on = 1;
  if (fd) setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  socklen_t size = sizeof *bound;
  if (!fd || bind(fd.get(), &bound->any, size) != 0 || listen(fd.get(), kBacklog) != 0 ||
      getsockname(fd.get(), &bound->any, &size) != 0) {
    const int code = errno;
    return Fail(ErrorKind::kUnavailable, "cannot listen on {}: {}; choose another with --listen",
                address, ErrnoText(code));
  }
  return Listener{std::move(fd), fmt::format("{}:{}", host, ntohs(PortOf(*bound)))};
}

bool IsLoopbackAuthority(std::string_view authority) {
  const auto address = ParseHost(SplitPort(authority).host);
  return address && IsLoopback(*address);
}

bool IsNumericAuthority(std::string_view authority) {
  return ParseHost(HostOf(authority)).has_value();
}

std::string_view HostOf(std::string_view authority) { return SplitPort(authority).host; }

}  // namespace lakegate::api
