#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "base/result.h"

namespace lakegate::api {

class TlsIdentity;
class TlsSession;

// A connected TCP socket whose every wait has a limit. Failures are kInvalid: the peer's doing.
class Socket {
 public:
  explicit Socket(FileDescriptor connected);

  // Has everything from here on go through TLS. False, with nothing read, if the peer does not
  // begin a handshake.
  Result<bool> StartTls(const TlsIdentity& identity, Deadline deadline);

  // Waits for input or its end. False after `wait_ms`, or once `interrupt` is readable.
  bool AwaitInput(int64_t wait_ms, const FileDescriptor& interrupt) const;

  // 0 means that the peer has closed.
  Result<size_t> Receive(std::span<char> buffer, Deadline deadline) const;

  // One system call if the parts fit the socket's buffer. Fails after `stall_ms` without progress.
  Status Send(std::initializer_list<std::string_view> parts, int64_t stall_ms) const;

  void EndOutput() const;
  // Wakes and fails whatever uses the socket. Callable from any thread.
  void Cut() const;

  const std::shared_ptr<const FileDescriptor>& descriptor() const { return descriptor_; }

 private:
  bool Await(short events, Deadline deadline) const;
  Status SendThroughTls(std::string_view bytes, int64_t stall_ms) const;

  std::shared_ptr<const FileDescriptor> descriptor_;
  std::shared_ptr<TlsSession> tls_;
};

}  // namespace lakegate::api
