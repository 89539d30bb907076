#include "table/engine/request.h"

#include "iceberg/table_editor.h"
#include "table/engine/past_commits.h"
#include "table/stranding.h"
#include "table/summary.h"

namespace lakegate::table {
namespace {

constexpr size_t kMaxSnapshots = 1000;
constexpr int64_t kMemoryWaitMs = 10 * kSecondMs;

// Null if the parent is unknown or its list is gone.
Result<ListPtr> ParentList(Environment& env, const TableVersion& table,
                           std::optional<int64_t> parent_id,
                           std::span<const SentSnapshot> earlier) {
  if (!parent_id) return std::make_shared<iceberg::ManifestList>();
  for (const SentSnapshot& sent : earlier) {
    if (sent.snapshot.id == parent_id) return sent.sent_list;
  }
  const iceberg::SnapshotPtr parent = LG_TRY(RecallSnapshot(env, table, *parent_id));
  if (parent == nullptr) return nullptr;
  Result<ListPtr> list = env.manifests.List(parent->manifest_list);
  return FailedWith(list, ErrorKind::kNotFound) ? nullptr : list;
}

}  // namespace

Status Request::ChooseRebase(std::string_view choice, std::string_view where) {
  if (choice != "off" && choice != "appends")
    return Invalid("{} can only be off or appends", where);
  (choice == "off" ? rebase_off_ : vouches_for_appends_) = true;
  return {};
}

Result<Request> Request::Parse(const Json& body, std::string_view rebase) {
  if (Member(body, "updates") == nullptr) return Invalid("'updates' is missing");
  Request request;
  if (!rebase.empty()) LG_TRY(request.ChooseRebase(rebase, "the Lakegate-Rebase header"));
  for (const Json& requirement : *LG_TRY(GetArray(body, "requirements"))) {
    LG_TRY(WithContext(Get<std::string>(requirement, "type"), "requirement"));
    request.requirements_.push_back(requirement);
  }
  for (const Json& update : *LG_TRY(GetArray(body, "updates"))) {
    request.actions_.push_back(LG_TRY(WithContext(Get<std::string>(update, "action"), "update")));
    if (request.actions_.back() != "add-snapshot") {
      request.updates_.push_back(update);
      continue;
    }
    request.updates_.emplace_back();
    auto snapshot = LG_TRY(WithContext(
        iceberg::SnapshotFromJson(*LG_TRY(GetObject(update, "snapshot"))), "add-snapshot"));
    // Readers trust what the server says in a summary, so an engine may not say it.
    std::erase_if(snapshot.summary, [](const auto& item) {
      return item.first.starts_with("lakegate.") && item.first != kRebaseProperty;
    });
    if (const auto mode = snapshot.summary.find(kRebaseProperty); mode != snapshot.summary.end())
      LG_TRY(request.ChooseRebase(mode->second, fmt::format("in a summary, {}", kRebaseProperty)));
    request.snapshots_.push_back(std::move(snapshot));
  }
  if (request.snapshots_.size() > kMaxSnapshots) {
    return Fail(ErrorKind::kTooLarge, "a commit may add at most {} snapshots", kMaxSnapshots);
  }
  return request;
}

void Request::Sign(std::string_view principal) {
  for (iceberg::Snapshot& snapshot : snapshots_) {
    if (!snapshot.summary.empty() && !principal.empty())
      snapshot.summary.emplace(kAuthorKey, principal);
  }
}

bool Request::Has(std::string_view action) const { return std::ranges::contains(actions_, action); }

bool Request::creates_table() const {
  return std::ranges::any_of(
      requirements_, [](const Json& r) { return Get<std::string>(r, "type") == "assert-create"; });
}

bool Request::MayChangeRules() const {
  return Has("set-current-schema") || Has("set-properties") || Has("remove-properties");
}

bool Request::MayStrandRows(const iceberg::TableMetadata& table) const {
  if (!MayChangeRules()) return false;
  iceberg::TableMetadata changed = table;
  iceberg::TableEditor editor(changed);
  for (const auto& [action, update] : std::views::zip(actions_, updates_)) {
    const bool matters = action.ends_with("-schema") || action.ends_with("-properties") ||
                         action == "upgrade-format-version";
    if (matters && !editor.Apply(update)) return false;  // The commit will be refused.
  }
  return WhyRowsAreStranded(table, changed).has_value();
}

std::optional<int64_t> Request::snapshot_id() const {
  return snapshots_.empty() ? std::nullopt : std::optional(snapshots_[0].id);
}

std::optional<int64_t> Request::claim() const {
  if (!snapshots_.empty()) return snapshot_id();
  for (const auto& [action, update] : std::views::zip(actions_, updates_)) {
    if (action == "set-snapshot-ref")
      return GetOptional<int64_t>(update, "snapshot-id").value_or(std::nullopt);
  }
  return std::nullopt;
}

std::string Request::assigned_uuid() const {
  for (const auto& [action, update] : std::views::zip(actions_, updates_)) {
    if (action == "assign-uuid") return Get<std::string>(update, "uuid").value_or("");
  }
  return "";
}

std::string Request::assigned_location() const {
  std::string location;
  for (const auto& [action, update] : std::views::zip(actions_, updates_)) {
    if (action == "set-location") location = Get<std::string>(update, "location").value_or("");
  }
  return location;
}

Author Request::AuthorOfAppends(const Settings& settings, std::string_view library) const {
  if (vouches_for_appends_ || settings.rebase >= RebaseMode::kAppends) return Author::kBlind;
  for (const iceberg::Snapshot& snapshot : snapshots_) {
    if (snapshot.operation() != iceberg::kAppend) continue;
    if (const Author author = AuthorOf(snapshot.summary, library); author != Author::kBlind)
      return author;
  }
  return Author::kBlind;
}

bool Request::IsFromSqlEngine(std::string_view library) const {
  return std::ranges::any_of(snapshots_, [&](const iceberg::Snapshot& snapshot) {
    return AuthorOf(snapshot.summary, library) == Author::kSqlEngine ||
           (snapshot.summary.contains("spark.app.id") && MarkersOf(snapshot.summary).empty());
  });
}

Result<bool> Request::HasLanded(Environment& env, const TableVersion& table) const {
  if (snapshots_.empty()) return creates_table() && assigned_uuid() == table.metadata.uuid;
  return env.database.Read([&](state::Sql& sql) -> Result<bool> {
    size_t landed = 0;
    for (const iceberg::Snapshot& snapshot : snapshots_) {
      const auto logged = LG_TRY(FindCommit(sql, table.id, snapshot.id));
      // The table may know a snapshot that is older than its log.
      const iceberg::SnapshotPtr kept = logged ? nullptr : table.metadata.FindSnapshot(snapshot.id);
      if (!logged && !kept) continue;
      if (logged ? logged->sent_list != snapshot.manifest_list
                 : kept->manifest_list != snapshot.manifest_list) {
        return Invalid("Snapshot already exists for id: {}", snapshot.id);
      }
      ++landed;
    }
    if (landed > 0 && landed < snapshots_.size())
      return Invalid("some of these snapshots exist already");
    return landed > 0;
  });
}

Status Request::Prepare(Environment& env, const TableVersion& table, MemoryBudget& budget) {
  const auto memory = std::make_shared<MemoryClaim>(budget, kMemoryWaitMs);
  for (const iceberg::Snapshot& snapshot : snapshots_) {
    ListPtr parent_list = LG_TRY(ParentList(env, table, snapshot.parent_id, sent_));
    sent_.push_back(LG_TRY(ReadSentSnapshot(env, table.metadata, snapshot, std::move(parent_list),
                                            bounds_ ? &*bounds_ : nullptr, memory)));
  }
  return {};
}

std::vector<iceberg::Snapshot> Request::CountedSnapshots() const {
  std::vector<iceberg::Snapshot> counted;
  for (const SentSnapshot& sent : sent_) {
    const auto [added, removed] = sent.difference.Count();
    StringMap& summary = counted.emplace_back(sent.snapshot.id).summary;
    summary["operation"] = sent.snapshot.operation();
    Counts::SetChanges(added, removed, summary);
  }
  return counted;
}

Request::Effect Request::effect() const {
  bool sets_main = false;
  for (const auto& [action, update] : std::views::zip(actions_, updates_)) {
    if (!action.ends_with("-snapshot-ref") ||
        Get<std::string>(update, "ref-name") != iceberg::kMainBranch)
      continue;
    const int64_t target = Get<int64_t>(update, "snapshot-id").value_or(-1);
    if (!std::ranges::contains(snapshots_, target, &iceberg::Snapshot::id))
      return Effect::kSweepsRows;
    sets_main = true;
  }
  Effect effect = Effect::kKeepsRows;
  for (const SentSnapshot& sent : sent_) {
    if (!sets_main || sent.snapshot.operation() == iceberg::kReplace) continue;
    if (sent.is_append()) {
      effect = std::max(effect, appends_may_be_merges_ ? Effect::kChangesRows : Effect::kAddsRows);
      continue;
    }
    const bool keeps_nothing =
        std::ranges::none_of(*sent.sent_list, [&](const iceberg::ManifestFile& manifest) {
          return !manifest.holds_deletes &&
                 (manifest.existing_files != 0 ||
                  (manifest.added_files != 0 && manifest.added_snapshot_id != sent.snapshot.id));
        });
    if (keeps_nothing || sent.snapshot.summary.contains("replace-partitions"))
      return Effect::kSweepsRows;
    effect = Effect::kChangesRows;
  }
  return effect;
}

}  // namespace lakegate::table
