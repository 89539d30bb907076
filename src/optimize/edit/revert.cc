#include "optimize/edit/revert.h"

#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"
#include "datafile/arrow_result.h"
#include "datafile/table_writer.h"
#include "optimize/edit/row_finder.h"
#include "optimize/edit/standing.h"
#include "optimize/retyped.h"
#include "scan/changes.h"
#include "scan/columns.h"
#include "scan/row_filter.h"
#include "scan/value_text.h"
#include "state/history.h"
#include "table/history/recall.h"
#include "table/summary.h"

namespace lakegate::optimize {
namespace {

using iceberg::TableMetadata;
// With 128 bits, no two rows share a hash.
using RowHash = std::pair<uint64_t, uint64_t>;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

constexpr size_t kRowsNamed = 5;
constexpr size_t kNamedRowBytes = 300;
// The memory for a changed row's hash, and for the position at which the row is found.
constexpr int64_t kBytesPerRow = 40;

RowHash HashOf(const arrow::ArrayVector& columns, int64_t row, std::string& buffer) {
  buffer.clear();
  scan::EncodeRow(columns, row, buffer);
  const XXH128_hash_t hash = XXH3_128bits(buffer.data(), buffer.size());
  return {hash.high64, hash.low64};
}

// A sorted multiset of hashes.
using RowHashes = std::vector<RowHash>;

// The rows of a file that have one of some hashes, each with the hash's first place among them.
using Matches = std::vector<std::pair<int64_t, size_t>>;

class Reversal {
 public:
  Reversal(const Context& context, const RevertRequest& request, table::TablePtr start)
      : context_(context),
        request_(request),
        start_(std::move(start)),
        schema_(start_->metadata.schema()),
        deletes_(context.store(), context.memory_bytes / 8) {}

  Result<Reverted> Run() {
    LG_TRY(RecallCommit());
    if (!schema_.identifier_field_ids.empty())
      key_ = LG_TRY(scan::KeyReader::Make(start_->metadata, schema_.identifier_field_ids));
    LG_TRY(HashChanges());
    RowEdit edit{.choose = std::bind_front(&Reversal::Choose, this),
                 .summary = {{std::string(table::kCommandKey), "revert"},
                             {std::string(table::kRevertedKey), std::to_string(commit_->id)}},
                 .dry_run = request_.dry_run};
    if (!request_.author.empty()) edit.summary.emplace(table::kAuthorKey, request_.author);
    if (removed_rows_ > 0) edit.write = std::bind_front(&Reversal::WriteRemoved, this);
    const Edited edited = LG_TRY(EditRows(context_, start_->id, edit));
    return Reverted{edited, removed_rows_ - std::ssize(taken_keys_),
                    std::ssize(added_) - edited.deleted_rows + std::ssize(taken_keys_), head_id_};
  }

 private:
  Status RecallCommit() {
    commit_ =
        table::AsCommitted(LG_TRY(Recall(context_.env(), start_, request_.snapshot_id)).snapshot);
    if (commit_->operation() == iceberg::kReplace || commit_->summary.contains(scan::kSameRowsKey))
      return Invalid("snapshot {} only rearranged files, so it has no rows to take back",
                     commit_->id);
    if (commit_->summary.contains(table::kReplacedTableKey))
      return Invalid("snapshot {} replaced the whole table; use `lakegate rollback`", commit_->id);
    if (table::SummaryText(*commit_, table::kCommandKey) == "erase")
      return Invalid("snapshot {} erased rows, which nothing brings back", commit_->id);
    auto table = std::make_shared<TableMetadata>(start_->metadata);
    table->snapshots = {commit_};
    if (commit_->parent_id) {
      parent_ = LG_TRY(WithContext(Recall(context_.env(), start_, *commit_->parent_id),
                                   "the table as it was before that commit"))
                    .snapshot;
      table->snapshots.insert(table->snapshots.begin(), parent_);
    }
    const iceberg::Schema* then = table->FindSchema(commit_->schema_id.value_or(-1));
    for (const auto& [old_id, new_id] : RetypedFields(*table, /*only_at_head=*/true)) {
      if (then == nullptr || then->FindField(new_id) == nullptr)
        return Invalid("column '{}' has changed its type since", Excerpt(schema_.PathOf(new_id)));
    }
    pair_ = std::move(table);
    return {};
  }

