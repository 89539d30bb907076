#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/deletion_vector.h"
#include "interop/paimon/folder.h"

namespace lakegate::interop::paimon {

// Reads Paimon's 32-bit deletion vector, the only kind that all its readers take: a big-endian
// size, then a magic number and a Roaring bitmap, then a checksum. Bytes may follow the vector.
// Errors are kCorrupt.
Result<iceberg::PositionSet> DecodeVector(std::string_view bytes);

// How the name of an index manifest begins.
inline constexpr std::string_view kIndexManifestKind = "index-manifest";

// The index manifest of the newest snapshot, which locates every live vector.
class VectorIndex {
 public:
  static Result<VectorIndex> Load(const Folder& folder, std::optional<std::string> name);

  // All the deleted rows of some data files, by each file's partition and its name in Paimon. Null
  // means none.
  using Changes = std::map<std::pair<std::string, std::string>, const iceberg::PositionSet*>;

  // Gives whether a vector came or went.
  bool Apply(const Changes& changes, NewFiles& out);

  // Nothing if there is no vector.
  const std::optional<std::string>& name() const { return name_; }
  // The names of the files in index/.
  std::vector<std::string> FileNames() const;

 private:
  std::optional<std::string> name_;
  std::vector<Json> entries_;
};

}  // namespace lakegate::interop::paimon
