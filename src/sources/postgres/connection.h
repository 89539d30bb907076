#pragma once

#include <libpq-fe.h>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include "base/file_descriptor.h"
#include "base/json.h"
#include "base/result.h"

namespace lakegate::sources::postgres {

using Rows = std::vector<std::vector<std::string>>;

// The parameters of a URL. It may not name the server's own credentials.
Result<StringMap> ParseUrl(const std::string& url);

std::string QuoteName(std::string_view name);

// A session in which values are spelt as replica::Cell says. A stop request breaks it.
class Connection {
 public:
  static Result<std::unique_ptr<Connection>> Open(StringMap parameters, bool replicates,
                                                  const std::stop_token& stop);

  // Gives the last statement's rows, with nulls as empty text. With `values`, it takes only one
  // statement.
  Result<Rows> Query(const std::string& statements, const std::vector<std::string>& values = {});
  // Runs a statement that begins a COPY.
  Status StartCopy(const std::string& statement);
  // The next message of a COPY, which lasts until the next call and may be changed. It is empty if
  // none comes in time, and absent at the end. A negative `wait_ms` has no limit.
  Result<std::optional<std::span<char>>> ReadCopy(int wait_ms);
  Status WriteCopy(std::string_view message);

  int version() const { return PQserverVersion(handle_.get()) / 10'000; }
  // The SQLSTATE of the last error.
  const std::string& error_code() const { return error_code_; }

 private:
  using Reply = std::unique_ptr<PGresult, decltype(&PQclear)>;

  std::unexpected<Error> Fault(const PGresult* result);

  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
  std::unique_ptr<char, decltype(&PQfreemem)> message_{nullptr, PQfreemem};
  std::string error_code_;
  // The library closes its own socket when that breaks, after which the number may be another's.
  FileDescriptor socket_;
  std::optional<std::stop_callback<std::function<void()>>> interrupt_;
};

}  // namespace lakegate::sources::postgres
