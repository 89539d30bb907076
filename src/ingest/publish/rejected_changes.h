#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "ingest/dead_letters.h"
#include "state/staging.h"
#include "table/draft.h"

// Acknowledged changes that a merge cannot apply become dead letters in two steps. The commit that
// leaves them out gives them tickets of the same table, and so does not depend on another table.
// Then each ticket is retired by the transaction that stages its letters in <table>_dead_letters.
namespace lakegate::ingest {

class Gateway;

// The rejected changes of one merge. Destroying it deletes their objects unless Keep() was called.
class RejectedChanges {
 public:
  RejectedChanges(table::Environment& env, std::string table_location)
      : env_(env), table_location_(std::move(table_location)) {}
  RejectedChanges(const RejectedChanges&) = delete;
  ~RejectedChanges();

  Status Add(const arrow::RecordBatch& staged, int64_t row, std::string reason);
  // Stores the letters that are still in memory.
  Status Flush();

  // Has the draft's transaction give them their tickets. It must outlive that.
  void AddTo(table::Draft& draft) const;
  void Keep() { is_kept_ = true; }

 private:
  table::Environment& env_;
  const std::string table_location_;
  std::vector<DeadLetter> letters_;
  int64_t letter_bytes_ = 0;
  std::vector<state::Ticket> tickets_;  // Without their numbers.
  bool is_kept_ = false;
};

// The second step, for one ticket of dead letters.
Status ForwardDeadLetters(Gateway& gateway, int64_t table_id, const state::Ticket& ticket);

}  // namespace lakegate::ingest
