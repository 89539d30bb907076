#include "table/engine/rebase.h"

#include "base/text.h"
#include "table/engine/file_conflicts.h"
#include "table/engine/past_commits.h"
#include "table/schemas.h"
#include "table/summary.h"

namespace lakegate::table {
namespace {

using iceberg::ManifestEntry;
using iceberg::ManifestFile;
using iceberg::SnapshotPtr;
using Why = std::optional<std::string>;

// Bounds the reading that is done only to word a refusal.
constexpr int kMaxCommitsSearched = 32;

std::string Name(const iceberg::Snapshot& commit) {
  return fmt::format("commit {} ({} at {})", commit.id, commit.operation(),
                     FormatTime(commit.timestamp_ms));
}

bool OverwritesPartitions(const SentSnapshot& sent) {
  const auto found = sent.snapshot.summary.find("replace-partitions");
  return found != sent.snapshot.summary.end() && found->second == "true";
}

Intent IntentOf(const SentSnapshot& sent) {
  if (OverwritesPartitions(sent)) return Intent::kRowChange;
  if (sent.snapshot.operation() == iceberg::kReplace) return Intent::kReplace;
  const bool streams = !MarkersOf(sent.snapshot.summary).empty();
  if (sent.is_append()) return streams ? Intent::kStream : Intent::kAppend;
  // Spark's marker on an overwrite means complete mode, which replaces the table's rows.
  const bool is_row_delta =
      std::ranges::none_of(sent.difference.removed,
                           [](const ManifestEntry& entry) {
                             return entry.file.content == iceberg::FileContent::kData;
                           }) &&
      !sent.snapshot.summary.contains("spark.sql.streaming.queryId");
  return streams && is_row_delta ? Intent::kStream : Intent::kRowChange;
}

NetChange NetChangeOf(std::span<const SentSnapshot> chain) {
  NetChange change{.intent = IntentOf(chain[0]),
                   .first_sequence_number = chain[0].snapshot.sequence_number};
  std::unordered_set<std::string> own;
  for (const SentSnapshot& sent : chain) {
    if (IntentOf(sent) != change.intent) change.intent = Intent::kRowChange;
    change.replaces_partitions = change.replaces_partitions || OverwritesPartitions(sent);
    for (const ManifestEntry& entry : sent.difference.removed) {
      if (!own.contains(entry.file.Identity())) change.removed.push_back(&entry);
    }
    for (const ManifestEntry& entry : sent.difference.added) {
      if (&sent != &chain.back()) own.insert(entry.file.Identity());
      change.added.push_back(&entry);
    }
  }
  return change;
}

// Checks that a client would repeat on a retry, and that only its 409 makes it repeat.
Why WhyFenced(const iceberg::Snapshot& snapshot, std::span<const SnapshotPtr> commits,
              const Settings& settings) {
  if (snapshot.summary.contains("source-snapshot-id") ||
      snapshot.summary.contains("published-wap-id")) {
    return "a cherry-pick is never rebased";
  }
  for (const Marker& ours : MarkersOf(snapshot.summary)) {
    for (const SnapshotPtr& commit : commits) {
      if (!IsCarrier(*commit) &&
          std::ranges::contains(MarkersOf(commit->summary), ours.writer, &Marker::writer)) {
        return fmt::format("{} came from the same writer, {}", Name(*commit), ours.writer);
      }
    }
  }
  for (const auto& [key, value] : snapshot.summary) {
    if (IsKnownSummaryKey(key) || std::ranges::contains(settings.ignored_summary_keys, key))
      continue;
    for (const SnapshotPtr& commit : commits) {
      if (!commit->summary.contains(key)) continue;
      return fmt::format(
          "{} also sets the summary key '{}'; if that is no progress marker, list it in "
          "lakegate.commit.ignore-summary-keys",
          Name(*commit), Excerpt(key));
    }
  }
  return std::nullopt;
}

Why WhySchemaIsInTheWay(const iceberg::TableMetadata& table, const iceberg::Snapshot& snapshot) {
  if (!snapshot.schema_id || snapshot.schema_id == table.current_schema_id) return std::nullopt;
  const iceberg::Schema* written = FindSchemaOrSuccessor(table, *snapshot.schema_id);
  if (written == nullptr) return fmt::format("schema {} no longer exists", *snapshot.schema_id);
  return WhyUnreadable(*written, table.schema());
}

class Judge {
 public:
  Judge(Draft& draft, std::span<const SnapshotPtr> commits) : draft_(draft), commits_(commits) {}

  // Names a commit with one of the files that it changed.
  std::string Blame(const SnapshotPtr& commit, std::string_view why) {
    const std::optional<ManifestEntry> entry = FindOwnEntry(commit, [&](const ManifestEntry& own) {
      return own.status != iceberg::EntryStatus::kExisting;
    });
    return Word(commit, why, entry ? &*entry : nullptr);
  }

  std::string Blame(const FileConflict& conflict) {
    int searched = 0;
    SnapshotPtr suspect = commits_[0];
    for (const SnapshotPtr& commit : commits_) {
      if (!conflict.was_removed) {
        if (commit->id == conflict.entry->snapshot_id)
          return Word(commit, conflict.why, conflict.entry);
      } else if (commit->operation() != iceberg::kAppend && ++searched <= kMaxCommitsSearched) {
        suspect = commit;
        if (FindOwnEntry(commit, [&](const ManifestEntry& own) {
              return !own.is_live() && own.file.path == conflict.entry->file.path;
            })) {
          break;
        }
      }
    }
    return Word(suspect, conflict.why, conflict.entry);
  }

