#include "table/engine/sent_snapshot.h"

#include <atomic>

#include "base/text.h"
#include "storage/naming.h"

namespace lakegate::table {
namespace {

using iceberg::EntryStatus;
using iceberg::FileContent;
using iceberg::ManifestEntry;
using iceberg::ManifestFile;

// The removed data files that are listed take at most about a third of the budget.
constexpr int64_t kBudgetBytesPerRemovedFile = 4 * kKiB;
constexpr int64_t kBufferWaitMs = 2 * kSecondMs;
constexpr size_t kMaxSyncThreads = 16;

// A file that the request names is the request's fault.
template <typename T>
Result<T> AsSent(Result<T> result) {
  if (FailedWith(result, ErrorKind::kNotFound) || FailedWith(result, ErrorKind::kCorrupt)) {
    result.error().kind = ErrorKind::kInvalid;
  }
  return result;
}

void Inspect(const iceberg::Snapshot& snapshot, const ManifestEntry& raw, SentManifest& manifest) {
  CountEntry(raw, manifest.counted);
  if (!manifest.partition_fields) manifest.partition_fields = raw.file.partition.size();
  if ((raw.file.content != FileContent::kData) != manifest.counted.holds_deletes)
    manifest.mixes_contents = true;
  if (raw.status == EntryStatus::kAdded) {
    const auto provisional = [&](std::optional<int64_t> n) {
      return n > 0 && n == snapshot.sequence_number;
    };
    if (provisional(raw.sequence_number) || provisional(raw.file_sequence_number) ||
        (snapshot.first_row_id && raw.file.first_row_id >= snapshot.first_row_id)) {
      manifest.has_provisional_numbers = true;
    }
  } else if (raw.is_live() && !raw.sequence_number && snapshot.sequence_number > 0) {
    manifest.lacks_sequence_numbers = true;
  }
}

// Inspects each new manifest on the way, so that it is read once.
VisitManifest ReaderFor(Environment& env, const NeededStatistics& needed, MemoryClaim& buffers,
                        SentSnapshot& sent) {
  return [&, largest_bytes = int64_t{0}](const ManifestFile& manifest, bool is_new,
                                         const iceberg::VisitEntry& visit) mutable -> Status {
    // One manifest's bytes are held at a time.
    const int64_t bytes = std::max(largest_bytes, sent.BytesOf(manifest));
    LG_TRY(buffers.Add(bytes - std::exchange(largest_bytes, bytes)));
    if (is_new) {
      ManifestFile& counted = sent.manifests.emplace_back(manifest).counted;
      counted.sequence_number = INT64_MAX;
      iceberg::Recount({}, counted);
    }
    iceberg::Inheritance inheritance(manifest);
    const auto complete = [&](ManifestEntry&& entry) {
      if (is_new) Inspect(sent.snapshot, entry, sent.manifests.back());
      inheritance.Fill(entry);
      needed.DropOthers(entry.file);
      return visit(std::move(entry));
    };
    return env.manifests.VisitRawEntries(manifest, needed.DetailFor(manifest), complete);
  };
}

// Without the parent's list, an append is what it marks as added.
Result<Difference> OwnAdditions(const SentSnapshot& sent, const VisitManifest& read) {
  Difference difference;
  for (const ManifestFile& manifest : *sent.sent_list) {
    if (manifest.added_snapshot_id != sent.snapshot.id) continue;
    difference.new_manifests.push_back(manifest);
    LG_TRY(read(manifest, true, [&](ManifestEntry&& entry) -> Status {
      if (entry.status != EntryStatus::kAdded) return {};
      LG_TRY(sent.memory->Add(HeldBytes(entry)));
      difference.added.push_back(std::move(entry));
      return {};
    }));
  }
  difference.moved_intact = false;
  return difference;
}

Status CheckAppend(SentSnapshot& sent) {
  Difference& difference = sent.difference;
  const int64_t id = sent.snapshot.id;
  for (const ManifestEntry& entry : difference.removed) {
    if (entry.file.content == FileContent::kData) {
      return Fail(ErrorKind::kConflict,
                  "snapshot {} is an append, but its manifest list drops the live "
                  "file {}; build it again from its parent",
                  id, entry.file.path);
    }
  }
  for (const ManifestEntry& entry : difference.added) {
    if (entry.file.content != FileContent::kData || entry.status != EntryStatus::kAdded ||
        entry.snapshot_id != id) {
      return Fail(ErrorKind::kConflict,
                  "snapshot {} is an append, but its manifest list brings in {}, "
                  "which is not its own new data; build it again from its parent",
                  id, entry.file.path);
    }
  }
  // Java's appends drop delete files that apply to nothing. Keeping them is right in every case.
  if (!difference.removed.empty()) sent.reusable = false;
  difference.removed.clear();
  return {};
}

Status CheckAdded(const SentSnapshot& sent) {
  std::unordered_set<std::string> seen;
  for (const ManifestEntry& entry : sent.difference.added) {
    if (entry.file.record_count < 0 || entry.file.size_bytes < 0) {
      return Invalid("{} has a negative size or row count", entry.file.path);
    }
    if (entry.sequence_number > sent.snapshot.sequence_number &&
        sent.snapshot.sequence_number > 0) {
      return Invalid("{} has a higher sequence number than its snapshot", entry.file.path);
    }
    if (!seen.insert(entry.file.Identity()).second)
      return Invalid("{} is added twice", entry.file.path);
  }
  return {};
}

Status JudgeManifests(SentSnapshot& sent) {
  for (const SentManifest& manifest : sent.manifests) {
    if (manifest.mixes_contents)
      return Invalid("{} mixes data and delete files", manifest.counted.path);
    if (manifest.counted.added_snapshot_id != sent.snapshot.id || manifest.lacks_sequence_numbers)
      sent.reusable = false;
    if (manifest.has_provisional_numbers) sent.has_provisional_numbers = true;
  }
  return {};
}

// Engines do not sync local files, and an acknowledged commit must survive a power failure. Files
// that the server cannot reach are the engine's own affair.
Status MakeDurable(Environment& env, const Difference& difference) {
  std::set<std::string_view> unique;
  for (const ManifestFile& manifest : difference.new_manifests) unique.insert(manifest.path);
  for (const ManifestEntry& entry : difference.added) unique.insert(entry.file.path);
  const std::vector<std::string_view> uris(unique.begin(), unique.end());
  std::atomic<size_t> next = 0;
  const auto sync = [&](size_t) -> Status {
    for (size_t i = next++; i < uris.size(); i = next++) {
      Status synced = env.store.Sync(uris[i]);
      if (!FailedWith(synced, ErrorKind::kUnavailable)) continue;
      next = uris.size();
      return synced;
    }
    return {};
  };
  constexpr size_t kFewFiles = 4;
  if (uris.size() <= kFewFiles) return sync(0);
  return env.io.ForEach(std::min(uris.size(), kMaxSyncThreads), sync);
}

// When DuckDB replaces one deletion vector it drops all that share its Puffin file, which would
// bring back the deleted rows of data files that it never touched. Those vectors stay.
void KeepVectorsDroppedByPath(SentSnapshot& sent) {
  Difference& difference = sent.difference;
  std::unordered_set<std::string> touched;
  for (const ManifestEntry& entry : difference.added) {
    if (entry.file.is_deletion_vector()) touched.insert(entry.file.SoleTarget().value_or(""));
  }
  for (const ManifestEntry& entry : difference.removed) touched.insert(entry.file.path);
  const auto is_meant = [&](const iceberg::DataFile& file) {
    if (!file.is_deletion_vector()) return true;
    const std::string target = file.SoleTarget().value_or("");
    return touched.contains(target) || difference.IsUnlisted(target);
  };
  std::unordered_set<std::string> puffins;
  for (const ManifestEntry& entry : difference.removed) {
    if (entry.file.is_deletion_vector() && is_meant(entry.file)) puffins.insert(entry.file.path);
  }
  const size_t kept = std::erase_if(difference.removed, [&](const ManifestEntry& entry) {
    return puffins.contains(entry.file.path) && !is_meant(entry.file);
  });
  if (kept > 0) sent.reusable = false;
}

// Reads the manifest list, and settles whether its new manifests may be read.
Status AdmitManifests(Environment& env, SentSnapshot& sent, const Bounds* bounds) {
  const auto admit = [&](const std::string& uri) -> Status {
    if (bounds != nullptr) return bounds->CheckMetadataFile(uri);
    sent.vouchers.push_back(storage::Vouch(env.store, uri));
    return {};
  };
  LG_TRY(admit(sent.snapshot.manifest_list));
  sent.sent_list = LG_TRY(AsSent(env.manifests.List(sent.snapshot.manifest_list)));
  LG_TRY(sent.memory->Add(MemoryBytes(*sent.sent_list)));
  std::unordered_set<std::string_view> known;
  if (sent.parent_list != nullptr) {
    for (const ManifestFile& manifest : *sent.parent_list) known.insert(manifest.path);
  }
  for (const ManifestFile& manifest : *sent.sent_list) {
    const bool is_new = sent.parent_list != nullptr
                            ? !known.contains(manifest.path)
                            : manifest.added_snapshot_id == sent.snapshot.id;
    if (is_new) LG_TRY(admit(manifest.path));
  }
  return {};
}

}  // namespace

Result<SentSnapshot> ReadSentSnapshot(Environment& env, const iceberg::TableMetadata& table,
                                      iceberg::Snapshot snapshot, ListPtr parent_list,
                                      const Bounds* bounds, std::shared_ptr<MemoryClaim> memory) {
  SentSnapshot sent{.snapshot = std::move(snapshot),
                    .parent_list = std::move(parent_list),
                    .memory = std::move(memory)};
  const std::string_view operation = sent.snapshot.operation();
  constexpr std::array kOperations = {iceberg::kAppend, iceberg::kReplace, iceberg::kOverwrite,
                                      iceberg::kDelete};
  if (!sent.snapshot.summary.empty() && !std::ranges::contains(kOperations, operation)) {
    return Invalid("the operation '{}' is not append, replace, overwrite or delete",
                   Excerpt(operation));
  }
  if (sent.snapshot.key_id) return Invalid("encrypted manifest lists are not supported");
  LG_TRY(AdmitManifests(env, sent, bounds));

  const NeededStatistics needed(table);
  // Apart from the claim that lasts while the commit waits in the queue.
  MemoryClaim buffers(*sent.memory, kBufferWaitMs);
  const VisitManifest read = ReaderFor(env, needed, buffers, sent);
  if (sent.parent_list != nullptr) {
    const DifferenceLimits limits{
        sent.memory.get(),
        static_cast<size_t>(1 + sent.memory->budget().limit_bytes() / kBudgetBytesPerRemovedFile)};
    sent.difference = LG_TRY(AsSent(Compare(*sent.parent_list, *sent.sent_list, read, limits)));
  } else if (sent.is_append()) {
    sent.difference = LG_TRY(AsSent(OwnAdditions(sent, read)));
  } else {
    return Fail(ErrorKind::kConflict,
                "the parent snapshot {} has expired or never existed; reload the table",
                sent.snapshot.parent_id.value_or(0));
  }
  if (bounds != nullptr) {
    for (const ManifestEntry& entry : sent.difference.added)
      LG_TRY(bounds->CheckDataFile(entry.file.path));
  }
  sent.reusable = sent.difference.moved_intact;
  if (sent.is_append()) LG_TRY(CheckAppend(sent));
  if (operation != iceberg::kReplace) KeepVectorsDroppedByPath(sent);
  LG_TRY(CheckAdded(sent));
  LG_TRY(JudgeManifests(sent));
  LG_TRY(MakeDurable(env, sent.difference));
  return sent;
}

}  // namespace lakegate::table
