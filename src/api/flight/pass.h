#pragma once

#include <string>
#include <utility>

#include <arrow/flight/server.h>

#include "access/authority.h"
#include "access/limiter.h"

namespace lakegate::api {

// The token of one Flight call, and what it allows.
class Pass {
 public:
  // `action` is the call's name in the audit log.
  Pass(access::Authority& authority, const arrow::flight::ServerCallContext& call,
       std::string action)
      : authority_(authority), action_(std::move(action)) {
    const auto header = call.incoming_headers().find("authorization");
    if (header != call.incoming_headers().end()) authorization_ = header->second;
  }

  // Call it first, and again during a stream that may outlast its token or its grant.
  Status Authenticate() {
    caller_ = nullptr;
    caller_ = LG_TRY(authority_.Authenticate(authorization_));
    return {};
  }

  bool is_known() const { return caller_ != nullptr; }
  const access::Caller& caller() const { return *caller_; }

  Status Require(access::Level level, const catalog::TableName& table) const {
    Status allowed = caller_->Require(level, table);
    if (!allowed) Record(caller_->name(), table, access::Outcome::kRefused);
    return allowed;
  }

  // Adds to the audit log. Callable from any thread.
  void Record(const std::string& principal, const catalog::TableName& table,
              access::Outcome outcome) const {
    if (!authority_.is_on()) return;
    authority_.audit().Record({principal, action_, {access::ScopeText(table)}, "flight", outcome});
  }

 private:
  access::Authority& authority_;
  const std::string action_;
  std::string authorization_;
  access::CallerPtr caller_;
};

// Few clients show a call's trailers, so the message says when to come back too.
inline std::unexpected<Error> Refuse(const arrow::flight::ServerCallContext& call,
                                     const access::Refusal& refusal) {
  call.AddTrailer("retry-after", std::to_string(refusal.retry_after_seconds()));
  return Fail(ErrorKind::kOverloaded, "{}; retry after {}s", refusal.message,
              refusal.retry_after_seconds());
}

}  // namespace lakegate::api
