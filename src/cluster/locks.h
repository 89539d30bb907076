#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <semaphore>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/json.h"
#include "state/locks.h"

namespace lakegate::cluster {

// Named locks with a time limit and a fencing token; docs/reference/cluster.md gives the rules and
// the replies. A lock that is held by another, or no longer by the caller, is kConflict.
// Thread-safe.
class Locks {
 public:
  explicit Locks(state::Database& database);

  // The caller sets neither the token nor any time of `wanted` except its ttl.
  Result<Json> Acquire(const state::Lock& wanted, int64_t wait_ms,
                       const std::function<bool()>& gives_up);
  // Without `ttl_ms` the lock keeps its present ttl.
  Result<Json> Renew(std::string_view space, std::string_view name, int64_t token,
                     std::optional<int64_t> ttl_ms);
  Status Release(std::string_view space, std::string_view name, int64_t token);

  // Fails with kNotFound if the lock is free.
  Result<Json> Describe(std::string_view space, std::string_view name);
  Result<Json> List(std::string_view space);

 private:
  Result<Json> TryAcquire(const state::Lock& wanted);

  state::Database& database_;
  std::counting_semaphore<> free_places_;
};

}  // namespace lakegate::cluster
