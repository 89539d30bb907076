#include "gc/reconcile.h"

#include "base/text.h"
#include "catalog/names.h"
#include "gc/losses.h"
#include "gc/verify.h"
#include "ingest/transaction/transaction_commit.h"
#include "scan/row_counter.h"
#include "state/files.h"
#include "state/garbage.h"
#include "state/spares.h"
#include "state/staging.h"
#include "state/transactions.h"
#include "storage/uri.h"
#include "table/borrowing.h"
#include "table/schemas.h"

namespace lakegate::gc {
namespace {

using state::Hold;
using state::Sql;
using storage::CanonicalUri;
using table::TableVersion;

constexpr int64_t kCommitUnderWayMs = kMinuteMs;
constexpr int64_t kMaxTickets = 100'000;
constexpr std::string_view kDeadLettersSuffix = "_dead_letters";

// Counts the head's snapshots since the restore that changed rows, or whose parent has expired and
// may have changed rows.
int64_t CountOwnSnapshots(const Losses& losses) {
  if (!losses.head || !losses.newest) return 0;
  const iceberg::TableMetadata& head = losses.head->metadata;
  const iceberg::TableMetadata& lost = losses.newest->metadata;
  // A snapshot's time comes from its writer's clock, so it only settles what the base leaves open.
  const auto is_shared = [&](int64_t id) {
    if (lost.FindSnapshot(id)) return true;
    const iceberg::SnapshotPtr old = (losses.base ? losses.base->metadata : head).FindSnapshot(id);
    return old && old->timestamp_ms <= lost.last_updated_ms;
  };
  return std::ranges::count_if(head.snapshots, [&](const iceberg::SnapshotPtr& snapshot) {
    if (is_shared(snapshot->id)) return false;
    const std::optional<int64_t> parent = snapshot->parent_id;
    return snapshot->operation() != iceberg::kReplace ||
           (parent && !head.FindSnapshot(*parent) && !is_shared(*parent));
  });
}

Json Describe(const Context& context, const TableVersion& table) {
  const iceberg::SnapshotPtr current = table.metadata.current_snapshot();
  const scan::RowCount rows =
      scan::RowCounter(context.store(), context.manifests, table.metadata).Count(current);
  return {{"metadata-location", table.metadata_location},
          {"updated-ms", table.metadata.last_updated_ms},
          {"current-snapshot-id", current ? Json(current->id) : Json()},
          {"rows", scan::JsonOrNull(rows)}};
}

// The metadata files would otherwise look like another restore. The collector spares any file that
// the table names.
Status GiveUp(Sql& sql, const Context& context, const TableVersion& kept,
              const std::vector<std::string>& metadata_files) {
  if (!kept.settings.cleans_up()) return {};
  const int64_t due_ms = context.NowMs() + kept.settings.delete_after_ms;
  for (const std::string& uri : metadata_files) {
    if (VersionOf(uri) > VersionOf(kept.metadata_location))
      LG_TRY(RecordDeadFile(sql, kept.id, uri, due_ms));
  }
  return {};
}

// A staged object is deleted once its rows are published, so the rows of these tickets are in the
// lost history.
Result<std::vector<state::Ticket>> TicketsWithoutObjects(const Context& context, int64_t table_id) {
  std::vector<state::Ticket> published;
  for (const bool set_aside : {false, true}) {
    for (state::Ticket& ticket : LG_TRY(context.database().Read(
             [&](Sql& sql) { return ListTickets(sql, table_id, set_aside, kMaxTickets); }))) {
      const auto object = context.store().Open(ticket.uri);
      if (FailedWith(object, ErrorKind::kUnavailable)) return std::unexpected(object.error());
      if (FailedWith(object, ErrorKind::kNotFound)) published.push_back(std::move(ticket));
    }
  }
  return published;
}

// Why the state's current snapshot cannot be read whole, or nothing if it can.
Result<std::optional<std::string>> FindDamage(const Context& context, const TableVersion& head) {
  const iceberg::SnapshotPtr current = head.metadata.current_snapshot();
  if (current == nullptr) return std::nullopt;
  const Json report = LG_TRY(Verify(context, head.id));
  for (const Json& problem : report.at("problems")) {
    // Verify names the last snapshot that a file harms, which may be on a branch.
    const auto id = Get<int64_t>(problem, "snapshot-id");
    const iceberg::SnapshotPtr harmed = id ? head.metadata.FindSnapshot(*id) : nullptr;
    if (harmed != nullptr && harmed->timestamp_ms >= current->timestamp_ms)
      return fmt::format("{}: {}", problem.value("file", ""), problem.value("problem", ""));
  }
  return std::nullopt;
}

// A source also writes the dead letters of its tables.
Result<std::optional<std::string>> FindSource(const Context& context, const state::Entry& entry,
                                              std::string_view uuid) {
  catalog::TableName fed{catalog::FromStored(entry.space), entry.name};
  if (fed.name.ends_with(kDeadLettersSuffix))
    fed.name.resize(fed.name.size() - kDeadLettersSuffix.size());
  return context.database().Read(
      [&](Sql& sql) { return FindSourceOf(sql, uuid, ToString(fed), entry.id); });
}

// The rows that adopting would take for published, although the newer version may lack them.
Result<std::vector<std::string>> FindDoubtfulRows(const Context& context,
                                                  const TableVersion& newest) {
  const std::vector<state::Ticket> tickets = LG_TRY(TicketsWithoutObjects(context, newest.id));
  std::vector<std::string> doubts;
  std::vector<state::Spare> spares;
  LG_TRY(context.database().Read([&](Sql& sql) -> Status {
    doubts.clear();
    spares = LG_TRY(ListSpares(sql, newest.id));
    for (const iceberg::SnapshotPtr& snapshot : newest.metadata.snapshots) {
      const auto id = snapshot->summary.find(ingest::kTransactionKey);
      if (id == snapshot->summary.end()) continue;
      const auto transaction = LG_TRY(FindTransaction(sql, id->second));
      if (transaction && transaction->status == state::TransactionStatus::kOpen)
        doubts.push_back(fmt::format("the open transaction '{}'", id->second));
    }
    return {};
  }));
  for (const state::Ticket& ticket : tickets) {
    const auto spare = std::ranges::find(spares, ticket.uri, &state::Spare::original);
    if (spare != spares.end() && context.store().Open(spare->uri))
      doubts.push_back(fmt::format("ticket {}, of which only a spare copy is left", ticket.number));
  }
  return doubts;
}

// The error names every harm, since `force` accepts them all at once.
Status CheckHarmless(const Context& context, const state::Entry& entry, const Losses& losses,
                     bool adopts) {
  std::vector<std::string> harms;
  if (adopts) {
    if (const int64_t own = CountOwnSnapshots(losses); own > 0) {
      harms.push_back(fmt::format(
          "Adopting would drop the rows of the snapshots made since the restore ({}): copy them "
          "first, or discard",
          own));
    }
    if (const auto source = LG_TRY(FindSource(context, entry, losses.newest->metadata.uuid))) {
      harms.push_back(fmt::format(
          "The source '{}' may feed this table, and reads again from the backup's position, "
          "so adopting would double its rows: discard, or first seek it past them",
          *source));
    }
    if (const auto doubts = LG_TRY(FindDoubtfulRows(context, *losses.newest)); !doubts.empty()) {
      harms.push_back(
          fmt::format("Adopting would give up rows that the newer version may lack: those of {}",
                      Excerpt(Join(doubts, "; "), 1000)));
    }
  } else if (const auto damage = LG_TRY(FindDamage(context, *losses.head))) {
    harms.push_back(fmt::format(
        "The state's version is damaged ({}), and the newer one may hold the only copy of those "
        "rows: adopt instead",
        *damage));
  }
  if (losses.staged_objects > 0) {
    harms.push_back(fmt::format(
        "Rows that may have been acknowledged after the backup are in no version, and their staged "
        "objects ({}) would be deleted: have their writers send them again",
        losses.staged_objects));
  }
  if (harms.empty()) return {};
  return Fail(ErrorKind::kConflict, "{}. To go on all the same, use force", Join(harms, ". "));
}

Status Adopt(const Context& context, const Hold& hold, const Losses& losses) {
  const TableVersion& newest = *losses.newest;
  const std::set<std::string> borrowed =
      LG_TRY(FilesOutsideItsFolder(context.env(), newest.metadata, newest.metadata_location));
  const std::vector<state::Ticket> published = LG_TRY(TicketsWithoutObjects(context, newest.id));
  std::vector<std::string> others = losses.metadata_files;
  others.append_range(LineOf(losses.head));
  // Each history may have given the same field id to a column of its own.
  const bool schemas_agree =
      !losses.head || std::ranges::any_of(newest.metadata.schemas, [&](const auto& schema) {
        const iceberg::Schema& lost = losses.head->metadata.schema();
        return schema.SameAs(lost) || table::OnlyAddsColumns(lost, schema);
      });

  return context.database().Write([&](Sql& sql) -> Status {
    LG_TRY(LiftHold(sql, hold));
    state::Entry entry = LG_TRY(GetEntry(sql, newest.id));
    const std::string expected =
        losses.head ? losses.head->metadata_location : entry.metadata_location;
    entry.location = CanonicalUri(newest.metadata.location);
    entry.metadata_location = newest.metadata_location;
    entry.is_self_contained = IsSelfContained(newest);
    ++entry.epoch;
    if (!LG_TRY(SwapPointer(sql, entry, expected)))
      return Fail(ErrorKind::kConflict, "the table changed meanwhile; try again");
    LG_TRY(RetireTickets(sql, newest.id, published));
    for (const iceberg::SnapshotPtr& snapshot : newest.metadata.snapshots) {
      const auto id = snapshot->summary.find(ingest::kTransactionKey);
      if (id == snapshot->summary.end()) continue;
      LG_TRY(
          NoteCommittedInTable(sql, id->second, newest.id, snapshot->id, snapshot->timestamp_ms));
    }
    if (!schemas_agree && !LG_TRY(ListStagedUris(sql, newest.id)).empty()) {
      return Fail(ErrorKind::kConflict,
                  "rows are staged under a schema that the newer version lacks; stop the table's "
                  "writers, and let those rows be published first");
    }
    for (const std::string& uri : borrowed) LG_TRY(BorrowFile(sql, newest.id, uri));
    return GiveUp(sql, context, newest, others);
  });
}

Status Discard(const Context& context, const Hold& hold, const Losses& losses) {
  return context.database().Write([&](Sql& sql) -> Status {
    LG_TRY(LiftHold(sql, hold));
    return GiveUp(sql, context, *losses.head, losses.metadata_files);
  });
}

}  // namespace

Result<Json> Reconcile(const Context& context, std::string_view warehouse, int64_t table_id,
                       Settlement settlement, bool force) {
  const state::Entry entry =
      LG_TRY(context.database().Read([&](Sql& sql) { return GetEntry(sql, table_id); }));
  std::optional<Hold> hold =
      LG_TRY(context.database().Read([&](Sql& sql) { return FindHold(sql, table_id); }));
  const bool was_held = hold.has_value();
  // A restore that went unnoticed still shows in the version numbers, until new commits pass them.
  // The last seconds are left out, since a commit under way looks the same as a lost commit.
  if (!hold) hold = Hold{table_id, entry.metadata_location, 0, context.NowMs() - kCommitUnderWayMs};
  Result<std::vector<Stray>> strays;
  if (hold->since_ms != 0) strays = FindStrays(context, warehouse);
  // A folder that cannot be listed must not keep every table held for good.
  if (!strays && force) strays.emplace();
  const Losses losses = LG_TRY(FindLosses(context, *hold, LG_TRY(std::move(strays))));
  Json report = {{"status", was_held ? "held" : (losses.is_empty() ? "level" : "behind")},
                 {"state", losses.head ? Describe(context, *losses.head) : Json()},
                 {"storage", losses.newest ? Describe(context, *losses.newest) : Json()},
                 {"lost-versions", losses.metadata_files.size()},
                 {"lost-staged-objects", losses.staged_objects},
                 {"snapshots-since-restore", CountOwnSnapshots(losses)}};
  if (settlement == Settlement::kNone || (!was_held && losses.is_empty())) return report;

  if (!was_held) LG_TRY(context.database().Write([&](Sql& sql) { return HoldTable(sql, *hold); }));
  const bool adopts = settlement == Settlement::kAdopt;
  if (adopts && !losses.newest)
    return Invalid("storage has no newer version of the table to adopt");
  if (!adopts && !losses.head)
    return Invalid("the state's version of the table is gone; adopt, or drop it");
  if (!force) LG_TRY(CheckHarmless(context, entry, losses, adopts));
  LG_TRY((adopts ? Adopt : Discard)(context, *hold, losses));
  report["status"] = adopts ? "adopted" : "discarded";
  return report;
}

}  // namespace lakegate::gc
