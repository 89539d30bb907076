#include "sources/replica/replicas.h"

#include <set>
#include "access/limiter.h"
#include "base/log.h"
#include "base/text.h"
#include "ingest/declared_columns.h"
#include "scan/changes.h"
#include "table/summary.h"

namespace lakegate::sources::replica {
namespace {

using ReplicaStatus = state::Replica::Status;

constexpr auto kLinger = std::chrono::milliseconds(200);
// How often the position is stored while it moves without changes.
constexpr auto kIdleLinger = std::chrono::seconds(1);
constexpr int64_t kMaxHeldBytes = 32 * kMiB;
constexpr size_t kMaxTablesAtOnce = 256;

// Moves the source back to `rewind`, and lets the copied tables stream. The tables that were
// streaming have the changes since then already, so each gets a position of its own.
Status Rewind(state::Sql& sql, const std::string& source, state::Replication& replication) {
  const Position reached = LG_TRY(Position::Parse(replication.position));
  for (auto& [origin, replica] : LG_TRY(ListReplicas(sql, source))) {
    if (replica.status == ReplicaStatus::kCopied) {
      replica.status = ReplicaStatus::kStreaming;
    } else if (replica.status == ReplicaStatus::kStreaming &&
               replication.position != replication.rewind) {
      Position own = LG_TRY(Position::Parse(replica.position));
      own.Add(reached);
      replica.position = own.ToText();
    } else {
      continue;
    }
    LG_TRY(SaveReplica(sql, source, origin, replica));
  }
  replication.position = std::exchange(replication.rewind, "");
  return {};
}

}  // namespace

Replicas::Replicas(const Context& context, Database& database, Progress& progress)
    : context_(context),
      database_(database),
      progress_(progress),
      max_held_bytes_(std::min(kMaxHeldBytes, context.services.memory_bytes / 8)) {}

Result<std::unique_ptr<Replicas>> Replicas::Open(const Context& context, Database& database,
                                                 Progress& progress) {
  state::Database& state = context.env().database;
  const std::string& source = context.settings.name;
  const bool is_new =
      LG_TRY(state.Read(std::bind_front(&Context::Fence, &context))).position.empty();
  std::string position = is_new ? LG_TRY(database.Start()).ToText() : "";
  std::map<std::string, state::Replica> records;
  LG_TRY(
      state.Write(context.Editing([&](state::Sql& sql, state::Replication& replication) -> Status {
        if (is_new) replication.position = position;
        if (!replication.rewind.empty()) LG_TRY(Rewind(sql, source, replication));
        position = replication.position;
        records = LG_TRY(ListReplicas(sql, source));
        return {};
      })));
  std::unique_ptr<Replicas> replicas(new Replicas(context, database, progress));
  replicas->position_ = replicas->durable_ = LG_TRY(Position::Parse(position));
  for (const auto& [origin, record] : records)
    replicas->tables_[origin] = {record, {}, LG_TRY(Position::Parse(record.position))};
  return replicas;
}

Status Replicas::Mark(const std::string& origin, Table& table, ReplicaStatus status,
                      std::string_view reason) {
  if (table.record.status == status && table.record.reason == reason) return {};
  if (table.is_streaming())
    LogInfo("source {} stops streaming {}: {}", context_.settings.name, Printable(origin),
            Printable(reason));
  table.buffer = nullptr;
  table.record.status = status;
  table.record.reason = reason;
  return context_.env().database.Write(context_.Saving(origin, table.record));
}

Status Replicas::Settle(const std::string& origin, Status status) {
  if (!FailedWith(status, ErrorKind::kInvalid) && !FailedWith(status, ErrorKind::kTooLarge) &&
      !FailedWith(status, ErrorKind::kUnprocessable))
    return status;
  return Mark(origin, tables_.at(origin), ReplicaStatus::kStale, status.error().message);
}

Result<table::TablePtr> Replicas::Load(const Table& table) const {
  table::TablePtr found =
      LG_TRY(context_.services.gateway.Find(context_.NameOf(table.record.name)));
  if (found == nullptr || found->id != table.record.table_id)
    return Invalid("its table in the lake was dropped or renamed");
  return found;
}

Status Replicas::Follow(const std::string& origin, Table& table) {
  const std::string shape = ShapeOf(table.source);
  if (shape == table.record.shape) return {};
  if (const auto why = WhyStale(table.record.shape, table.source)) return Invalid("{}", *why);
  std::vector<iceberg::Field> added;
  const std::vector<std::string> names = ColumnNames(table.source);
  for (size_t i = WidthOf(table.record.shape); i < names.size(); ++i)
    added.push_back({0, names[i], table.source.columns[i].type});
  ingest::Gateway& gateway = context_.services.gateway;
  LG_TRY(ingest::DeclareColumns(gateway.tables(), gateway.committer(),
                                context_.NameOf(table.record.name), LG_TRY(Load(table)), added));
  if (table.buffer != nullptr) LG_TRY(OpenBuffer(table));
  table.record.shape = shape;
  return context_.env().database.Write(context_.Saving(origin, table.record));
}

Status Replicas::WatchWriters(const std::string& origin, Table& table) {
  const table::TablePtr lake = LG_TRY(Load(table));
  const std::string& source = context_.settings.name;
  state::Replica& record = table.record;
  iceberg::SnapshotPtr snapshot = lake->metadata.current_snapshot();
  if (snapshot == nullptr || !record.reason.empty()) return {};

  const int64_t head_sequence = snapshot->sequence_number;
  bool is_changed = head_sequence < table.head_sequence;
  for (; !is_changed && snapshot != nullptr &&
         snapshot->sequence_number > std::max(record.own_sequence, table.head_sequence);
       snapshot = lake->metadata.FindSnapshot(snapshot->parent_id.value_or(-1))) {
    const bool keeps_rows = snapshot->operation() == iceberg::kReplace ||
                            snapshot->summary.contains(scan::kSameRowsKey) ||
                            snapshot->summary.contains(table::kFoldedCommitsKey);
    is_changed =
        !keeps_rows && table::SummaryText(*snapshot, table::kAuthorKey) != AuthorOfSource(source);
  }
  table.head_sequence = head_sequence;
  if (!is_changed) return {};
  record.reason =
      fmt::format("someone else has changed its rows; run `lakegate sources resync {} {}`", source,
                  record.name);
  return context_.env().database.Write(context_.Saving(origin, record));
}

Status Replicas::Survey(const std::string& origin) {
  std::set<std::string> found;
  for (SourceTable& source : LG_TRY(database_.Survey(origin))) {
    const std::string name = *found.insert(source.origin).first;
    Table& table = tables_[name];
    table.source = std::move(source);
    table.record.name = table.source.name;
    if (table.is_being_copied) continue;
    if (!table.source.obstacle.empty()) {
      LG_TRY(Mark(name, table, ReplicaStatus::kBlocked, table.source.obstacle));
    } else if (table.is_streaming()) {
      LG_TRY(Settle(name, Follow(name, table).and_then([&] { return WatchWriters(name, table); })));
    } else if (table.record.status != ReplicaStatus::kStale || table.record.reason.empty()) {
      LG_TRY(Mark(name, table, ReplicaStatus::kStale, "it is new"));
    }
  }
  for (auto& [name, table] : tables_) {
    if (found.contains(name) || table.is_being_copied || (!origin.empty() && name != origin))
      continue;
    LG_TRY(Mark(name, table, ReplicaStatus::kDropped,
                "the source no longer has it; its last rows stay in the lake"));
  }
  return {};
}

Status Replicas::Begin(const Position& transaction) {
  if (transaction_) return Fail(ErrorKind::kUnavailable, "a transaction of the log does not end");
  if (arrive_ && !goal_.Covers(transaction)) LG_TRY(Arrive());
  transaction_ = transaction;
  return {};
}

void Replicas::Commit(const Position& end, int64_t time_ms) {
  transaction_.reset();
  position_.Add(end);
  time_ms_ = std::max(time_ms_, time_ms);
}

bool Replicas::Wants(const std::string& origin) {
  const auto found = tables_.find(origin);
  return transaction_ && found != tables_.end() && found->second.is_streaming() &&
         !found->second.position.Covers(*transaction_) && !position_.Covers(*transaction_);
}

Status Replicas::Declare(const std::string& origin, std::span<const SourceColumn> columns) {
  // The catalog is at least as new as the stream, so it shows any change that came before these
  // rows.
  LG_TRY(Survey(origin));
  const auto is_same = [](const SourceColumn& a, const SourceColumn& b) {
    return a.name == b.name && a.source_type == b.source_type;
  };
  if (std::ranges::mismatch(columns, tables_.at(origin).source.columns, is_same).in1 ==
      columns.end())
    return {};
  return Doubt(origin, "its columns have changed");
}

Status Replicas::OpenBuffer(Table& table) const {
  const table::TablePtr lake = LG_TRY(Load(table));
  const iceberg::Schema& schema = lake->metadata.schema();
  auto builder = LG_TRY(
      RowBuilder::Make(LG_TRY(FieldsFor(table.source, schema)), lake->metadata.last_column_id + 1));
  if (table.buffer != nullptr) {
    table.buffer->Widen(std::move(builder));
  } else {
    table.buffer = std::make_shared<ChangeBuffer>(
        std::move(builder), context_.services.gateway.decode_resources().spool_directory);
  }
  table.buffer->set_may_have_rescued(schema.FindField(decode::kRescuedColumn) != nullptr);
  return {};
}

Status Replicas::Apply(const std::string& origin, Change change, Row before, Row after) {
  if (!Wants(origin)) return {};
  Table& table = tables_.at(origin);
  if (Status opened = table.buffer ? Status() : OpenBuffer(table); !opened)
    return Settle(origin, std::move(opened));
  const int64_t bytes = table.buffer->size_bytes();
  if (Status applied = table.buffer->Apply(change, before, after); !applied)
    return Settle(origin, std::move(applied));
  has_changes_ = true;
  held_bytes_ += table.buffer->size_bytes() - bytes;
  // Twice the size of a flush, so that only a large transaction goes to a file.
  if (held_bytes_ < max_held_bytes_) return {};
  for (const Table& each : std::views::values(tables_)) {
    if (each.buffer != nullptr) LG_TRY(each.buffer->Spill());
  }
  held_bytes_ = 0;
  has_spilled_ = true;
  return {};
}

Status Replicas::Doubt(const std::string& origin, std::string_view reason) {
  for (auto& [name, table] : tables_) {
    if ((origin.empty() || name == origin) && Wants(name))
      LG_TRY(Mark(name, table, ReplicaStatus::kStale, reason));
  }
  return {};
}

Result<ingest::Prepared> Replicas::Prepare(const Table& table) const {
  ingest::Gateway& gateway = context_.services.gateway;
  const catalog::TableName name = context_.NameOf(table.record.name);
  const table::TablePtr lake = LG_TRY(Load(table));
  if (table.buffer->has_rescued())
    LG_TRY(ingest::DeclareColumns(
        gateway.tables(), gateway.committer(), name, lake,
        {{0, std::string(decode::kRescuedColumn), {iceberg::TypeId::kString}}}));
  table.buffer->Seal();
  StringSource nothing("");
  ingest::Prepared prepared = LG_TRY(gateway.Prepare(
      name, nothing, {.size_bytes = table.buffer->size_bytes(), .batches = table.buffer},
      {.name = context_.settings.type, .producer = context_.settings.name}));
  if (prepared.table() == nullptr || prepared.table()->id != lake->id)
    return Invalid("its table in the lake was replaced");
  return prepared;
}

Status Replicas::Flush() {
  const std::string& source = context_.settings.name;
  const access::Meters meters = context_.services.limiter.Find("", {&context_.settings.space, 1});
  if (const auto why = has_changes_ ? meters.WhyFull() : std::nullopt)
    return Fail(ErrorKind::kOverloaded, "{}", *why);
  // A table's changes take one ticket, so readers see all of them or none. If the tables are too
  // many for one transaction, the earlier ones get a position of their own.
  auto next = tables_.begin();
  for (bool is_last = false; !is_last && position_ != durable_;) {
    std::vector<ingest::Prepared> prepared;
    std::map<std::string, state::Replica> records;
    int64_t bytes = 0;
    for (; next != tables_.end() && bytes < max_held_bytes_ && prepared.size() < kMaxTablesAtOnce;
         ++next) {
      auto& [origin, table] = *next;
      if (table.buffer == nullptr) continue;
      Result<ingest::Prepared> rows = Prepare(table);
      if (!rows) {
        LG_TRY(Settle(origin, std::unexpected(rows.error())));
        continue;
      }
      bytes += std::exchange(table.buffer, nullptr)->size_bytes();
      prepared.push_back(*std::move(rows));
      table.position.Add(position_);
      table.record.position = table.position.ToText();
      records[origin] = table.record;
    }
    is_last = next == tables_.end();
    const state::Step advance =
        context_.Editing([&](state::Sql& sql, state::Replication& replication) -> Status {
          if (is_last) replication.position = position_.ToText();
          for (const auto& [origin, record] : records) {
            if (!is_last) LG_TRY(SaveReplica(sql, source, origin, record));
          }
          return {};
        });
    Result<ingest::Acknowledgement> accepted = context_.services.gateway.Accept(
        prepared, {.sender = {.author = AuthorOfSource(source)}, .also = advance});
    if (!accepted) return Fail(ErrorKind::kUnavailable, "{}", accepted.error().message);
    progress_.rows += accepted->rows;
    meters.CountBytes(bytes);
  }
  durable_ = position_;
  has_changes_ = has_spilled_ = false;
  held_bytes_ = 0;
  flushed_at_ = DeadlineIn(0);
  progress_.current_as_of_ms = std::max(progress_.current_as_of_ms.load(), time_ms_);
  return {};
}

Status Replicas::HoldPosition() {
  held_ = durable_;
  return context_.env().database.Write(
      context_.Editing([&](state::Sql&, state::Replication& replication) {
        replication.rewind = durable_.ToText();
        return Status();
      }));
}

void Replicas::CallAt(Position position, std::function<Status()> arrive) {
  goal_ = std::move(position);
  arrive_ = std::move(arrive);
}

Status Replicas::Arrive() {
  LG_TRY(Flush());
  return std::exchange(arrive_, nullptr)();
}

Status Replicas::BetweenTransactions() {
  if (arrive_ && position_.Covers(goal_)) return Arrive();
  const bool is_due = has_spilled_ || held_bytes_ >= max_held_bytes_ / 2 ||
                      HasPassed(flushed_at_ + (has_changes_ ? kLinger : kIdleLinger));
  return is_due ? Flush() : Status();
}

}  // namespace lakegate::sources::replica
