#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "ingest/gateway.h"
#include "ingest/kafka/feed.h"
#include "ingest/kafka/record.h"

namespace lakegate::ingest::kafka {

// The rows and dead letters of the first `records` of a batch.
struct Load {
  size_t records = 0;
  std::vector<Prepared> prepared;
};

// Takes one consumer's records through the gateway. kInvalid means that the source must stop.
class Loader {
 public:
  explicit Loader(Feed& feed) : feed_(feed) {}

  // Covers at least one record, if there are any.
  Result<Load> Prepare(std::span<const Record> records);
  // `also` runs in the transaction that makes the load durable.
  Status Accept(Load& load, const state::Step& also);

 private:
  // Null if it is missing or the events are routed.
  Result<commit::TablePtr> FindTable() const;
  Result<Load> PrepareLines(std::span<const Record> records, commit::TablePtr table) const;
  Result<Load> PrepareEvents(std::span<const Record> records) const;
  // Requires a record that was refused alone.
  Result<Load> PrepareRefusal(const Record& record, const std::string& reason) const;
  // Makes a dead letter of a bad record, if the source keeps them. Passes on other errors.
  Status Sort(const Record& record, Status added, std::vector<DeadLetter>& refused) const;
  Result<Prepared> PrepareLetters(std::vector<DeadLetter> letters) const;
  Source SourceWith(std::vector<DeadLetter> refused) const;

  Feed& feed_;
  // Halves when records are refused together, which finds the one at fault, and then doubles again.
  size_t max_records_ = SIZE_MAX;
};

}  // namespace lakegate::ingest::kafka
