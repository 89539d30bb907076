#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/byte_stream.h"
#include "base/memory_budget.h"
#include "base/metrics.h"
#include "catalog/tables.h"
#include "decode/body_reader.h"
#include "ingest/dead_letters.h"
#include "ingest/hashing_source.h"
#include "ingest/publish/publisher.h"
#include "ingest/stage/sender.h"
#include "ingest/stage/stager.h"

namespace lakegate::ingest {

class WriteJob;

// One body's rows and dead letters, decoded but not durable. It holds their memory and their data
// files, and gives both up when destroyed, unless it was accepted. It must not outlive its gateway.
class Prepared {
 public:
  Prepared();
  Prepared(Prepared&&) noexcept;
  Prepared& operator=(Prepared&&) noexcept;
  ~Prepared();

  // Null if the table is missing, and the body had nothing but dead letters.
  const table::TablePtr& table() const { return rows_.submission.table; }
  int64_t rows() const { return rows_.submission.rows; }
  int64_t dead_letters() const { return letters_.submission.rows; }

 private:
  friend class Gateway;
  friend class Upload;

  struct Part {
    Submission submission;
    MemoryBudget::Reservation memory;
    std::unique_ptr<WriteJob> job;
  };

  Part rows_;
  Part letters_;
  std::string body_hash_;
  decode::Tally tally_;
  metrics::Intake intake_;
};

// Takes rows from a body to a durable ticket, creating tables and adding columns as needed.
// Thread-safe.
class Gateway {
 public:
  Gateway(table::Committer& committer, catalog::Tables& tables, Publisher& publisher,
          ThreadPool& cpu, int64_t memory_bytes, std::string spool_directory);

  // Decodes a body, which is not compressed and may be empty. No row lands. Too many dead letters
  // fail with kTooLarge.
  Result<Prepared> Prepare(const catalog::TableName& name, ByteSource& body,
                           const decode::BodyFormat& format, Source source = {});

  // Makes all of them durable in one transaction, in order, or none. They may be for any tables,
  // and there may be none. The counts of the answer are totals, and its table is the first one's.
  // After an unknown outcome they may have landed. After any outcome they are spent.
  Result<Acknowledgement> Accept(std::span<Prepared> prepared, Terms terms);

  // Null if it is missing.
  Result<table::TablePtr> Find(const catalog::TableName& name);

  // The answer for a sender that has used its number before, for which the body is read to its end.
  // Accept checks again: this only spares the decoding, and the table a resend's columns.
  Result<std::optional<Acknowledgement>> AnswerResend(int64_t table_id, const Sender& sender,
                                                      HashingSource& body);

  // Prepares and accepts one body. After an unknown outcome a sender resends.
  Result<Acknowledgement> Ingest(const catalog::TableName& name, ByteSource& body,
                                 const decode::BodyFormat& format, Terms terms, Source source = {});

  // What Ingest would do with the body, or how it would refuse it. Nothing changes.
  Result<Json> Try(const catalog::TableName& name, ByteSource& body,
                   const decode::BodyFormat& format, const Source& source, decode::Tally& tally);

  // Changes the types of inferred columns that a body does not fit. Set it before any request.
  struct Widener {
    // A quick check of one field.
    std::function<bool(int64_t table_id, int field_id)> offers;
    // If it gives true the fields have been replaced, and the body is read again.
    std::function<Result<bool>(int64_t table_id, const decode::WiderTypes&)> widen;
  };
  void SetWidener(Widener widener) { widener_ = std::move(widener); }
  const Widener& widener() const { return widener_; }

  Stager& stager() { return stager_; }
  Publisher& publisher() { return publisher_; }
  catalog::Tables& tables() { return tables_; }
  table::Committer& committer() { return committer_; }
  const decode::DecodeResources& decode_resources() const { return decode_resources_; }
  MemoryBudget& writer_memory() { return writers_; }

  // Forgets some of the producers and keys that have been idle for over a week. True if more are
  // left.
  Result<bool> ForgetIdleSenders();

 private:
  friend class Upload;

  Result<Prepared> Decode(const catalog::TableName& name, const table::TablePtr& table,
                          HashingSource& body, const decode::BodyFormat& format, Source source);
  // If a table's columns have been retyped since its rows were decoded, converts those. Gives
  // whether any were.
  bool FollowRetypes(std::span<Prepared> prepared);
  Result<Prepared::Part> PrepareLetters(const catalog::TableName& name,
                                        std::span<const DeadLetter> letters, const Source& source);
  // Rows are acknowledged only if the table's properties let them be published.
  Status CheckWritable(const table::TableVersion& table);

  table::Committer& committer_;
  table::Environment& env_;
  catalog::Tables& tables_;
  Publisher& publisher_;
  // Every wait for these has a deadline, so requests cannot wait for each other in a circle.
  MemoryBudget held_rows_;
  MemoryBudget decoding_;
  MemoryBudget writers_;
  const decode::DecodeResources decode_resources_;
  Stager stager_;
  Widener widener_;
  LruCache<bool> writable_{kMiB};  // By metadata location.
};

}  // namespace lakegate::ingest