 private:
  std::string Word(const SnapshotPtr& commit, std::string_view why, const ManifestEntry* entry) {
    if (entry == nullptr) return fmt::format("{} {}", Name(*commit), why);
    return fmt::format("{} {} (partition {}, file {})", Name(*commit), why,
                       draft_.table().DescribePartition(entry->file.spec_id, entry->file.partition),
                       entry->file.path);
  }

  // What cannot be read only makes the wording poorer.
  std::optional<ManifestEntry> FindOwnEntry(
      const SnapshotPtr& commit, const std::function<bool(const ManifestEntry&)>& wanted) {
    const Result<ListPtr> list = draft_.ManifestsOf(commit);
    if (!list) return std::nullopt;
    for (const ManifestFile& manifest : **list) {
      if (manifest.added_snapshot_id != commit->id ||
          (manifest.added_files == 0 && manifest.deleted_files == 0))
        continue;
      std::optional<ManifestEntry> found;
      const Status read =
          draft_.VisitEntries(manifest, iceberg::Detail::kNoStatistics, [&](ManifestEntry&& entry) {
            if (!found && wanted(entry)) found = std::move(entry);
            return Status();
          });
      if (read && found) return found;
    }
    return std::nullopt;
  }

  Draft& draft_;
  std::span<const SnapshotPtr> commits_;
};

Result<Why> WhyFilesAreInTheWay(Draft& draft, std::span<const SentSnapshot> chain,
                                std::span<const SnapshotPtr> commits, RebaseMode mode,
                                bool appends_may_be_merges, const Settings& settings) {
  const NetChange change = NetChangeOf(chain);
  const bool is_serializable = mode != RebaseMode::kSnapshotIsolation;
  const bool may_be_merge = appends_may_be_merges && change.intent == Intent::kAppend;
  Judge judge(draft, commits);
  if (is_serializable && (may_be_merge || change.intent == Intent::kRowChange)) {
    // The request does not say which rows it read, so no change of rows can be ruled out.
    for (const SnapshotPtr& commit : commits) {
      if (commit->operation() == iceberg::kReplace || IsCarrier(*commit)) continue;
      return judge.Blame(
          commit,
          may_be_merge
              ? "changed rows, and this client sends a MERGE that only inserts as an "
                "append; an INSERT lands when the client retries"
              : "changed rows that this MERGE, UPDATE, DELETE or overwrite may have had to read");
    }
  }
  const bool guards_keys =
      is_serializable && change.intent == Intent::kAppend &&
      (settings.serializable_merges || !draft.table().schema().identifier_field_ids.empty());
  if (!guards_keys && std::ranges::all_of(chain, &SentSnapshot::is_append) &&
      !change.replaces_partitions)
    return std::nullopt;
  if (chain[0].parent_list == nullptr) return "its parent has expired";
  for (const SentSnapshot& sent : chain) {
    if (!sent.difference.unlisted_paths.empty())
      return "it removes too many files to be judged within --memory-limit";
  }
  MemoryClaim memory(*chain[0].memory, 0);
  const NeededStatistics needed(draft.table());
  const auto read = [&](const ManifestFile& manifest, bool, const iceberg::VisitEntry& visit) {
    return draft.VisitEntries(manifest, needed.DetailFor(manifest), [&](ManifestEntry&& entry) {
      needed.DropOthers(entry.file);
      return visit(std::move(entry));
    });
  };
  const ListPtr head_list = LG_TRY(draft.ManifestsOf(commits[0]));
  const Result<Difference> since = Compare(*chain[0].parent_list, *head_list, read, {&memory});
  if (FailedWith(since, ErrorKind::kNotFound)) return "its parent has expired";
  if (FailedWith(since, ErrorKind::kTooLarge) || FailedWith(since, ErrorKind::kOverloaded))
    return "too many files have changed since to be compared within --memory-limit";
  if (!since) return std::unexpected(since.error());
  const auto conflict = guards_keys ? FindKeyOverlap(draft.table(), change, *since, commits)
                                    : FindFileConflict(change, *since);
  return conflict ? Why(judge.Blame(*conflict)) : std::nullopt;
}

}  // namespace

Result<Why> WhyNotRebase(Draft& draft, std::span<const SentSnapshot> chain, const SnapshotPtr& head,
                         RebaseMode mode, bool appends_may_be_merges) {
  if (head == nullptr) return "the branch has been removed";
  const auto commits = LG_TRY(CommitsSince(draft, chain[0].snapshot.parent_id, head));
  if (!commits || commits->back()->summary.contains(kReplacedTableKey)) {
    return fmt::format(
        "{} does not descend from its parent: the table was rolled back or replaced, or the "
        "parent is too old",
        Name(*head));
  }
  if (mode == RebaseMode::kOff)
    return Judge(draft, *commits).Blame(commits->back(), "came first, and rebase is off");
  if (!std::ranges::all_of(chain, &SentSnapshot::is_append)) {
    for (const SnapshotPtr& commit : *commits) {
      if (RewroteHistory(*commit))
        return Name(*commit) + " replaced files that this commit may have read";
    }
  }
  const Settings settings = draft.settings();
  for (const SentSnapshot& sent : chain) {
    if (Why why = WhyFenced(sent.snapshot, *commits, settings)) return why;
    if (Why why = WhySchemaIsInTheWay(draft.table(), sent.snapshot)) return why;
  }
  return WhyFilesAreInTheWay(draft, chain, *commits, mode, appends_may_be_merges, settings);
}

}  // namespace lakegate::table
