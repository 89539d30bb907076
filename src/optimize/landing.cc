#include "optimize/landing.h"

#include "keyed/delete_files.h"
#include "scan/delete_loader.h"
#include "scan/planner.h"
#include "state/files.h"
#include "storage/uri.h"
#include "table/snapshot_builder.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::FileContent;
using iceberg::ManifestEntry;
using iceberg::PositionSet;
using table::Draft;

// Shares out positions that count through all the outputs in order.
std::map<size_t, PositionSet> ByOutput(const PositionSet& positions,
                                       const std::vector<DataFile>& outputs) {
  std::map<size_t, PositionSet> shares;
  size_t output = 0;
  uint64_t first = 0;
  for (const uint64_t position : positions) {
    while (std::cmp_greater_equal(position - first, outputs.at(output).record_count)) {
      first += outputs[output++].record_count;
    }
    shares[output].add(position - first);
  }
  return shares;
}

// Judges a rewrite by the head alone, so that it needs no snapshot that may have retired.
class Landing {
 public:
  Landing(const Context& context, const Rewrite& rewrite)
      : context_(context), rewrite_(rewrite), loader_(context.store(), context.memory_bytes / 8) {
    for (const RewrittenGroup& group : rewrite.groups) {
      for (const RewrittenFile& input : group.inputs)
        hashes_.push_back(iceberg::PathHash(input.path));
      for (const DataFile& output : group.outputs) written_.insert(output.path);
    }
    iceberg::SortUnique(hashes_);
  }

  // Reads what Apply will need, so that writers wait only for what is newer.
  Status Prepare(Draft& draft) {
    LG_TRY(ReadHead(draft));
    for (const RewrittenGroup& group : rewrite_.groups) LG_TRY(NewDeletes(group));
    return {};
  }

  Status Apply(Draft& draft) {
    landed_ = {};
    carrying_groups_ = 0;
    changes_ = {.operation = std::string(iceberg::kReplace)};
    LG_TRY(ReadHead(draft));
    for (const RewrittenGroup& group : rewrite_.groups) LG_TRY(AddGroup(draft.table(), group));
    if (!changes_.removed.empty()) LG_TRY(AddSnapshot(draft, changes_));

    std::set<std::string> unused = written_;
    for (const ManifestEntry& entry : changes_.added) unused.erase(entry.file.path);
    draft.Require([unused, table_id = draft.base().id, instant_ms = rewrite_.instant_ms,
                   now_ms = draft.now_ms()](state::Sql& sql) -> Status {
      LG_TRY(EndWriteJob(sql, table_id, instant_ms));
      for (const std::string& uri : unused) {
        LG_TRY(RecordDeadFile(sql, table_id, storage::CanonicalUri(uri), now_ms, /*asked=*/true));
      }
      return {};
    });
    return {};
  }

  const Landed& landed() const { return landed_; }

 private:
  struct Live {
    ManifestEntry entry;
    scan::Deletes deletes;
    int copies = 0;
  };

  Status ReadHead(Draft& draft) {
    live_.clear();
    if (draft.table().format_version != rewrite_.format_version) return {};
    scan::DeleteIndex index(draft.table());
    const table::ListPtr list = LG_TRY(draft.ManifestsOf(draft.table().current_snapshot()));
    const auto is_input = [&](uint64_t hash) { return std::ranges::binary_search(hashes_, hash); };
    for (const iceberg::ManifestFile& manifest : *list) {
      if (!manifest.may_have_live_files()) continue;
      if (!manifest.holds_deletes && LG_TRY(draft.LiveAmong(manifest, hashes_)).empty()) continue;
      for (ManifestEntry& entry : LG_TRY(draft.InheritedEntries(manifest))) {
        if (!entry.is_live()) continue;
        if (manifest.holds_deletes) {
          index.Add(std::move(entry));
        } else if (is_input(iceberg::PathHash(entry.file.path))) {
          scan::DropStatistics(entry.file);
          Live& live = live_[entry.file.path];
          live = {std::move(entry), {}, live.copies + 1};
        }
      }
    }
    for (auto& [path, live] : live_) live.deletes = index.For(live.entry);
    return {};
  }

