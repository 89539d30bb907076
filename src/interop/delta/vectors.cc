#include "interop/delta/vectors.h"

#include <charconv>

#include "base/text.h"
#include "base/units.h"
#include "interop/delta/z85.h"
#include "storage/server_folders.h"

namespace lakegate::interop::delta {
namespace {

// Readers load the whole file for each vector in it.
constexpr size_t kTargetFileBytes = 128 * kKiB;
constexpr std::string_view kFolder = storage::kDeltaVectorFolder;
constexpr std::string_view kPrefix = "/deletion_vector_";
constexpr std::string_view kSuffix = ".bin";
constexpr size_t kUuidLength = 36;
// A file's UUID ends in the version that wrote it, so that its age is known from its name.
constexpr size_t kVersionDigits = 12;
// A vector's length and checksum.
constexpr size_t kFrameBytes = 8;

// The folder, then the UUID in Z85. Empty if `uuid` is not a UUID.
std::string IdOf(std::string uuid) {
  std::erase(uuid, '-');
  const std::string bytes = FromHex(uuid).value_or("");
  if (bytes.size() != 16) return "";
  return std::string(kFolder) + EncodeZ85(bytes);
}

}  // namespace

Json VectorWriter::Add(const iceberg::PositionSet& deleted) {
  if (files_.empty() || files_.back().bytes.size() >= kTargetFileBytes) {
    const std::string uuid =
        fmt::format("{}{:012x}", random_.Uuid().substr(0, kUuidLength - kVersionDigits), version_);
    files_.push_back(
        {fmt::format("{}/{}{}{}{}", location_, kFolder, kPrefix, uuid, kSuffix), "\1"});
    last_id_ = IdOf(uuid);
  }
  const std::string blob = iceberg::EncodeDeletionVector(deleted);
  const size_t offset = files_.back().bytes.size();
  files_.back().bytes += blob;
  return {{"storageType", "u"},
          {"pathOrInlineDv", last_id_},
          {"offset", offset},
          {"sizeInBytes", blob.size() - kFrameBytes},
          {"cardinality", deleted.cardinality()}};
}

std::optional<VectorFile> ParseVectorUri(std::string_view uri) {
  const std::string_view name = uri.substr(uri.rfind('/'));
  if (name.size() != kPrefix.size() + kUuidLength + kSuffix.size() || !name.starts_with(kPrefix)) {
    return std::nullopt;
  }
  const std::string_view uuid = name.substr(kPrefix.size(), kUuidLength);
  VectorFile file{.id = IdOf(std::string(uuid))};
  if (file.id.empty()) return std::nullopt;
  std::from_chars(uuid.end() - kVersionDigits, uuid.end(), file.version, 16);
  return file;
}

}  // namespace lakegate::interop::delta
