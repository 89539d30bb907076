#include "sources/postgres/database.h"

#include <thread>
#include "base/clock.h"
#include "base/text.h"
#include "sources/postgres/pgoutput.h"
#include "sources/postgres/snapshot.h"

namespace lakegate::sources::postgres {
namespace {

using replica::Position;

constexpr int kOldestVersion = 13;
constexpr int kReadWaitMs = 50;
constexpr int64_t kConfirmEveryMs = 500;
constexpr int kSlotTries = 50;
constexpr auto kSlotPause = std::chrono::milliseconds(100);
constexpr std::string_view kInUse = "55006";

class PostgresStream final : public replica::ChangeStream {
 public:
  PostgresStream(std::unique_ptr<Connection> connection, MessageReader::Lookups lookups,
                 std::function<Result<Rows>()> ask_end)
      : connection_(std::move(connection)),
        reader_(std::move(lookups)),
        ask_end_(std::move(ask_end)) {}

  Status Read(replica::ChangeSink& sink) override {
    const auto message = LG_TRY(connection_->ReadCopy(kReadWaitMs));
    if (!message) return Fail(ErrorKind::kUnavailable, "PostgreSQL has ended the stream");
    if (message->empty()) return {};
    LG_TRY(reader_.Read(*message, sink));
    if (end_time_ms_ != 0 && reader_.read_lsn() >= end_lsn_)
      sink.Commit({}, std::exchange(end_time_ms_, 0));
    return {};
  }

  // It also asks how far the server has read, which moves the position while the tables are idle.
  Status Confirm(const Position& position) override {
    if (!HasPassed(confirm_at_)) return {};
    confirm_at_ = DeadlineIn(kConfirmEveryMs);
    if (end_time_ms_ == 0) {
      const std::vector<std::string> end = LG_TRY(ask_end_()).at(0);
      end_lsn_ = ParseLsn(end[0]);
      end_time_ms_ = ParseInteger(end[1]).value_or(0);
    }
    std::string message = "r";
    for (const uint64_t number : {LsnOf(position), LsnOf(position), LsnOf(position), uint64_t{0}}) {
      for (int shift = 56; shift >= 0; shift -= 8) message += static_cast<char>(number >> shift);
    }
    return connection_->WriteCopy(message + '\1');
  }

 private:
  const std::unique_ptr<Connection> connection_;
  MessageReader reader_;
  Deadline confirm_at_;
  // Where the log ended at some time. An idle stream that gets there is current as of then.
  const std::function<Result<Rows>()> ask_end_;
  uint64_t end_lsn_ = 0;
  int64_t end_time_ms_ = 0;
};

class Postgres final : public replica::Database {
 public:
  Postgres(const replica::Settings& settings, StringMap parameters, std::stop_token stop)
      : settings_(settings), parameters_(std::move(parameters)), stop_(std::move(stop)) {}

  std::string address() const override {
    return fmt::format("{}:{}/{}", parameters_.at("host"),
                       parameters_.contains("port") ? parameters_.at("port") : "5432",
                       parameters_.at("dbname"));
  }

  Status Check() override {
    const auto row =
        LG_TRY(Query("SELECT current_setting('wal_level'), pg_is_in_recovery(), "
                     "current_setting('track_counts'), "
                     "current_setting('max_replication_slots')::int - (SELECT count(*) FROM "
                     "pg_replication_slots WHERE NOT starts_with(slot_name, $1)), "
                     "has_database_privilege(current_database(), 'CREATE'), "
                     "quote_ident(current_database()), quote_ident(current_user), "
                     "current_setting('max_replication_slots')::int + 10, "
                     "current_setting('synchronous_standby_names') ~* '[*]|\\mlakegate\\M'",
                     {names_.slot}))
            .at(0);
    if (connection_->version() < kOldestVersion)
      return Invalid("it needs PostgreSQL {} or later", kOldestVersion);
    if (row[1] == "t") return Invalid("the database is a standby; name its primary");
    if (row[8] == "t")
      return Invalid(
          "commits would wait for this source as for a standby; run ALTER SYSTEM SET "
          "synchronous_standby_names with the standbys' own names");
    std::vector<std::string> mends;
    if (row[0] != "logical") mends.emplace_back("ALTER SYSTEM SET wal_level = logical;");
    if (row[2] != "on") mends.emplace_back("ALTER SYSTEM SET track_counts = on;");
    if (ParseInteger(row[3]) < 2)
      mends.push_back(fmt::format("ALTER SYSTEM SET max_replication_slots = {};", row[7]));
    const bool needs_restart = !mends.empty();
    if (row[4] != "t")
      mends.push_back(fmt::format("GRANT CREATE ON DATABASE {} TO {};", row[5], row[6]));
    const auto replication = Connection::Open(parameters_, /*replicates=*/true, stop_);
    if (!replication && replication.error().message.contains("ALTER ROLE"))
      mends.push_back(fmt::format("ALTER ROLE {} REPLICATION;", row[6]));
    if (mends.empty()) return replication.transform([](const auto&) {});
    return Invalid("PostgreSQL is not ready to be replicated; run {}{}", Join(mends, " "),
                   needs_restart ? " and restart it" : "");
  }

