#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gc/context.h"
#include "state/holds.h"

// Finds what storage has and the state lacks, as after a restore of the state. It changes nothing.
namespace lakegate::gc {

// What storage has of a table that the state lacks.
struct Losses {
  // The last version that the state has lost and whose manifests can all be read.
  std::optional<table::TableVersion> newest;
  // The canonical URIs of all lost metadata files.
  std::vector<std::string> metadata_files;
  // Rows that may have been acknowledged. Without their tickets they cannot be published.
  int64_t staged_objects = 0;
  // The table's head. Null if its metadata file is gone or damaged.
  table::TablePtr head;
  // The table when the hold began. Null if that metadata file is gone or damaged.
  table::TablePtr base;

  bool is_empty() const { return head && metadata_files.empty() && staged_objects == 0; }
};

// The newest metadata file in a folder where no table or view has its current metadata. A stray
// belongs to a table or view that was dropped, has moved, or was lost by the state.
struct Stray {
  std::string uri;
  std::string uuid;  // Empty unless the file is a table's, and can be read.
  int64_t updated_ms = 0;
};

// Lists the whole warehouse.
Result<std::vector<Stray>> FindStrays(const Context& context, std::string_view warehouse);

// Lists the table's metadata and staging folders, and any folders to which the strays show that the
// table has moved.
Result<Losses> FindLosses(const Context& context, const state::Hold& hold,
                          std::span<const Stray> strays);

// The newest metadata file of each table or view in the warehouse that the state lacks, whether
// dropped or lost. Lists the whole warehouse.
Result<std::vector<std::string>> FindUnknownTables(const Context& context,
                                                   std::string_view warehouse);

// 7 for ".../00007-<uuid>.metadata.json".
std::optional<int64_t> VersionOf(std::string_view uri);

// The canonical URIs of the version's metadata file and of those in its log. Empty for null.
std::set<std::string> LineOf(const table::TablePtr& table);

}  // namespace lakegate::gc