  // Visits the rows that the commit added or removed, under the current schema.
  Status VisitChanges(const std::function<Status(const BatchPtr&, bool were_added)>& visit) {
    const scan::Environment environment{context_.store(), context_.manifests, deletes_};
    const auto rows =
        LG_TRY(scan::ScanChanges(environment, {pair_, commit_, schema_}, commit_->parent_id));
    while (const BatchPtr batch = LG_TRY(rows->Next())) {
      LG_TRY(context_.CheckRunning());
      if (batch->num_rows() == 0) continue;
      const int last = batch->num_columns() - 1;
      // The rows of a batch come from one file, and so were all added or all removed.
      const bool were_added = arrow::StringArray(batch->column_data(last)).GetView(0)[0] == '+';
      LG_TRY(visit(LG_TRY(datafile::FromArrow(batch->RemoveColumn(last))), were_added));
    }
    return {};
  }

  Status HashChanges() {
    std::string buffer;
    LG_TRY(VisitChanges([&](const BatchPtr& batch, bool were_added) -> Status {
      if (!were_added) removed_rows_ += batch->num_rows();
      if (!were_added && !key_) return {};
      const arrow::ArrayVector columns = were_added ? batch->columns() : LG_TRY(key_->Read(*batch));
      for (int64_t row = 0; row < batch->num_rows(); ++row)
        (were_added ? added_ : removed_keys_).push_back(HashOf(columns, row, buffer));
      const int64_t max_rows = context_.memory_bytes / 2 / kBytesPerRow;
      if (std::ssize(added_) + std::ssize(removed_keys_) <= max_rows) return {};
      return Fail(
          ErrorKind::kTooLarge,
          "snapshot {} changed more than {} rows, which is too many for --memory-limit; use "
          "`lakegate rollback` or `lakegate delete`",
          commit_->id, max_rows);
    }));
    std::ranges::sort(added_);
    std::ranges::sort(removed_keys_);
    if (parent_ == nullptr || added_.empty()) return {};
    return context_.manifests.VisitLiveFiles(*parent_, [&](iceberg::ManifestEntry&& entry) {
      older_files_.insert(iceberg::PathHash(entry.file.path));
      return Status();
    });
  }

  // Reads the whole rows of a file, or only its keys.
  Result<const Matches*> Match(const TableMetadata& table, const scan::FileTask& task,
                               bool by_key) {
    auto& known = by_key ? key_matches_ : row_matches_;
    const std::string name = LiveRowsKey(task);
    if (const auto found = known.find(name); found != known.end()) return &found->second;
    iceberg::Schema read = by_key ? scan::SelectFields(schema_, key_->top_level_ids()) : schema_;
    read.fields.push_back(scan::PositionField());
    const auto reader = LG_TRY(scan::TaskReader::Make(context_.store(), deletes_, table, read));
    const RowHashes& wanted = by_key ? removed_keys_ : added_;
    Matches matches;
    std::string buffer;
    LG_TRY(VisitWithPositions(
        context_, *reader, task,
        [&](const arrow::RecordBatch& batch, std::span<const int64_t> positions) -> Status {
          arrow::ArrayVector columns = by_key ? LG_TRY(key_->Read(batch)) : batch.columns();
          if (!by_key) columns.pop_back();
          for (const auto [row, position] : std::views::enumerate(positions)) {
            const RowHash hash = HashOf(columns, row, buffer);
            const auto found = std::ranges::lower_bound(wanted, hash);
            if (found != wanted.end() && *found == hash)
              matches.emplace_back(position, found - wanted.begin());
          }
          return {};
        }));
    return &known.emplace(name, std::move(matches)).first->second;
  }