  // The rows deleted by position since, counted through the outputs. Nothing if the group is lost.
  Result<std::optional<PositionSet>> NewDeletes(const RewrittenGroup& group) {
    PositionSet moved;
    uint64_t first = 0;
    for (const RewrittenFile& input : group.inputs) {
      const auto live = live_.find(input.path);
      if (live == live_.end() || live->second.copies != 1 ||
          live->second.entry.file.first_row_id != input.first_row_id ||
          live->second.entry.sequence_number.value_or(0) != input.sequence_number) {
        return std::nullopt;
      }
      const DeletesDigest digest =
          DeletesDigest::Of(live->second.deletes, rewrite_.sequence_number);
      if (digest.equality != input.digest.equality) return std::nullopt;
      if (digest.positions != input.digest.positions) {
        const PositionSet deleted = LG_TRY(loader_.Positions(input.path, live->second.deletes));
        // A rollback has brought rows back.
        if (!input.deleted.isSubset(deleted)) return std::nullopt;
        for (const uint64_t position : deleted - input.left_out) {
          if (std::cmp_greater_equal(position, input.rows)) break;
          if (group.is_sorted) return std::nullopt;
          moved.add(first + position - input.left_out.rank(position));
        }
      }
      first += input.rows - input.left_out.cardinality();
    }
    return moved;
  }

  Status AddGroup(const iceberg::TableMetadata& table, const RewrittenGroup& group) {
    const std::optional<PositionSet> moved = LG_TRY(NewDeletes(group));
    const auto shares = ByOutput(moved.value_or(PositionSet()), group.outputs);
    if (!moved || (!shares.empty() && ++carrying_groups_ > kMaxCarryingGroups)) {
      ++landed_.lost_groups;
      return {};
    }
    LG_TRY(Carry(table, group, shares));
    for (const DataFile& output : group.outputs) {
      // With the old number, newer equality deletes apply to the output as they did to the inputs.
      changes_.added.push_back({.sequence_number = rewrite_.sequence_number, .file = output});
      ++landed_.new_files;
      landed_.new_bytes += output.size_bytes;
    }
    for (const RewrittenFile& input : group.inputs) Remove(live_.at(input.path));
    return {};
  }

  void Remove(const Live& live) {
    changes_.removed.push_back(live.entry.file);
    ++landed_.files;
    landed_.bytes += live.entry.file.size_bytes;
    for (const auto& deletes : live.deletes) {
      if (deletes->file.content == FileContent::kPositionDeletes && deletes->file.SoleTarget()) {
        changes_.removed.push_back(deletes->file);
        ++landed_.delete_files;
      }
    }
  }

  Status Carry(const iceberg::TableMetadata& table, const RewrittenGroup& group,
               const std::map<size_t, PositionSet>& shares) {
    for (const auto& [i, rows] : shares) {
      // A file of its own, which then goes with its target.
      const keyed::RowsToDelete target{&group.outputs[i], &rows};
      for (DataFile& file : LG_TRY(
               keyed::WriteDeleteFiles(context_.env(), table, rewrite_.instant_ms, {&target, 1}))) {
        written_.insert(file.path);
        changes_.added.push_back({.file = std::move(file)});
      }
    }
    return {};
  }

  const Context& context_;
  const Rewrite& rewrite_;
  scan::DeleteLoader loader_;
  iceberg::Digest hashes_;         // Of the inputs' paths.
  std::set<std::string> written_;  // Also by earlier runs of Apply.

  // Of the last run.
  std::unordered_map<std::string, Live> live_;
  table::FileChanges changes_;
  size_t carrying_groups_ = 0;
  Landed landed_;
};

}  // namespace

Result<Landed> Land(const Context& context, int64_t table_id, const Rewrite& rewrite) {
  Landing landing(context, rewrite);
  LG_TRY(context.Commit(table_id, true, [&](Draft& draft) { return landing.Prepare(draft); }));
  LG_TRY(context.Commit(table_id, false, [&](Draft& draft) { return landing.Apply(draft); }));
  return landing.landed();
}

}  // namespace lakegate::optimize
