#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/lru_cache.h"
#include "base/result.h"
#include "iceberg/manifest.h"
#include "iceberg/manifest_list.h"
#include "storage/object_store.h"

namespace lakegate::iceberg {

// Reads manifest lists and manifests through a bounded cache. Thread-safe.
class ManifestReader {
 public:
  using Entries = std::vector<ManifestEntry>;

  ManifestReader(storage::ObjectStore& store, int64_t cache_bytes);

  Result<std::shared_ptr<const ManifestList>> List(std::string_view uri);

  // As written, with nothing inherited.
  Result<std::shared_ptr<const Entries>> RawEntries(const ManifestFile& manifest);

  // With every number inherited. Includes deleted entries.
  Result<Entries> InheritedEntries(const ManifestFile& manifest);

  // Visits the live data and delete files of a snapshot, one manifest in memory at a time.
  Status VisitLiveFiles(const Snapshot& snapshot,
                        const std::function<Status(ManifestEntry&&)>& visit);

  // The sorted PathHash of each live file: small enough to keep for a whole table.
  Result<std::shared_ptr<const std::vector<uint64_t>>> LiveHashes(const ManifestFile& manifest);

  // Spares the next reader a trip to storage for what the caller has just written.
  void Remember(std::string_view uri, std::shared_ptr<const ManifestList> list);
  void Remember(std::string_view uri, std::shared_ptr<const Entries> entries);

 private:
  storage::ObjectStore& store_;
  LruCache<ManifestList> lists_;
  LruCache<Entries> entries_;
  LruCache<std::vector<uint64_t>> hashes_;
};

// Equal for every spelling of a URI.
uint64_t PathHash(std::string_view uri);
std::vector<uint64_t> SortedLiveHashes(const ManifestReader::Entries& entries);

}  // namespace lakegate::iceberg
