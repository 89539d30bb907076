#include "api/http/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <climits>

#include "api/http/tls.h"
#include "base/text.h"

namespace lakegate::api {
namespace {

constexpr size_t kMaxSendParts = 4;
constexpr char kTlsHandshakeRecord = 22;
constexpr size_t kTlsRecordBytes = 16'384;

// Whether any of them became ready in time.
bool Poll(std::span<pollfd> watched, Deadline deadline) {
  while (true) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    const int wait_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
    const int ready = poll(watched.data(), watched.size(), wait_ms);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

// Drops `count` bytes, and then any empty parts, from the front.
void Advance(std::span<iovec>& parts, size_t count) {
  while (!parts.empty() && count >= parts.front().iov_len) {
    count -= parts.front().iov_len;
    parts = parts.subspan(1);
  }
  if (parts.empty()) return;
  parts.front().iov_base = static_cast<char*>(parts.front().iov_base) + count;
  parts.front().iov_len -= count;
}

}  // namespace

Socket::Socket(FileDescriptor connected)
    : descriptor_(std::make_shared<const FileDescriptor>(std::move(connected))) {
  const int on = 1;
  setsockopt(descriptor_->get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

bool Socket::Await(short events, Deadline deadline) const {
  pollfd watched{.fd = descriptor_->get(), .events = events};
  return Poll({&watched, 1}, deadline);
}

Result<bool> Socket::StartTls(const TlsIdentity& identity, Deadline deadline) {
  char first = 0;
  if (!Await(POLLIN, deadline) || recv(descriptor_->get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
    return Invalid("the peer sent nothing");
  if (first != kTlsHandshakeRecord) return false;
  tls_ = std::make_shared<TlsSession>(identity, descriptor_->get());
  while (const short events = LG_TRY(tls_->Handshake()).wait_for) {
    if (HasPassed(deadline) || !Await(events, deadline))
      return Invalid("the TLS handshake timed out");
  }
  return true;
}

bool Socket::AwaitInput(int64_t wait_ms, const FileDescriptor& interrupt) const {
  if (tls_ && tls_->has_input()) return true;
  std::array<pollfd, 2> watched = {
      {{.fd = descriptor_->get(), .events = POLLIN}, {.fd = interrupt.get(), .events = POLLIN}}};
  return Poll(watched, DeadlineIn(wait_ms)) && watched[0].revents != 0;
}

Result<size_t> Socket::Receive(std::span<char> buffer, Deadline deadline) const {
  while (true) {
    short events = POLLIN;
    if (tls_) {
      const TlsSession::Progress read = LG_TRY(tls_->Read(buffer));
      if (read.wait_for == 0) return read.bytes;
      events = read.wait_for;
    } else {
      const ssize_t count = recv(descriptor_->get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (count >= 0) return count;
      if (errno != EAGAIN) return Invalid("the connection failed: {}", ErrnoText(errno));
    }
    if (!Await(events, deadline)) return Invalid("timed out waiting for the rest of the request");
  }
}

Status Socket::SendThroughTls(std::string_view bytes, int64_t stall_ms) const {
  while (!bytes.empty()) {
    const TlsSession::Progress written = LG_TRY(tls_->Write(bytes));
    bytes.remove_prefix(written.bytes);
    if (written.wait_for != 0 && !Await(written.wait_for, DeadlineIn(stall_ms)))
      return Invalid("timed out waiting for the client to read the reply");
  }
  return {};
}

Status Socket::Send(std::initializer_list<std::string_view> parts, int64_t stall_ms) const {
  if (tls_) {
    // Small parts share a record, and so a packet.
    std::string gathered;
    for (const std::string_view part : parts) {
      if (part.size() <= kTlsRecordBytes) {
        gathered += part;
        continue;
      }
      LG_TRY(SendThroughTls(std::exchange(gathered, {}), stall_ms));
      LG_TRY(SendThroughTls(part, stall_ms));
    }
    return SendThroughTls(gathered, stall_ms);
  }
  LG_CHECK(parts.size() <= kMaxSendParts);
  std::array<iovec, kMaxSendParts> vectors{};
  std::ranges::transform(parts, vectors.begin(), [](std::string_view part) {
    return iovec{const_cast<char*>(part.data()), part.size()};
  });
  std::span<iovec> rest(vectors.data(), parts.size());
  while (!rest.empty()) {
    const msghdr message{.msg_iov = rest.data(), .msg_iovlen = rest.size()};
    const ssize_t count = sendmsg(descriptor_->get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      Advance(rest, count);
    } else if (errno != EAGAIN) {
      return Invalid("the connection failed: {}", ErrnoText(errno));
    } else if (!Await(POLLOUT, DeadlineIn(stall_ms))) {
      return Invalid("timed out waiting for the client to read the reply");
    }
  }
  return {};
}

void Socket::EndOutput() const {
  if (tls_) tls_->End();
  shutdown(descriptor_->get(), SHUT_WR);
}

void Socket::Cut() const { shutdown(descriptor_->get(), SHUT_RDWR); }

}  // namespace lakegate::api
