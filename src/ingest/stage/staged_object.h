#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "iceberg/data_file.h"
#include "iceberg/table_metadata.h"

// A staged object is kStagedHeader followed by slices. A slice is either an Arrow IPC stream with
// field ids, compressed whole with zstd, or a manifest of finished data files. A ticket names the
// slices that count, as "offset:length:xxh3:spec" separated by spaces, where spec is -1 for rows.
// Rows may lack columns that are null in all of them.
// The one slice of a ticket of dead letters is what EncodeDeadLetters gives, with the spec -2.
namespace lakegate::ingest {

inline constexpr std::string_view kStagedHeader = "Lakegate staged 1\n";

using Batches = std::vector<std::shared_ptr<arrow::RecordBatch>>;

struct Slice {
  static constexpr int kRows = -1;
  static constexpr int kDeadLetters = -2;

  std::string bytes;
  int spec_id = kRows;
};

// Where the staged object with this UUID lies.
std::string StagedUri(std::string_view table_location, std::string_view uuid);

// Each requires one or more of its items.
Result<Slice> EncodeRows(const Batches& batches);
Result<Slice> EncodeFiles(const iceberg::TableMetadata& table,
                          const std::vector<iceberg::DataFile>& files);

// Adds a slice to an object, and gives its part of the ticket's text.
std::string AppendSlice(std::string& object, const Slice& slice);

// The errors of these are kCorrupt.
Result<std::vector<Slice>> ReadSlices(std::string_view object, std::string_view ticket_slices);
Result<Batches> DecodeRows(const Slice& slice);
Result<std::vector<iceberg::DataFile>> DecodeFiles(const Slice& slice);

}  // namespace lakegate::ingest