  // The rows to write again must not come from a version that an erasure has yet to rewrite.
  Status CheckNotErased(const TableMetadata& table) const {
    const iceberg::SnapshotPtr read = parent_ != nullptr ? parent_ : commit_;
    std::string list = read->manifest_list;
    if (const iceberg::SnapshotPtr listed = table.FindSnapshot(read->id)) {
      list = listed->manifest_list;
    } else if (const auto version = LG_TRY(context_.database().Read(
                   [&](state::Sql& sql) { return FindVersion(sql, start_->id, read->id); }))) {
      list = version->manifest_list;
    }
    if (list == read->manifest_list && !table.Property(table::kRewritingProperty)) return {};
    return Fail(ErrorKind::kConflict,
                "an erasure or retype is rewriting the table's history; run it again afterwards");
  }

  Result<std::vector<ChosenRows>> Choose(const TableMetadata& table) {
    if (table.current_schema_id != schema_.schema_id)
      return Fail(ErrorKind::kConflict, "the table's schema changed meanwhile; run it again");
    LG_TRY(CheckHead(table, request_.if_head));
    LG_TRY(CheckNotErased(table));
    LG_TRY(CheckStanding(context_.env(), start_->id, table, *commit_));
    head_id_ = table.current_snapshot()->id;
    std::vector<scan::FileTask> tasks;
    const auto planner =
        LG_TRY(scan::Planner::Open(context_.manifests, table, *table.current_snapshot(), {}));
    LG_TRY(planner.Visit([&](scan::FileTask&& task) {
      if (!removed_keys_.empty() || MayHoldAdded(task)) tasks.push_back(std::move(task));
      return Status();
    }));
    // The commit's own files come first, since a later commit may have added equal rows.
    std::ranges::stable_sort(tasks, {}, [&](const scan::FileTask& task) {
      return std::pair(task.data.snapshot_id != commit_->id, task.data.sequence_number);
    });

    // At the first place of each hash: how many rows with that hash have been found.
    std::vector<uint32_t> found(added_.size());
    size_t left = added_.size();
    std::vector<ChosenRows> chosen;
    std::set<size_t> taken_keys;
    for (scan::FileTask& task : tasks) {
      iceberg::PositionSet positions;
      if (left > 0 && MayHoldAdded(task)) {
        for (const auto& [position, first] : *LG_TRY(Match(table, task, false))) {
          const size_t next = first + found[first];
          if (next == added_.size() || added_[next] != added_[first]) continue;
          ++found[first];
          --left;
          positions.add(static_cast<uint64_t>(position));
        }
      }
      if (!removed_keys_.empty()) {
        for (const auto& [position, first] : *LG_TRY(Match(table, task, true))) {
          if (!positions.contains(static_cast<uint64_t>(position))) taken_keys.insert(first);
        }
      }
      if (!positions.isEmpty()) chosen.push_back({std::move(task), std::move(positions)});
    }
    if ((left > 0 || !taken_keys.empty()) && !request_.skips_conflicts)
      return NameRowsInTheWay(found, left, taken_keys);
    if (has_written_ && taken_keys != taken_keys_)
      return Fail(ErrorKind::kConflict, "the rows in the way changed meanwhile; run it again");
    taken_keys_ = std::move(taken_keys);
    return chosen;
  }

  bool MayHoldAdded(const scan::FileTask& task) const {
    return !added_.empty() && !older_files_.contains(iceberg::PathHash(task.data.file.path));
  }

  static size_t PlaceOf(const RowHashes& hashes, const RowHash& hash) {
    return std::ranges::lower_bound(hashes, hash) - hashes.begin();
  }