  Status CheckTables() override {
    LG_TRY(ReadCatalog(""));
    return CheckChoice(Chosen(""), settings_.tables);
  }

  Result<Position> Start() override {
    LG_TRY(Release());
    // Decoding looks the publications up as of each change, so they must be older than the slot.
    const std::string options =
        connection_->version() >= 18
            ? "publish_via_partition_root, publish_generated_columns = stored"
            : "publish_via_partition_root";
    LG_TRY(
        Query(fmt::format("CREATE PUBLICATION {0} WITH ({2}); CREATE PUBLICATION {1} WITH (publish "
                          "= 'insert, truncate', {2})",
                          names_.all_changes, names_.inserts, options)));
    // From release 17 on, standbys can keep the slot for a failover.
    const char* failover = connection_->version() >= 17 ? ", failover => true" : "";
    return PositionAt(ParseLsn(
        LG_TRY(Query(fmt::format(
                         "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput'{})",
                         failover),
                     {names_.slot}))
            .at(0)
            .at(0)));
  }

  Status Release() override {
    const Status released = WithSlotFree(
        [&]() -> Status {
          LG_TRY(
              Query("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE "
                    "slot_name = $1",
                    {names_.slot}));
          LG_TRY(Query(fmt::format("DROP PUBLICATION IF EXISTS {}, {}", names_.all_changes,
                                   names_.inserts)));
          return {};
        },
        connection_);
    if (released) return {};
    return Fail(ErrorKind::kUnavailable,
                "{0}. The slot keeps the database's log until someone runs SELECT "
                "pg_drop_replication_slot('{1}'); DROP PUBLICATION {1}, {2};",
                released.error().message, names_.slot, names_.inserts);
  }

  Result<std::optional<int64_t>> HeldLogBytes() override {
    const Rows rows = LG_TRY(Query(
        "SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name = $1",
        {names_.slot}));
    return rows.empty() ? std::nullopt : ParseInteger(rows[0][0]);
  }

  Result<std::vector<replica::SourceTable>> Survey(const std::string& origin) override {
    LG_TRY(ReadCatalog(origin));
    std::map<std::string, std::string> refusals;
    bool has_changed = false;
    for (const auto& [name, table] : tables_) {
      if (!origin.empty() && name != origin) continue;
      const Result<bool> published = Publish(table);
      if (!published) refusals[name] = published.error().message;
      has_changed = has_changed || published.value_or(false);
    }
    if (has_changed) LG_TRY(ReadCatalog(origin));
    for (auto& [name, table] : tables_) {
      // A table that has just appeared waits for the next survey.
      const bool is_left_out = !table.wanted_publication.empty() &&
                               !std::ranges::contains(table.publications, table.wanted_publication);
      if (table.source.obstacle.empty() && is_left_out)
        table.source.obstacle = "it is not published yet. " + refusals[name];
    }
    return Chosen(origin);
  }

  Result<std::unique_ptr<replica::Snapshot>> OpenSnapshot(
      std::span<const replica::SourceTable> /*tables*/, size_t readers) override {
    return postgres::OpenSnapshot(parameters_, names_.slot, tables_, readers, stop_);
  }

  Result<std::unique_ptr<replica::ChangeStream>> OpenStream(const Position& after) override {
    const uint64_t lsn = LsnOf(after);
    auto connection = LG_TRY(Connection::Open(parameters_, /*replicates=*/true, stop_));
    LG_TRY(WithSlotFree(
        [&]() -> Status {
          LG_TRY(CheckSlot(lsn));
          return connection->StartCopy(fmt::format(
              "START_REPLICATION SLOT {} LOGICAL {:X}/{:X} (proto_version '1', publication_names "
              "'{},{}')",
              names_.slot, lsn >> 32, lsn & UINT32_MAX, names_.all_changes, names_.inserts));
        },
        connection));
    return std::make_unique<PostgresStream>(
        std::move(connection),
        MessageReader::Lookups{std::bind_front(&Postgres::IsBytes, this),
                               std::bind_front(&Postgres::OriginOfOid, this)},
        [this] {
          return Query(
              "SELECT pg_current_wal_flush_lsn(), (extract(epoch FROM now()) * 1000)::bigint");
        });
  }

