#include "base/text.h"
#include "iceberg/requirement.h"
#include "iceberg/table_editor.h"
#include "state/files.h"
#include "state/staging.h"
#include "table/borrowing.h"
#include "table/engine/rebase.h"
#include "table/engine/replay.h"
#include "table/engine/request.h"
#include "table/history_guard.h"
#include "table/snapshot_builder.h"
#include "table/stranding.h"
#include "table/summary.h"

namespace lakegate::table {

using iceberg::SnapshotPtr;

// One run of a request against a draft.
class Request::Application {
 public:
  Application(const Request& request, Draft& draft)
      : request_(request),
        draft_(draft),
        table_(draft.table()),
        editor_(table_),
        mode_(request.rebase_off_ ? RebaseMode::kOff : draft.settings().rebase) {}

  Status Run() {
    LG_TRY(CheckRequirements());
    std::optional<iceberg::TableMetadata> before;
    if (!draft_.is_new_table() && request_.MayChangeRules()) before = table_;

    const auto old_folders = Folders();
    const StringMap old_properties = request_.bounds_ ? table_.properties : StringMap();
    const std::set<std::string> old_statistics =
        request_.bounds_ ? StatisticsFiles(table_) : std::set<std::string>();
    const auto rewriting = table_.Property(kRewritingProperty);
    size_t next_delta = 0;
    for (size_t i = 0; i < request_.updates_.size(); ++i) {
      if (request_.actions_[i] == "add-snapshot") {
        // The server may write manifests for it, to wherever the table then points.
        LG_TRY(CheckBounds(old_properties, old_statistics));
        LG_TRY(AddSnapshot(next_delta++, i));
      } else if (rebased_branch_ && request_.actions_[i] == "set-snapshot-ref") {
        // The branch's retention settings may be newer than those that were sent.
        MoveBranch(table_, *rebased_branch_,
                   LG_TRY(Get<int64_t>(request_.updates_[i], "snapshot-id")));
      } else {
        if (request_.actions_[i] == "set-snapshot-ref") LG_TRY(CheckTarget(request_.updates_[i]));
        if (request_.actions_[i] == "remove-snapshots") LG_TRY(ExpireHistory(request_.updates_[i]));
        LG_TRY(editor_.Apply(request_.updates_[i]));
      }
    }
    LG_TRY(editor_.Finish());
    if (table_.Property(kRewritingProperty) != rewriting)
      return Invalid("only the server sets and removes {}", kRewritingProperty);
    LG_TRY(CheckBounds(old_properties, old_statistics));
    if (before && WhyRowsAreStranded(*before, table_)) RequireNothingStaged();
    return draft_.is_new_table() || Folders() == old_folders ? Status() : BorrowOldFiles();
  }

 private:
  std::array<std::optional<std::string>, 3> Folders() const {
    return {table_.location, table_.Property("write.data.path"),
            table_.Property("write.metadata.path")};
  }

  Status CheckBounds(const StringMap& old_properties,
                     const std::set<std::string>& old_statistics) const {
    const std::optional<Bounds>& bounds = request_.bounds_;
    if (!bounds) return {};
    LG_TRY(bounds->CheckPlacement(table_.location, old_properties, table_.properties));
    for (const std::string& path : StatisticsFiles(table_)) {
      if (!old_statistics.contains(path)) LG_TRY(bounds->CheckMetadataFile(path));
    }
    return {};
  }

  Status CheckTarget(const Json& update) const {
    const SnapshotPtr target =
        table_.FindSnapshot(Get<int64_t>(update, "snapshot-id").value_or(-1));
    if (target == nullptr) return {};
    LG_TRY(CheckNotStandIn(*target));
    if (Get<std::string>(update, "ref-name") != iceberg::kMainBranch) return {};
    // An engine that rolls back to a time takes the last snapshot that it can see before the time.
    const bool precedes_a_fold =
        std::ranges::any_of(table_.snapshots, [&](const SnapshotPtr& other) {
          return other->parent_id == target->id && IsStandIn(*other);
        });
    if (!precedes_a_fold || std::ranges::contains(std::views::values(table_.refs), target->id,
                                                  &iceberg::SnapshotRef::snapshot_id)) {
      return {};
    }
    return Invalid(
        "the commits after snapshot {} are folded, so a rollback to a time would go too far back; "
        "use `lakegate rollback`, or tag this snapshot first if it is the one that you mean",
        target->id);
  }

