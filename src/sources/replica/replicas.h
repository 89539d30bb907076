#pragma once

#include "base/clock.h"
#include "sources/replica/change_buffer.h"
#include "sources/replica/context.h"

namespace lakegate::sources::replica {

// A source's tables as one session knows them. It takes the stream's changes, and makes them
// durable a whole transaction at a time. Not thread-safe.
class Replicas final : public ChangeSink {
 public:
  struct Table {
    state::Replica record;
    SourceTable source;
    Position position;                     // That of the record.
    std::shared_ptr<ChangeBuffer> buffer;  // Null while no change waits.
    // Set while another thread copies it, and so owns its record.
    bool is_being_copied = false;
    // Of the snapshot that was current when its writers were last looked at.
    int64_t head_sequence = 0;

    bool is_streaming() const { return record.status == state::Replica::Status::kStreaming; }
  };

  // Reads the state. If tables have been copied, it returns to where their changes begin.
  static Result<std::unique_ptr<Replicas>> Open(const Context& context, Database& database,
                                                Progress& progress);

  // Compares the tables, or that one, with the database's catalog. Call it before any change.
  Status Survey(const std::string& origin = "");
  // Makes the changes so far and the position durable. The transaction under way, if there is one,
  // must have no changes yet.
  Status Flush();
  // Makes the next Open stream again from the present position, so that a table which is copied
  // meanwhile misses no change. Call Flush first.
  Status HoldPosition();
  // Calls `arrive` once, when the changes are exactly those of `position`.
  void CallAt(Position position, std::function<Status()> arrive);
  // Flushes if that is due, and calls `arrive` if that is.
  Status BetweenTransactions();

  std::map<std::string, Table>& tables() { return tables_; }
  bool is_within_transaction() const { return transaction_.has_value(); }
  const Position& position() const { return position_; }
  // The database must keep its log from here.
  const Position& needed_from() const { return held_ ? *held_ : durable_; }

  Status Begin(const Position& transaction) override;
  void Commit(const Position& end, int64_t time_ms) override;
  bool Wants(const std::string& origin) override;
  Status Declare(const std::string& origin, std::span<const SourceColumn> columns) override;
  Status Apply(const std::string& origin, Change change, Row before, Row after) override;
  Status Doubt(const std::string& origin, std::string_view reason) override;

 private:
  Replicas(const Context& context, Database& database, Progress& progress);

  Status Mark(const std::string& origin, Table& table, state::Replica::Status status,
              std::string_view reason);
  // Gives the replica the columns that the source's table has gained. These three fail with
  // kInvalid if the table has to be copied.
  Status Follow(const std::string& origin, Table& table);
  Result<table::TablePtr> Load(const Table& table) const;
  Status OpenBuffer(Table& table) const;
  Result<ingest::Prepared> Prepare(const Table& table) const;
  // Marks the table as stale if the error calls for that, and else passes it on.
  Status Settle(const std::string& origin, Status status);
  Status Arrive();
  // Notes a reason if someone else has changed the replica's rows.
  Status WatchWriters(const std::string& origin, Table& table);

  const Context& context_;
  Database& database_;
  Progress& progress_;
  const int64_t max_held_bytes_;
  std::map<std::string, Table> tables_;
  std::optional<Position> transaction_;
  Position position_;
  int64_t time_ms_ = 0;
  Position durable_;
  std::optional<Position> held_;
  int64_t held_bytes_ = 0;  // Of the changes in memory.
  bool has_changes_ = false;
  bool has_spilled_ = false;
  Deadline flushed_at_;
  Position goal_;
  std::function<Status()> arrive_;
};

}  // namespace lakegate::sources::replica
