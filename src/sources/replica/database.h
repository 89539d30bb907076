#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include "catalog/names.h"
#include "sources/replica/position.h"
#include "sources/replica/settings.h"
#include "sources/replica/source_table.h"

// What replication needs of a database. Its errors name their remedy. An error of the kind kInvalid
// will not pass by itself.
namespace lakegate::sources::replica {

// Text is as PostgreSQL spells values in UTC, except that bytes stand for themselves.
struct Cell {
  enum class Kind : uint8_t { kNull, kText, kUnchanged };

  Kind kind = Kind::kNull;
  std::string_view text;
};
// It may be shorter than its table, whose later columns are then null.
using Row = std::span<const Cell>;

// The database as it was at one position.
class Snapshot {
 public:
  using Visit = std::function<Status(Row)>;

  virtual ~Snapshot() = default;

  virtual const Position& position() const = 0;
  virtual size_t readers() const = 0;
  // Whether the table can be read. That holds at least for the first table that the snapshot was
  // opened for.
  virtual bool Has(const std::string& /*origin*/) const { return true; }
  // Gives columns the types that suit their present values, where the catalog leaves that open.
  virtual Status Fit(SourceTable& /*table*/) { return {}; }
  // Gives at most readers() conditions, which together select each row once.
  virtual Result<std::vector<std::string>> Divide(const SourceTable& table) = 0;
  // Different readers may run at once.
  virtual Status Read(size_t reader, const SourceTable& table, const std::string& part,
                      const Visit& visit) = 0;
};

// Takes committed transactions, in order.
class ChangeSink {
 public:
  virtual ~ChangeSink() = default;

  virtual Status Begin(const Position& transaction) = 0;
  // The stream has given all up to here, which the database had reached at that time, or 0.
  virtual void Commit(const Position& end, int64_t time_ms) = 0;

  // The functions below are called within a transaction.

  // Whether the table's changes in this transaction are needed.
  virtual bool Wants(const std::string& origin) = 0;
  // The columns of the table's next changes, without their `type`.
  virtual Status Declare(const std::string& origin, std::span<const SourceColumn> columns) = 0;
  // An insert has no `before`, and a delete no `after`. An update may lack `before` if its key is
  // the same, and needs only the key in it.
  enum class Change { kInsert, kUpdate, kDelete };
  virtual Status Apply(const std::string& origin, Change change, Row before, Row after) = 0;
  // Something has happened to the table that the stream cannot spell out. An empty name means all.
  virtual Status Doubt(const std::string& origin, std::string_view reason) = 0;
};

class ChangeStream {
 public:
  virtual ~ChangeStream() = default;

  // Passes on one message. If none comes within a quarter of a second, it returns all the same.
  virtual Status Read(ChangeSink& sink) = 0;
  // Lets the database forget its log up to here.
  virtual Status Confirm(const Position& /*position*/) { return {}; }
};

// It connects when first used, and a stop request makes its calls fail. Not thread-safe.
class Database {
 public:
  virtual ~Database() = default;

  // Where it is, without credentials.
  virtual std::string address() const = 0;
  // Checks the database's settings and the user's rights, and changes nothing.
  virtual Status Check() = 0;
  // Refuses a choice of tables of which one is missing or has an obstacle. It changes nothing.
  virtual Status CheckTables() = 0;
  // Has the database keep its log from now on.
  virtual Result<Position> Start() = 0;
  // Undoes Start.
  virtual Status Release() { return {}; }
  virtual Result<std::optional<int64_t>> HeldLogBytes() { return std::nullopt; }

  // Gives the chosen tables, or only that one, and has the log include their changes.
  virtual Result<std::vector<SourceTable>> Survey(const std::string& origin = "") = 0;
  // Of tables that Survey has given. Both results must not outlive this object.
  virtual Result<std::unique_ptr<Snapshot>> OpenSnapshot(std::span<const SourceTable> tables,
                                                         size_t readers) = 0;
  virtual Result<std::unique_ptr<ChangeStream>> OpenStream(const Position& after) = 0;
};

// Fails only if the settings are malformed.
using OpenDatabase = Result<std::unique_ptr<Database>> (*)(const Settings&, std::stop_token);

}  // namespace lakegate::sources::replica