  // The engine goes on to delete the files that only these snapshots had, as far as it can see.
  Status ExpireHistory(const Json& update) {
    Expiry expiry{{std::from_range, LG_TRY(Get<std::vector<int64_t>>(update, "snapshot-ids"))}};
    // The guard judges only the list, so a caller under it cannot name other versions.
    if (request_.history_refusal_)
      std::erase_if(expiry.snapshot_ids, [&](int64_t id) { return !table_.FindSnapshot(id); });
    const SnapshotPtr head = table_.current_snapshot();
    for (const SnapshotPtr& snapshot : table_.Ancestry(head != nullptr ? head->id : -1)) {
      if (expiry.snapshot_ids.contains(snapshot->id))
        expiry.until_ms = std::max(expiry.until_ms, snapshot->timestamp_ms);
    }
    draft_.Expire(std::move(expiry));
    return {};
  }

  // The branch that later updates move to this snapshot, or to a descendant from the request.
  std::optional<std::string> BranchFor(size_t sent, size_t after_update) const {
    std::set<int64_t> line = {request_.snapshots_[sent].id};
    for (const iceberg::Snapshot& later : std::span(request_.snapshots_).subspan(sent + 1)) {
      if (later.parent_id && line.contains(*later.parent_id)) line.insert(later.id);
    }
    for (size_t i = after_update; i < request_.updates_.size(); ++i) {
      const Json& update = request_.updates_[i];
      if (request_.actions_[i] == "set-snapshot-ref" &&
          Get<std::string>(update, "type") == "branch" &&
          line.contains(Get<int64_t>(update, "snapshot-id").value_or(-1))) {
        return Get<std::string>(update, "ref-name").value_or("");
      }
    }
    return std::nullopt;
  }

  // Only one chain of snapshots for one branch, with nothing else but their statistics.
  std::optional<std::string> WhyShapeIsStrict(const std::string& branch) const {
    const auto& snapshots = request_.snapshots_;
    for (size_t i = 1; i < snapshots.size(); ++i) {
      if (snapshots[i].parent_id != snapshots[i - 1].id) return "its snapshots are not one chain";
    }
    bool has_snapshot = false;
    for (const auto& [action, update] : std::views::zip(request_.actions_, request_.updates_)) {
      has_snapshot = has_snapshot || action == "add-snapshot";
      if (action == "add-snapshot" || action == "set-statistics" ||
          action == "set-partition-statistics")
        continue;
      if (action == "set-snapshot-ref" && has_snapshot &&
          Get<std::string>(update, "ref-name") == branch &&
          std::ranges::contains(snapshots, Get<int64_t>(update, "snapshot-id").value_or(-1),
                                &iceberg::Snapshot::id)) {
        continue;
      }
      // DuckDB restates the schema with its appends.
      if (action == "set-current-schema" &&
          Get<int>(update, "schema-id") == table_.current_schema_id)
        continue;
      return fmt::format("it also has the update {}", Excerpt(action));
    }
    return std::nullopt;
  }

  // A failed assertion on the branch that the snapshots go to is kept for Rebase to judge.
  Status CheckRequirements() {
    const auto branch = request_.snapshots_.empty() ? std::nullopt : BranchFor(0, 0);
    for (const Json& requirement : request_.requirements_) {
      const std::string type = *Get<std::string>(requirement, "type");
      if (draft_.is_new_table()) {
        if (type != "assert-create")
          return Invalid("Invalid create requirement: {}", Excerpt(type));
        continue;
      }
      Status held = CheckRequirement(requirement, table_);
      if (type == "assert-ref-snapshot-id" && branch &&
          Get<std::string>(requirement, "ref") == *branch) {
        asserts_branch_ = true;
        const auto asserted = LG_TRY(GetOptional<int64_t>(requirement, "snapshot-id"));
        // A new branch asserts nothing, and starts from a snapshot of another.
        if (!held && (!asserted || asserted == request_.snapshots_[0].parent_id)) {
          stale_ = held.error().message;
          continue;
        }
      }
      LG_TRY(std::move(held));
    }
    return {};
  }