  std::unexpected<Error> NameRowsInTheWay(std::vector<uint32_t> found, size_t missing,
                                          const std::set<size_t>& taken_keys) {
    std::vector<std::string> named;
    std::string buffer;
    const Status read = VisitChanges([&](const BatchPtr& batch, bool were_added) -> Status {
      if (!were_added && (taken_keys.empty() || missing >= kRowsNamed)) return {};
      const arrow::ArrayVector columns = were_added ? batch->columns() : LG_TRY(key_->Read(*batch));
      for (int64_t row = 0; row < batch->num_rows() && named.size() < kRowsNamed; ++row) {
        const size_t first =
            PlaceOf(were_added ? added_ : removed_keys_, HashOf(columns, row, buffer));
        if (were_added && found[first] > 0) {
          --found[first];
        } else if (were_added || taken_keys.contains(first)) {
          named.push_back(RowText(*batch, row));
        }
      }
      return {};
    });
    if (!read) return std::unexpected(read.error());
    std::vector<std::string> causes;
    if (missing > 0)
      causes.push_back(fmt::format("changed or deleted {} of the rows that it added", missing));
    if (!taken_keys.empty())
      causes.push_back(
          fmt::format("used the keys of {} of the rows that it removed", taken_keys.size()));
    return Fail(
        ErrorKind::kConflict,
        "rows are in the way: the commits after snapshot {} have {}, such as {}. Revert those "
        "commits first, or leave such rows as they are with skip-conflicts",
        commit_->id, Join(causes, ", and "), Join(named, ", "));
  }

  std::string RowText(const arrow::RecordBatch& batch, int64_t row) const {
    std::string text;
    for (const auto& [field, column] : std::views::zip(schema_.fields, batch.columns())) {
      scan::AppendJsonString(field.name, text += text.empty() ? '{' : ',');
      scan::AppendJson(*column, field.type, row, text += ':');
    }
    return Excerpt(text + '}', kNamedRowBytes);
  }

  Result<std::vector<iceberg::DataFile>> WriteRemoved(int64_t instant_ms) {
    has_written_ = true;
    const auto writer = LG_TRY(datafile::TableWriter::Open(
        context_.store(), context_.env().random, context_.rewriting, start_->metadata, schema_,
        {instant_ms, context_.memory_bytes / 4, std::nullopt, context_.spill_folder}));
    std::string buffer;
    LG_TRY(VisitChanges([&](const BatchPtr& batch, bool were_added) -> Status {
      if (were_added) return {};
      if (taken_keys_.empty()) return writer->Write(batch);
      const arrow::ArrayVector keys = LG_TRY(key_->Read(*batch));
      scan::RowMask mask(batch->num_rows());
      for (int64_t row = 0; row < batch->num_rows(); ++row)
        mask[row] = taken_keys_.contains(PlaceOf(removed_keys_, HashOf(keys, row, buffer))) ? 0 : 1;
      return writer->Write(LG_TRY(scan::ApplyMask(batch, mask)));
    }));
    return writer->Finish();
  }

  const Context& context_;
  const RevertRequest& request_;
  const table::TablePtr start_;
  const iceberg::Schema& schema_;
  scan::DeleteLoader deletes_;
  iceberg::SnapshotPtr commit_;
  iceberg::SnapshotPtr parent_;
  // The table with only those two snapshots.
  std::shared_ptr<const TableMetadata> pair_;
  std::optional<scan::KeyReader> key_;

  RowHashes added_;
  RowHashes removed_keys_;
  int64_t removed_rows_ = 0;
  // The PathHash of each file of the parent. None can hold a row that the commit added.
  std::unordered_set<uint64_t> older_files_;
  std::unordered_map<std::string, Matches> row_matches_;
  std::unordered_map<std::string, Matches> key_matches_;
  // The places in `removed_keys_` of the keys that rows now have.
  std::set<size_t> taken_keys_;
  bool has_written_ = false;
  int64_t head_id_ = 0;
};

}  // namespace

Status CheckHead(const TableMetadata& table, std::optional<int64_t> if_head) {
  const iceberg::SnapshotPtr head = table.current_snapshot();
  const int64_t head_id = head ? head->id : 0;
  if (if_head.value_or(head_id) == head_id) return {};
  return Fail(ErrorKind::kConflict,
              "the table has changed: its head is snapshot {}, not {}, so nothing was done",
              head_id, *if_head);
}

Result<Reverted> Revert(const Context& context, int64_t table_id, const RevertRequest& request) {
  return Reversal(context, request, LG_TRY(context.committer.Head(table_id))).Run();
}

}  // namespace lakegate::optimize