 private:
  Result<Rows> Query(const std::string& statements, const std::vector<std::string>& values = {}) {
    LG_TRY(Connect());
    return connection_->Query(statements, values);
  }

  Status Connect() {
    if (connection_ == nullptr)
      connection_ = LG_TRY(Connection::Open(parameters_, /*replicates=*/false, stop_));
    return {};
  }

  Status ReadCatalog(const std::string& origin) {
    LG_TRY(Connect());
    std::vector<Table> tables = LG_TRY(catalog_.Read(*connection_, origin));
    std::erase_if(tables_,
                  [&](const auto& item) { return origin.empty() || item.first == origin; });
    for (Table& table : tables) tables_[table.source.origin] = std::move(table);
    return {};
  }

  std::vector<replica::SourceTable> Chosen(const std::string& origin) const {
    std::vector<replica::SourceTable> chosen;
    for (const auto& [name, table] : tables_) {
      if (table.is_chosen && (origin.empty() || name == origin)) chosen.push_back(table.source);
    }
    return chosen;
  }

  // Gives whether it changed a publication.
  Result<bool> Publish(const Table& table) {
    std::string statements;
    for (const std::string& publication : table.publications) {
      if (publication != table.wanted_publication)
        statements += fmt::format("ALTER PUBLICATION {} DROP TABLE {};", publication, table.Only());
    }
    if (table.source.obstacle.empty() && !table.wanted_publication.empty() &&
        !std::ranges::contains(table.publications, table.wanted_publication))
      statements +=
          fmt::format("ALTER PUBLICATION {} ADD TABLE {};", table.wanted_publication, table.Only());
    if (statements.empty()) return false;
    LG_TRY(Query("SET LOCAL lock_timeout = 1500;" + statements));
    return true;
  }

  Status CheckSlot(uint64_t lsn) {
    const Rows slots = LG_TRY(Query(
        "SELECT confirmed_flush_lsn, wal_status, pg_current_wal_lsn(), (SELECT count(*) FROM "
        "pg_publication WHERE pubname IN ($1, $2)), "
        "to_json(s) ->> 'invalidation_reason' FROM pg_replication_slots s WHERE slot_name = $1",
        {names_.slot, names_.inserts}));
    const char* why = slots.empty() ? "is gone"
                      : slots[0][1] == "lost" || !slots[0][4].empty()
                          ? "has lost the log that it needs; see max_slot_wal_keep_size"
                      : ParseLsn(slots[0][0]) > lsn ? "has moved past changes that the lake lacks"
                      : ParseLsn(slots[0][2]) < lsn
                          ? "is in a database that has lost changes which the lake has"
                      : slots[0][3] != "2" ? "has lost its publications"
                                           : nullptr;
    if (why == nullptr) return {};
    return Invalid(
        "the replication slot {} {}. The tables stay as they were; run `lakegate sources resync "
        "{}` to copy them again",
        names_.slot, why, settings_.name);
  }

  // An earlier session's process may still hold the slot. `user` is the connection that `use` uses.
  Status WithSlotFree(const std::function<Status()>& use, const std::unique_ptr<Connection>& user) {
    for (int tries = 1;; ++tries) {
      Status status = use();
      if (status || user == nullptr || user->error_code() != kInUse || tries == kSlotTries)
        return status;
      LG_TRY(Query(
          "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1",
          {names_.slot}));
      std::this_thread::sleep_for(kSlotPause);
    }
  }

  std::string OriginOfOid(int64_t oid) const {
    const auto found = std::ranges::find_if(
        tables_, [&](const auto& item) { return std::ranges::contains(item.second.oids, oid); });
    return found == tables_.end() ? "" : found->first;
  }

  Result<bool> IsBytes(int64_t oid) {
    constexpr int64_t kFirstUserOid = 16384;
    if (oid < kFirstUserOid) return oid == kByteaOid;
    return !LG_TRY(Query("SELECT FROM pg_type WHERE oid = $1 AND typoutput = 'byteaout'::regproc",
                         {std::to_string(oid)}))
                .empty();
  }

  const replica::Settings settings_;
  const StringMap parameters_;
  const std::stop_token stop_;
  const Names names_{settings_};
  Catalog catalog_{settings_};
  std::unique_ptr<Connection> connection_;
  std::map<std::string, Table> tables_;
};

}  // namespace

Result<std::unique_ptr<replica::Database>> OpenDatabase(const replica::Settings& settings,
                                                        std::stop_token stop) {
  return std::make_unique<Postgres>(settings, LG_TRY(ParseUrl(settings.url)), std::move(stop));
}

}  // namespace lakegate::sources::postgres
