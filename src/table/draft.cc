#include "table/draft.h"

#include "base/guarded.h"
#include "iceberg/table_editor.h"
#include "state/deleted_keys.h"
#include "state/files.h"
#include "storage/uri.h"
#include "table/manifest_writer.h"
#include "table/memory_claim.h"
#include "table/merge_rules.h"
#include "table/stranding.h"
#include "table/summary.h"

namespace lakegate::table {
namespace {

using iceberg::ManifestFile;
using iceberg::SnapshotPtr;
using iceberg::TableMetadata;

// More than the commits that a busy table takes while one writer prepares its own.
constexpr size_t kRetiredSnapshotsCached = 1024;
constexpr size_t kMaxSnapshotLogEntries = 10'000;
// DuckDB opens a file from the metadata log that it was sent a moment ago.
constexpr int64_t kOldMetadataGraceMs = 5 * kSecondMs;
constexpr int64_t kMaxDecodedEntriesBytes = 16 * kMiB;

template <typename T>
void KeepLast(std::vector<T>& items, size_t count) {
  if (items.size() > count) items.erase(items.begin(), items.end() - static_cast<ptrdiff_t>(count));
}

// A table may take back a statistics file that had left it, but not once its deletion has begun.
void ProtectStatistics(Draft& draft, const TableMetadata& before) {
  const std::set<std::string> known = StatisticsFiles(before);
  for (const std::string& path : StatisticsFiles(draft.table())) {
    if (!known.contains(path)) draft.RequireUnclaimed({storage::CanonicalUri(path)});
  }
}

bool MayMergeDifferently(const TableMetadata& before, const TableMetadata& after) {
  return before.current_schema_id != after.current_schema_id ||
         MergeProperties(before.properties) != MergeProperties(after.properties);
}

// The sequence number after which the table's deleted keys no longer hold, if there is one.
std::optional<int64_t> WhenDeletesWereUndone(const TableMetadata& before,
                                             const TableMetadata& after) {
  constexpr int64_t kAll = -1;
  if (MayMergeDifferently(before, after) && KeyAndSequenceOf(before) != KeyAndSequenceOf(after))
    return kAll;
  const SnapshotPtr old_head = before.current_snapshot();
  const SnapshotPtr head = after.current_snapshot();
  if (old_head == nullptr || (head != nullptr && head->id == old_head->id)) return std::nullopt;
  if (head == nullptr) return kAll;
  if (head->parent_id == old_head->id) return std::nullopt;
  const std::vector<SnapshotPtr> line = after.Ancestry(head->id);
  if (std::ranges::contains(line, old_head->id, &iceberg::Snapshot::id)) return std::nullopt;
  if (head->summary.contains(kRecalledKey)) return head->sequence_number;
  // Another branch may have newer snapshots, so what counts is where it left main.
  std::unordered_set<int64_t> old_line;
  for (const SnapshotPtr& snapshot : before.Ancestry(old_head->id)) old_line.insert(snapshot->id);
  for (const SnapshotPtr& snapshot : line) {
    if (old_line.contains(snapshot->id)) return snapshot->sequence_number;
  }
  // The snapshots in between have retired.
  for (const SnapshotPtr& snapshot : line) {
    if (before.FindSnapshot(snapshot->id) != nullptr) return snapshot->sequence_number;
  }
  return kAll;
}

void ForgetUndoneDeletes(Draft& draft, const TableMetadata& before) {
  if (!before.properties.contains(kSequenceFieldProperty)) return;
  if (const auto number = WhenDeletesWereUndone(before, draft.table())) {
    draft.Require([table_id = draft.base().id, number](state::Sql& sql) {
      return ForgetKeysDeletedAfterSnapshot(sql, table_id, *number);
    });
  }
}

// The server may have written a file before the table's location or write path changed.
Status BorrowIfStray(state::Sql& sql, const TableVersion& table, std::string_view write_folder,
                     std::string_view path) {
  if (storage::IsWithin(path, table.metadata.location)) return {};
  const std::string uri = storage::CanonicalUri(path);
  if (storage::IsWithin(uri, storage::CanonicalUri(table.metadata.location)) ||
      storage::IsWithin(uri, storage::CanonicalUri(write_folder))) {
    return {};
  }
  return BorrowFile(sql, table.id, uri);
}

}  // namespace

Draft::Draft(Environment& env, TablePtr base)
    : env_(env),
      base_(std::move(base)),
      table_(base_->metadata),
      now_ms_(std::max(env.clock.NowMs(), table_.last_updated_ms)) {}

std::set<int64_t> Draft::NewSnapshotIds() const {
  std::set<int64_t> ids;
  for (const auto& [snapshot, sent_list] : added_) ids.insert(snapshot->id);
  return ids;
}

const Draft::File* Draft::FindFile(std::string_view uri) const {
  const auto found = std::ranges::find(files_, uri, &File::uri);
  return found == files_.end() ? nullptr : &*found;
}

std::string Draft::NewUri(std::string_view name) const {
  return MetadataFolder(table_.location, table_.properties).append(1, '/').append(name);
}

Result<ListPtr> Draft::ManifestsOf(const SnapshotPtr& snapshot) {
  if (snapshot == nullptr) return std::make_shared<iceberg::ManifestList>();
  if (const File* file = FindFile(snapshot->manifest_list)) return file->list;
  return env_.manifests.List(snapshot->manifest_list);
}

Result<Entries> Draft::InheritedEntries(const ManifestFile& manifest) {
  const File* file = FindFile(manifest.path);
  if (file == nullptr) return env_.manifests.InheritedEntries(manifest);
  Entries entries = file->entries ? *file->entries
                                  : LG_TRY(iceberg::DecodeManifest(file->bytes, manifest.spec_id));
  Inherit(manifest, entries);
  return entries;
}

Status Draft::VisitEntries(const ManifestFile& manifest, iceberg::Detail detail,
                           const iceberg::VisitEntry& visit) {
  if (FindFile(manifest.path) != nullptr) {
    for (iceberg::ManifestEntry& entry : LG_TRY(InheritedEntries(manifest)))
      LG_TRY(visit(std::move(entry)));
    return {};
  }
  return VisitInherited(env_.manifests, manifest, detail, visit);
}

Result<iceberg::Digest> Draft::LiveAmong(const ManifestFile& manifest,
                                         std::span<const uint64_t> wanted) {
  const File* file = FindFile(manifest.path);
  if (file == nullptr) return env_.manifests.LiveAmong(manifest, wanted);
  if (!file->hashes) file->hashes = SortedLiveHashes(LG_TRY(InheritedEntries(manifest)));
  return iceberg::Among(*file->hashes, wanted);
}

void Draft::Require(state::Step step) { steps_.emplace_back(owner_, std::move(step)); }

void Draft::RequireUnclaimed(std::vector<std::string> uris) {
  unclaimed_.emplace_back(owner_, std::move(uris));
}

void Draft::Discard(std::string uri) { discarded_.push_back(std::move(uri)); }

void Draft::Backdate(int64_t time_ms) {
  backdated_ = table_.current_snapshot();
  backdated_ms_ = std::min(now_ms_, std::max(time_ms, base_->metadata.last_updated_ms + 1));
}

Result<ManifestFile> Draft::AddManifest(Entries entries, int64_t snapshot_id,
                                        int64_t sequence_number) {
  auto [bytes, manifest] = LG_TRY(EncodeManifest(table_, entries, snapshot_id, sequence_number));
  manifest.path = NewUri(env_.random.Uuid() + "-m0.avro");
  File file{.uri = manifest.path, .bytes = std::move(bytes), .is_manifest = true};
  file.bytes.shrink_to_fit();
  for (const iceberg::ManifestEntry& entry : entries) {
    if (entry.status == iceberg::EntryStatus::kAdded) file.added_paths.push_back(entry.file.path);
  }
  int64_t room = kMaxDecodedEntriesBytes;
  for (const File& other : files_) room -= other.entries_bytes;
  if (const int64_t entries_bytes = MemoryBytes(entries); entries_bytes <= room) {
    file.entries_bytes = entries_bytes;
    file.entries = std::make_shared<Entries>(std::move(entries));
  }
  files_.push_back(std::move(file));
  return manifest;
}

std::string Draft::AddManifestList(const iceberg::Snapshot& snapshot, iceberg::ManifestList list) {
  File& file = files_.emplace_back();
  file.uri = NewUri(fmt::format("snap-{}-0-{}.avro", snapshot.id, env_.random.Uuid()));
  file.bytes = EncodeManifestList(table_.format_version, snapshot, list);
  file.list = std::make_shared<iceberg::ManifestList>(std::move(list));
  return file.uri;
}

void Draft::AddSnapshot(const SnapshotPtr& snapshot, std::string sent_list) {
  table_.snapshots.push_back(snapshot);
  table_.last_sequence_number = std::max(table_.last_sequence_number, snapshot->sequence_number);
  table_.next_row_id += snapshot->added_rows.value_or(0);
  added_.emplace_back(snapshot, std::move(sent_list));
}

Status Draft::CheckChange(const TableMetadata& before) const {
  if (table_.current_schema_id >= 0 && MayMergeDifferently(before, table_))
    LG_TRY(MergeRules::Of(table_));
  if (table_.location == before.location && table_.properties == before.properties) return {};
  LG_TRY(CheckProperties(before.properties, table_.properties));
  LG_TRY(env_.store.CheckAllowed(table_.location));
  for (const char* key : {"write.metadata.path", "write.data.path"}) {
    const auto path = table_.Property(key);
    if (path && path != before.Property(key)) LG_TRY(env_.store.CheckAllowed(*path));
  }
  return {};
}

Status Draft::Apply(size_t owner, const std::function<Status(Draft&)>& change) {
  owner_ = owner;
  TableMetadata before = table_;
  const std::array sizes = {files_.size(), steps_.size(),     discarded_.size(),
                            added_.size(), unclaimed_.size(), expiries_.size()};
  Status status = Guarded([&] { return change(*this); });
  if (status) status = CheckChange(before);
  if (status) {
    ProtectStatistics(*this, before);
    ForgetUndoneDeletes(*this, before);
  } else {
    table_ = std::move(before);
    files_.resize(sizes[0]);
    steps_.resize(sizes[1]);
    discarded_.resize(sizes[2]);
    added_.resize(sizes[3]);
    unclaimed_.resize(sizes[4]);
    expiries_.resize(sizes[5]);
  }
  return status;
}

// The timeline has no gaps, so all that comes before a snapshot which leaves goes with it. Takes
// the snapshots that go to the server's history out of `left`.
void Draft::CutTimeline(std::unordered_set<int64_t>& left) {
  past_ = TimelineOf(base_->metadata);
  while (!past_.empty() && !(past_.back().snapshot && left.contains(past_.back().snapshot->id)))
    past_.pop_back();
  if (past_.empty()) return;
  const auto& log = base_->metadata.snapshot_log;
  table_.snapshot_log.assign(log.begin() + std::ranges::count_if(past_, &Moment::is_logged),
                             log.end());
  for (const Moment& moment : past_) {
    if (moment.snapshot != nullptr) left.erase(moment.snapshot->id);
  }
}

void Draft::NoteWhatLeft(TableVersion& next) {
  std::unordered_set<int64_t> kept(table_.snapshots.size());
  for (const SnapshotPtr& snapshot : table_.snapshots) kept.insert(snapshot->id);
  next.retired = base_->retired;
  std::unordered_set<int64_t> left;
  const auto note = [&](const SnapshotPtr& snapshot) {
    if (kept.contains(snapshot->id)) return;
    if (!IsStandIn(*snapshot)) next.retired.push_back(snapshot);
    // Whoever has discarded a snapshot's list has seen to its other files.
    if (IsStandIn(*snapshot) && std::ranges::contains(discarded_, snapshot->manifest_list)) return;
    retired_.push_back(snapshot);
    left.insert(snapshot->id);
  };
  std::ranges::for_each(base_->metadata.snapshots, note);
  std::ranges::for_each(std::views::keys(added_), note);
  KeepLast(next.retired, kRetiredSnapshotsCached);
  if (!left.empty() && next.settings.cleans_up() && next.settings.history_ms() > 0) {
    CutTimeline(left);
    std::erase_if(retired_,
                  [&](const SnapshotPtr& snapshot) { return !left.contains(snapshot->id); });
  }
  std::ranges::set_difference(StatisticsFiles(base_->metadata), StatisticsFiles(table_),
                              std::back_inserter(discarded_));

  auto& log = table_.metadata_log;
  if (!is_new_table()) log.push_back({base_->metadata.last_updated_ms, base_->metadata_location});
  const int64_t excess =
      std::ssize(log) - std::max<int64_t>(1, next.settings.metadata_versions_max);
  for (int64_t i = 0; i < excess; ++i) old_metadata_files_.push_back(log[i].file);
  if (excess > 0) log.erase(log.begin(), log.begin() + excess);
}

TablePtr Draft::Seal() {
  if (!is_new_table() && added_.empty() && ToJsonText(table_) == ToJsonText(base_->metadata)) {
    return sealed_ = base_;
  }
  auto next = std::make_shared<TableVersion>();
  next->id = base_->id;
  next->settings = settings();
  const bool strands = !is_new_table() && WhyRowsAreStranded(base_->metadata, table_);
  next->epoch = base_->epoch + (strands ? 1 : 0);
  NoteWhatLeft(*next);

  // The group's earlier snapshots were never current, so time travel must not find them.
  const SnapshotPtr current = table_.current_snapshot();
  auto& log = table_.snapshot_log;
  if (current != nullptr && (log.empty() || current != base_->metadata.current_snapshot())) {
    log.push_back({current == backdated_ ? backdated_ms_ : now_ms_, current->id});
    KeepLast(log, std::max(kMaxSnapshotLogEntries, table_.snapshots.size()));
  }
  table_.last_updated_ms = now_ms_;

  next->metadata_location = NewUri(NextMetadataName(base_->metadata_location, env_.random.Uuid()));
  std::string text = ToJsonText(table_);
  next->json = WrapMetadata(next->metadata_location, text);
  // First, since it is the largest.
  files_.insert(files_.begin(), {next->metadata_location, std::move(text)});
  next->metadata = std::move(table_);
  return sealed_ = std::move(next);
}

Status Draft::WriteFiles() {
  return env_.io.ForEach(files_.size(),
                         [&](size_t i) { return env_.store.Put(files_[i].uri, files_[i].bytes); });
}

Status Draft::Record(state::Sql& sql, std::optional<size_t>& failed_owner) const {
  const auto judge = [&](size_t owner, Status status) {
    if (!status && status.error().kind != ErrorKind::kUnavailable) failed_owner = owner;
    return status;
  };
  std::vector<std::pair<size_t, state::Later<void>>> checks;
  checks.reserve(unclaimed_.size());
  for (const auto& [owner, uris] : unclaimed_)
    checks.emplace_back(owner, CheckNoneClaimed(sql, uris));
  for (const auto& [owner, check] : checks) LG_TRY(judge(owner, check()));
  for (const auto& [owner, step] : steps_) LG_TRY(judge(owner, step(sql)));
  const TableMetadata& table = sealed_->metadata;
  for (const File& file : files_) {
    if (!file.is_manifest) continue;
    LG_TRY(
        BorrowIfStray(sql, *sealed_, MetadataFolder(table.location, table.properties), file.uri));
    const std::string data_folder = table.Property("write.data.path").value_or(table.location);
    for (const std::string& path : file.added_paths)
      LG_TRY(BorrowIfStray(sql, *sealed_, data_folder, path));
  }
  std::vector<state::LoggedCommit> commits;
  commits.reserve(added_.size());
  for (const auto& [snapshot, sent_list] : added_) {
    commits.push_back({snapshot->id, sent_list, snapshot->json_text});
  }
  if (!commits.empty()) LG_TRY(LogCommits(sql, base_->id, commits, now_ms_));

  return RecordWhatLeft(sql);
}

Status Draft::RecordWhatLeft(state::Sql& sql) const {
  const int64_t id = base_->id;
  const Settings& settings = sealed_->settings;
  if (!past_.empty()) LG_TRY(RecordMoments(sql, id, base_->metadata, past_, settings, now_ms_));
  for (const Expiry& expiry : expiries_) LG_TRY(ExpireVersions(sql, id, expiry, now_ms_));
  // Without automatic maintenance nobody would take these records away again.
  if (!settings.cleans_up()) return {};
  if (!is_new_table() && sealed_->metadata.properties != base_->metadata.properties)
    LG_TRY(ReviewAtOnce(sql, id));
  for (const SnapshotPtr& snapshot : retired_)
    LG_TRY(RecordRetiredSnapshot(sql, id, snapshot->id, snapshot->manifest_list, now_ms_));
  for (const std::string& uri : discarded_)
    LG_TRY(RecordDeadFile(sql, id, storage::CanonicalUri(uri), now_ms_ + settings.delete_after_ms));
  int64_t grace_ms = std::min(settings.delete_after_ms, kOldMetadataGraceMs);
  if (const std::optional<bool> at_once = settings.delete_metadata_after_commit)
    grace_ms = *at_once ? 0 : settings.delete_after_ms;
  for (const std::string& uri : old_metadata_files_)
    LG_TRY(RecordDeadFile(sql, id, storage::CanonicalUri(uri), now_ms_ + grace_ms));
  return {};
}

void Draft::OnCommitted() {
  int64_t rewritten_bytes = 0;
  for (const File& file : files_) {
    if (file.list) env_.manifests.Remember(file.uri, file.list);
    if (file.entries) env_.manifests.Remember(file.uri, file.entries);
    if (file.is_manifest)
      rewritten_bytes += file.entries ? file.entries_bytes : kMaxDecodedEntriesBytes;
  }
  ReturnFreedMemory(rewritten_bytes);
}

void Draft::DeleteFiles() {
  // What stays is an orphan, which maintenance removes.
  for (const File& file : files_) std::ignore = env_.store.Delete(file.uri);
}

}  // namespace lakegate::table