  Status Rebase(const std::string& branch, const SnapshotPtr& head) {
    std::optional<std::string> why = WhyShapeIsStrict(branch);
    if (!why && head != nullptr && !table_.refs[branch].is_branch) why = "the ref is a tag";
    const bool moved = head == nullptr || request_.snapshots_[0].parent_id != head->id;
    if (!why && !moved && mode_ == RebaseMode::kOff) why = "rebase is off";
    if (!why && moved)
      why = LG_TRY(
          WhyNotRebase(draft_, request_.sent_, head, mode_, request_.appends_may_be_merges_));
    if (!why) {
      rebased_branch_ = branch;
      return {};
    }
    const std::string stale = stale_.value_or(
        fmt::format("The parent of the snapshot is not the head of branch {}", branch));
    return Fail(ErrorKind::kConflict, "{}. It cannot be rebased: {}", stale, *why);
  }

  Status AddSnapshot(size_t index, size_t update) {
    // DuckDB selects a new table's schema only after its first snapshot.
    if (table_.current_schema_id < 0)
      LG_TRY(editor_.SetCurrentSchema(iceberg::TableEditor::kLastAdded));
    LG_TRY(editor_.Finish());
    const SentSnapshot& sent = request_.sent_[index];
    const std::optional<int64_t> parent_id = sent.snapshot.parent_id;
    SnapshotPtr parent = parent_id ? table_.FindSnapshot(*parent_id) : nullptr;

    if (parent != nullptr) LG_TRY(CheckNotStandIn(*parent));
    const auto branch = index == 0 ? BranchFor(0, update) : std::nullopt;
    const SnapshotPtr head = branch ? table_.SnapshotOf(*branch) : nullptr;
    // REPLACE TABLE asserts nothing and has no parent. Any other snapshot that does not follow the
    // head would drop the commits in between, whatever it asserts.
    const bool replaces = branch && !parent_id && !draft_.is_new_table() &&
                          (!asserts_branch_ || request_.Has("remove-snapshot-ref"));
    if (branch && (stale_ || (head != nullptr && head != parent && !replaces))) {
      LG_TRY(Rebase(*branch, head));
      parent = head;
    } else if (parent_id && parent == nullptr) {
      return Fail(ErrorKind::kConflict, "the parent snapshot {} is not in the table; reload it",
                  *parent_id);
    } else if (mode_ == RebaseMode::kOff && parent_id && table_.format_version > 1 &&
               sent.snapshot.sequence_number <= table_.last_sequence_number) {
      return Fail(ErrorKind::kConflict,
                  "sequence number {} is taken, and rebase is off; reload the table",
                  sent.snapshot.sequence_number);
    }
    const ReplayOptions options{.rebased = rebased_branch_.has_value(),
                                .has_next = index + 1 < request_.sent_.size(),
                                .has_previous = index > 0,
                                .replaces_table = replaces,
                                .refuses_live_files = mode_ != RebaseMode::kOff};
    LG_TRY(Replay(draft_, sent, parent, options, renumbering_));
    return {};
  }

  // Another table may live, or come to live, in a folder that this one leaves.
  Status BorrowOldFiles() {
    auto uris =
        LG_TRY(FilesOutsideItsFolder(draft_.env(), table_, draft_.base().metadata_location));
    draft_.Require(
        [table_id = draft_.base().id, uris = std::move(uris)](state::Sql& sql) -> Status {
          for (const std::string& uri : uris) LG_TRY(BorrowFile(sql, table_id, uri));
          return {};
        });
    return {};
  }

  void RequireNothingStaged() {
    draft_.Require([table_id = draft_.base().id](state::Sql& sql) -> Status {
      if (LG_TRY(WaitingRange(sql, table_id)).first == 0) return {};
      return Fail(ErrorKind::kConflict,
                  "rows that the change may not suit wait to be published; try again");
    });
  }

  const Request& request_;
  Draft& draft_;
  iceberg::TableMetadata& table_;
  iceberg::TableEditor editor_;
  const RebaseMode mode_;
  bool asserts_branch_ = false;
  std::optional<std::string> stale_;  // The message of the assertion that failed.
  std::optional<std::string> rebased_branch_;
  Renumbering renumbering_;
};

Status Request::Apply(Draft& draft) const {
  LG_CHECK(is_prepared());
  if (!history_refusal_ || draft.is_new_table()) return Application(*this, draft).Run();
  const iceberg::TableMetadata before = draft.table();
  LG_TRY(Application(*this, draft).Run());
  const auto how = HowHistoryIsShortened(before, draft.table(), draft.now_ms());
  return how ? WithContext<void>(std::unexpected(*history_refusal_), "this commit " + *how)
             : Status();
}

}  // namespace lakegate::table
