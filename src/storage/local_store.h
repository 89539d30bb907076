#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "storage/object_store.h"

namespace lakegate::storage {

struct LocalStoreOptions {
  // Folders that exist. Symbolic links beneath them are not followed.
  std::vector<std::string> roots;
  // Folders that stay out of reach even if a root holds them.
  std::vector<std::string> excluded;
  // Added to each write, to imitate an object store.
  int64_t write_delay_ms = 0;
};

// Files beneath the roots, and nowhere else.
Result<std::unique_ptr<ObjectStore>> OpenLocalStore(const LocalStoreOptions& options);

}  // namespace lakegate::storage
