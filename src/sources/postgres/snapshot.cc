#include "sources/postgres/snapshot.h"

#include <cstring>
#include "base/text.h"
#include "decode/limits.h"
#include "sources/postgres/pgoutput.h"

namespace lakegate::sources::postgres {
namespace {

using replica::Cell;
using replica::SourceTable;

// 8 MiB, in pages of the usual size.
constexpr int64_t kMinPagesOfAPart = 1024;

// Splits a line of COPY's text format in place.
void SplitLine(std::span<char> line, std::vector<Cell>& cells) {
  cells.clear();
  for (char *at = line.data(), *const end = at + line.size() - 1; at <= end; ++at) {
    char* const start = at;
    char* const tab = static_cast<char*>(std::memchr(at, '\t', end - at));
    at = tab != nullptr ? tab : end;
    const std::string_view text(start, at);
    if (text == "\\N") {
      cells.emplace_back();
      continue;
    }
    char* out = start + std::min(text.find('\\'), text.size());
    for (const char* in = out; in < at; ++in) {
      if (*in != '\\') {
        *out++ = *in;
        continue;
      }
      const size_t escape = std::string_view("bfnrtv").find(*++in);
      *out++ = escape == std::string_view::npos ? *in : "\b\f\n\r\t\v"[escape];
    }
    cells.push_back({Cell::Kind::kText, {start, out}});
  }
}

class PostgresSnapshot final : public replica::Snapshot {
 public:
  PostgresSnapshot(replica::Position position, std::map<std::string, Table> tables,
                   std::vector<std::unique_ptr<Connection>> connections)
      : position_(std::move(position)),
        tables_(std::move(tables)),
        connections_(std::move(connections)) {}

  const replica::Position& position() const override { return position_; }
  size_t readers() const override { return connections_.size(); }

  Status Fit(SourceTable& table) override {
    for (replica::SourceColumn& column : table.columns) {
      if (column.source_type != SourceTypeOf(kNumericOid, -1)) continue;
      const Rows rows =
          LG_TRY(Ask(fmt::format("SELECT max(min_scale({0})), max(length(trunc(abs({0}))::text)) "
                                 "FROM {1} WHERE scale({0}) IS NOT NULL",
                                 QuoteName(column.name), From(table))));
      const int scale = static_cast<int>(ParseInteger(rows.at(0).at(0)).value_or(0));
      const int whole = static_cast<int>(ParseInteger(rows.at(0).at(1)).value_or(0));
      // A number that is too large becomes null, and one that is too fine only gets cut.
      const int room = decode::kMaxDecimalDigits - whole -
                       (whole + scale < decode::kMaxDecimalDigits - 2 ? 2 : 0);
      column.type.scale = std::clamp(std::min(std::max(scale, column.type.scale), room), 0,
                                     decode::kMaxDecimalDigits - 1);
    }
    return {};
  }

  Result<std::vector<std::string>> Divide(const SourceTable& table) override {
    const std::string name = Literal(tables_.at(table.origin).sql_name);
    const Rows rows = LG_TRY(Ask(
        fmt::format("SELECT max(pg_relation_size(relid)) / current_setting('block_size')::int FROM "
                    "(SELECT relid FROM pg_partition_tree({0}) UNION SELECT {0}::regclass) parts",
                    name)));
    const int64_t pages = ParseInteger(rows.at(0).at(0)).value_or(0);
    // Earlier releases read the whole table for any range of pages.
    const int64_t count =
        connections_[0]->version() < 14
            ? 1
            : std::clamp<int64_t>(pages / kMinPagesOfAPart, 1, std::ssize(connections_));
    std::vector<std::string> parts;
    for (int64_t i = 0; i < count; ++i) {
      parts.push_back(i == 0 ? "true" : fmt::format("ctid >= '({},0)'", pages * i / count));
      if (i + 1 < count)
        parts.back() += fmt::format(" AND ctid < '({},0)'", pages * (i + 1) / count);
    }
    return parts;
  }

  Status Read(size_t reader, const SourceTable& table, const std::string& part,
              const Visit& visit) override {
    Connection& connection = *connections_[reader];
    std::vector<std::string> names;
    names.reserve(table.columns.size());
    for (const replica::SourceColumn& column : table.columns)
      names.push_back(QuoteName(column.name));
    const Status read = [&]() -> Status {
      LG_TRY(connection.StartCopy(fmt::format("COPY (SELECT {} FROM {} WHERE {}) TO STDOUT",
                                              Join(names, ", "), From(table), part)));
      std::vector<Cell> cells;
      while (const auto line = LG_TRY(connection.ReadCopy(-1))) {
        SplitLine(*line, cells);
        DecodeBytes(table.columns, cells);
        LG_TRY(visit(cells));
      }
      return {};
    }();
    LG_TRY(connection.Query(kUnlock));
    return read;
  }

 private:
  // Gives up the table's lock, so that its DDL need not wait for the other tables, and ends an
  // error.
  static constexpr const char* kUnlock = "ROLLBACK TO start";

  static std::string Literal(std::string_view text) {
    std::string literal = "'";
    for (const char c : text) literal.append(c == '\'' ? 2 : 1, c);
    return literal + '\'';
  }

  std::string From(const SourceTable& table) const { return tables_.at(table.origin).Only(); }

  Result<Rows> Ask(const std::string& statement) {
    Result<Rows> rows = connections_[0]->Query(statement);
    LG_TRY(connections_[0]->Query(kUnlock));
    return rows;
  }

  const replica::Position position_;
  const std::map<std::string, Table> tables_;
  const std::vector<std::unique_ptr<Connection>> connections_;
};

}  // namespace

Result<std::unique_ptr<replica::Snapshot>> OpenSnapshot(const StringMap& parameters,
                                                        const std::string& slot,
                                                        std::map<std::string, Table> tables,
                                                        size_t readers,
                                                        const std::stop_token& stop) {
  const auto exporter = LG_TRY(Connection::Open(parameters, /*replicates=*/true, stop));
  const std::string process = LG_TRY(exporter->Query("SELECT pg_backend_pid()")).at(0).at(0);
  const auto made =
      LG_TRY(exporter->Query(fmt::format(
                 "CREATE_REPLICATION_SLOT {}_{} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", slot,
                 process)))
          .at(0);
  std::vector<std::unique_ptr<Connection>> connections;
  while (connections.size() < readers) {
    connections.push_back(LG_TRY(Connection::Open(parameters, /*replicates=*/false, stop)));
    LG_TRY(
        connections.back()->Query(fmt::format("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
                                              "SET TRANSACTION SNAPSHOT '{}'; SAVEPOINT start",
                                              made.at(2))));
  }
  return std::make_unique<PostgresSnapshot>(PositionAt(ParseLsn(made.at(1))), std::move(tables),
                                            std::move(connections));
}

}  // namespace lakegate::sources::postgres
