#pragma once

#include <string>
#include <string_view>

#include "api/http/exposure.h"
#include "base/file_descriptor.h"
#include "base/result.h"

// Listening on an address, and telling what kind of address a host is.
namespace lakegate::api {

struct Listener {
  FileDescriptor descriptor;  // Does not block.
  std::string authority;      // "127.0.0.1:8181", with the real port.
};

// Fails with kForbidden for an address beyond loopback that `exposure` does not permit.
Result<Listener> ListenOn(std::string_view address, const Exposure& exposure);

// Whether "host" or "host:port" is localhost or a loopback address. No name is resolved.
bool IsLoopbackAuthority(std::string_view authority);
// Whether the host is localhost or any IP address.
bool IsNumericAuthority(std::string_view authority);
// Without the port.
std::string_view HostOf(std::string_view authority);

}  // namespace lakegate::api
