#include "interop/import/deleted_rows.h"

#include <bit>
#include <utility>

namespace lakegate::interop::imports {

Result<std::string> ReadVectorBlock(storage::ObjectStore& store, const std::string& uri,
                                    int64_t offset) {
  const auto object = LG_TRY(store.Open(uri));
  const auto check = [&](int64_t bytes) -> Status {
    if (offset >= 0 && bytes <= kMaxMetadataFileBytes && offset <= object->size() - bytes)
      return {};
    return Invalid("{} has no deletion vector at offset {}", uri, offset);
  };
  uint32_t size = 0;
  LG_TRY(check(sizeof size));
  LG_TRY(object->ReadAt(offset, {reinterpret_cast<char*>(&size), sizeof size}));
  const int64_t block_bytes = int64_t{std::byteswap(size)} + 8;
  LG_TRY(check(block_bytes));
  std::string block(block_bytes, '\0');
  LG_TRY(object->ReadAt(offset, block));
  return block;
}

Result<iceberg::PositionSet> CheckCardinality(iceberg::PositionSet positions,
                                              std::optional<int64_t> cardinality) {
  if (!cardinality || std::cmp_equal(*cardinality, positions.cardinality())) return positions;
  return Invalid("its deletion vector holds {} rows, but the source's metadata says {}",
                 positions.cardinality(), *cardinality);
}

int64_t SetDeleted(SourceFile& file, iceberg::PositionSet deleted) {
  deleted.runOptimize();
  std::string bytes(deleted.getSizeInBytes(), '\0');
  deleted.write(bytes.data());
  file.deletes_id += std::to_string(std::hash<std::string>()(bytes));
  file.load_deleted = [deleted = std::move(deleted)] { return deleted; };
  return std::ssize(bytes);
}

}  // namespace lakegate::interop::imports
