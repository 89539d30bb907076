#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "storage/object_store.h"

namespace lakegate::storage {

struct StoreOptions {
  // The warehouse and the other allowed locations: local folders that exist, or remote URIs.
  std::vector<std::string> roots;
  // Local folders that stay out of reach even if a root holds them.
  std::vector<std::string> excluded;
  // Added to each local write, to imitate an object store.
  int64_t write_delay_ms = 0;
  // The configuration file's tables, of which [s3] and [hdfs] count here.
  Json sections = Json::object();
  // Uploads share this much memory, and wait in unnamed files beyond it.
  int64_t upload_memory_bytes = 128 * kMiB;
  std::string spool_directory;
};

// Whether it is an s3, s3a, s3n or hdfs URI.
bool IsRemote(std::string_view uri);

// One store for all the roots, which hands each URI on by its scheme. Sends no request.
Result<std::unique_ptr<ObjectStore>> OpenStore(const StoreOptions& options);

}  // namespace lakegate::storage
