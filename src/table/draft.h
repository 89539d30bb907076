#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "iceberg/manifest.h"
#include "state/commit_log.h"
#include "table/environment.h"
#include "table/history/timeline.h"
#include "table/table_version.h"

namespace lakegate::table {

using Entries = iceberg::ManifestReader::Entries;
using ListPtr = std::shared_ptr<const iceberg::ManifestList>;

// The next version of a table, while a group of changes builds it. Nothing reaches storage or the
// database before WriteFiles and Record, so a draft can be dropped at any time.
class Draft {
 public:
  // For a new table, `base` has an id and nothing else.
  Draft(Environment& env, TablePtr base);

  Environment& env() const { return env_; }
  const TableVersion& base() const { return *base_; }
  // The head, with the group's earlier changes.
  iceberg::TableMetadata& table() { return table_; }
  Settings settings() const { return SettingsOf(table_.properties); }
  // The time of everything in this version.
  int64_t now_ms() const { return now_ms_; }
  bool is_new_table() const { return base_->metadata_location.empty(); }
  std::set<int64_t> NewSnapshotIds() const;

  // These also see the draft's own files. A null snapshot has no manifests.
  Result<ListPtr> ManifestsOf(const iceberg::SnapshotPtr& snapshot);
  Result<Entries> InheritedEntries(const iceberg::ManifestFile& manifest);
  // The same one by one. `visit` may add manifests to the draft.
  Status VisitEntries(const iceberg::ManifestFile& manifest, iceberg::Detail detail,
                      const iceberg::VisitEntry& visit);
  // See ManifestReader::LiveAmong.
  Result<iceberg::Digest> LiveAmong(const iceberg::ManifestFile& manifest,
                                    std::span<const uint64_t> wanted);

  // Runs `step` in the transaction that swaps the table's pointer. If it fails, so does the change
  // that asked for it, and the rest of the group goes on without that change.
  void Require(state::Step step);
  // Requires that the collector has claimed none of these canonical URIs. The checks of a whole
  // group share a round trip.
  void RequireUnclaimed(std::vector<std::string> uris);
  // The file goes after the grace period, unless a snapshot then names it.
  void Discard(std::string uri);
  // Gives up versions of the server's history, including those that this draft moves there.
  void Expire(Expiry expiry) { expiries_.push_back(std::move(expiry)); }
  // Has the snapshot log say that main's present snapshot became current at this earlier time, if
  // it is still main's when the draft is sealed. The time stays after the base version's.
  void Backdate(int64_t time_ms);

  // For SnapshotBuilder.
  Result<iceberg::ManifestFile> AddManifest(Entries entries, int64_t snapshot_id,
                                            int64_t sequence_number);
  std::string AddManifestList(const iceberg::Snapshot& snapshot, iceberg::ManifestList list);
  void AddSnapshot(const iceberg::SnapshotPtr& snapshot, std::string sent_list);

  // The rest is for the Committer, in this order.

  // Applies one change, or on an error leaves the draft as it was. `owner` names it in Record.
  Status Apply(size_t owner, const std::function<Status(Draft&)>& change);
  // Completes the logs, and gives the new version: the base itself if nothing differs.
  TablePtr Seal();
  Status WriteFiles();
  // Runs the steps. Sets `failed_owner` if the error is one change's own.
  Status Record(state::Sql& sql, std::optional<size_t>& failed_owner) const;
  // After the transaction: one of these if its outcome is known.
  void OnCommitted();
  void DeleteFiles();

 private:
  struct File {
    std::string uri;
    std::string bytes;
    ListPtr list;
    // The rest is for a manifest. A draft with many entries keeps the later ones only as `bytes`.
    bool is_manifest = false;
    std::shared_ptr<const Entries> entries;
    int64_t entries_bytes = 0;
    std::vector<std::string> added_paths;
    mutable std::optional<iceberg::Digest> hashes;  // Made on first use.
  };

  const File* FindFile(std::string_view uri) const;
  std::string NewUri(std::string_view name) const;
  Status CheckChange(const iceberg::TableMetadata& before) const;
  void NoteWhatLeft(TableVersion& next);
  void CutTimeline(std::unordered_set<int64_t>& left);
  Status RecordWhatLeft(state::Sql& sql) const;

  Environment& env_;
  const TablePtr base_;
  iceberg::TableMetadata table_;
  const int64_t now_ms_;
  size_t owner_ = 0;
  std::vector<File> files_;
  std::vector<std::pair<size_t, state::Step>> steps_;
  std::vector<std::pair<size_t, std::vector<std::string>>> unclaimed_;
  std::vector<std::string> discarded_;
  std::vector<std::pair<iceberg::SnapshotPtr, std::string>> added_;  // With the list that was sent.
  iceberg::SnapshotPtr backdated_;
  int64_t backdated_ms_ = 0;
  std::vector<Expiry> expiries_;
  std::vector<Moment> past_;  // For the server's history.
  std::vector<iceberg::SnapshotPtr> retired_;
  std::vector<std::string> old_metadata_files_;
  TablePtr sealed_;
};

}  // namespace lakegate::table
