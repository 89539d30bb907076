#pragma once

#include <functional>
#include <string>

#include "base/memory_budget.h"
#include "catalog/tables.h"
#include "ingest/publish/publisher.h"
#include "interop/import/source.h"
#include "interop/mirror/mirrors.h"

namespace lakegate::interop::writers {

// What the commits of other formats' writers work with. The references must outlive it.
class Resources {
 public:
  Resources(table::Committer& committer, catalog::Tables& tables, ingest::Publisher& publisher,
            Mirrors& mirrors, int64_t memory_bytes)
      : committer(committer),
        tables(tables),
        publisher(publisher),
        mirrors(mirrors),
        listing_memory(memory_bytes),
        copying_memory(memory_bytes / 2) {}

  table::Environment& env() const { return committer.env(); }

  // Copies are encoded on the server's own pool, so the caller must not be one of its threads.
  imports::Context Reading(int64_t memory_bytes) const {
    return {env(), publisher.resources().cpu, memory_bytes, [] { return Status(); },
            /*is_confined=*/true};
  }

  table::Committer& committer;
  catalog::Tables& tables;
  ingest::Publisher& publisher;
  Mirrors& mirrors;
  // A commit reserves from the first for its list of files, and then from the second if it copies.
  MemoryBudget listing_memory;
  MemoryBudget copying_memory;
};

inline constexpr int64_t kMemoryWaitMs = 30 * kSecondMs;
// What one file of a commit takes, with its statistics.
inline constexpr int64_t kSentFileBytes = 8 * kKiB;

// Who sends a commit.
struct Sender {
  std::string principal;
  std::function<bool()> is_gone;
};

}  // namespace lakegate::interop::writers
