#pragma once

#include <functional>

#include "scan/row_counter.h"
#include "server/lake.h"

// Counting a table's current files, for its layout and for the preview of its lifecycle.
namespace lakegate::server {

inline constexpr size_t kMaxPartitionsShown = 50;

struct FileTally {
  void Add(const iceberg::DataFile& file) {
    const bool is_data = file.content == iceberg::FileContent::kData;
    ++(is_data ? files : delete_files);
    bytes += file.content_size_bytes.value_or(file.size_bytes);
  }

  int64_t files = 0;
  int64_t delete_files = 0;
  scan::RowCount rows = 0;
  int64_t bytes = 0;
};

// Visits the current snapshot's data and delete files. Fails on one whose spec the table lacks.
inline Status VisitCurrentFiles(Lake& lake, const iceberg::TableMetadata& table,
                                const std::function<void(const iceberg::DataFile&)>& visit) {
  const iceberg::SnapshotPtr current = table.current_snapshot();
  if (current == nullptr) return {};
  return lake.env().manifests.VisitLiveFiles(
      *current, [&](iceberg::ManifestEntry&& entry) -> Status {
        if (table.FindSpec(entry.file.spec_id) == nullptr)
          return Fail(ErrorKind::kCorrupt, "{} has an unknown spec", entry.file.path);
        visit(entry.file);
        return {};
      });
}

}  // namespace lakegate::server
