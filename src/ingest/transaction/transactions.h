#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <semaphore>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/registry.h"
#include "ingest/gateway.h"
#include "state/transactions.h"

namespace lakegate::ingest {

struct NewTransaction {
  std::string id;  // Chosen by the server if empty.
  int64_t timeout_ms = kHourMs;
  std::optional<int64_t> prepared_timeout_ms;
  // Tables, and their partitions as NamedPartitions reads them.
  std::vector<std::pair<catalog::TableName, std::string>> replaces;
  // Runs last in the SQL transaction, even if the id is in use already.
  state::Step also;
};

// Two-phase commit and the replacing of partitions; docs/reference/transactions.md gives the rules
// and the replies. A transaction's rows are staged objects that it holds in place of tickets. The
// SQL transaction that swaps the pointers of all its tables also marks the two-phase transaction as
// committed, so there is no state in between to recover from. Thread-safe.
class Transactions {
 public:
  Transactions(catalog::Tables& tables, Gateway& gateway, Publisher& publisher);

  // Each of these methods gives a description of the transaction, and does no harm when it is
  // repeated.
  Result<Json> Open(NewTransaction request);
  Result<Json> Prepare(std::string_view id);
  Result<Json> Commit(std::string_view id);
  Result<Json> Abort(std::string_view id);
  Result<Json> Describe(std::string_view id);

  // Gives one page. An empty `status` stands for the unfinished transactions.
  Result<Json> List(std::string_view status, std::string_view prefix, std::string_view after);

  // Changes `terms` so that they put a request's rows into the transaction. The sender must be set
  // in `terms` already.
  Status Join(std::string_view id, const catalog::TableName& name, Terms& terms);

  // Replaces the partitions with the body's rows, and returns once that is committed.
  Result<Acknowledgement> Replace(std::string_view partitions, const catalog::TableName& name,
                                  ByteSource& body, const decode::BodyFormat& format,
                                  const Sender& sender, Source source);

  // Aborts overdue transactions, deletes some files of aborted transactions, and forgets old
  // transactions. Call it every second or so, from one thread.
  Status Tick();

 private:
  // `also` runs in the commit's SQL transaction.
  Status Land(const std::string& id, const state::Step& also);
  // Deletes some of the writes of an aborted transaction.
  Status DeleteWritesOf(const std::string& id);

  catalog::Tables& tables_;
  Gateway& gateway_;
  Publisher& publisher_;
  table::Environment& env_;
  // One mutex for each transaction id, so that a resend waits for its original.
  Registry<std::string, std::mutex> preparing_;
  Registry<std::string, std::mutex> committing_;
  std::counting_semaphore<> free_writers_;
  int64_t next_forgetting_ms_ = 0;
};

}  // namespace lakegate::ingest
