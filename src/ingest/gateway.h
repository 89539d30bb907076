#pragma once

#include <cstdint>
#include <string>

#include "base/byte_stream.h"
#include "base/memory_budget.h"
#include "catalog/tables.h"
#include "ingest/decode/body_reader.h"
#include "ingest/publisher.h"
#include "ingest/sender.h"
#include "ingest/stager.h"

namespace lakegate::ingest {

// Takes a request's rows from its body to a durable ticket, creating the table and adding columns
// as needed. A request lands whole or not at all. Thread-safe.
class Gateway {
 public:
  Gateway(commit::Committer& committer, catalog::Tables& tables, Publisher& publisher,
          ThreadPool& cpu, int64_t memory_bytes, std::string spool_directory);

  // `body` is not compressed. After kUnknownOutcome the rows may have landed: a sender resends.
  Result<Acknowledgement> Ingest(const catalog::TableName& name, ByteSource& body,
                                 const BodyFormat& format, const Sender& sender);

  Stager& stager() { return stager_; }

  // Forgets some of the producers and keys that have been idle for over a week. True if more are
  // left.
  Result<bool> ForgetIdleSenders();

 private:
  class Upload;

  // Rows are acknowledged only if the table's properties let them be published.
  Status CheckWritable(const commit::TableVersion& table);

  commit::Committer& committer_;
  commit::Environment& env_;
  catalog::Tables& tables_;
  Publisher& publisher_;
  // Always taken in this order, so that requests cannot wait for each other in a circle.
  MemoryBudget held_rows_;
  MemoryBudget decoding_;
  MemoryBudget writers_;
  const DecodeResources decode_resources_;
  Stager stager_;
  LruCache<bool> writable_{kMiB};  // By metadata location.
};

}  // namespace lakegate::ingest
