#include "iceberg/deletion_vector.h"

#include <bit>

#include <roaring/roaring64.h>

#include "base/json.h"
#include "codec/avro/container.h"

namespace lakegate::iceberg {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kPuffinMagic = "PFA1";
constexpr std::string_view kVectorMagic = "\xD1\xD3\x39\x64";
constexpr int kRowPositionId = 2147483645;

std::string LittleEndian(uint32_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Deserializing checks only sizes, and a bitmap that is inconsistent is unsafe to use.
bool IsSoundBitmap(std::string_view bytes) {
  roaring::api::roaring64_bitmap_t* bitmap =
      roaring::api::roaring64_bitmap_portable_deserialize_safe(bytes.data(), bytes.size());
  if (bitmap == nullptr) return false;
  const char* reason = nullptr;
  const bool is_sound = roaring::api::roaring64_bitmap_internal_validate(bitmap, &reason);
  roaring::api::roaring64_bitmap_free(bitmap);
  return is_sound;
}

}  // namespace

std::string BigEndian(uint32_t number) { return LittleEndian(std::byteswap(number)); }

std::string FrameVector(const std::string& body) {
  return BigEndian(body.size()) + body + BigEndian(avro::Crc32(body));
}

std::string EncodeDeletionVector(PositionSet positions) {
  positions.runOptimize();
  std::string body(kVectorMagic);
  body.resize(kVectorMagic.size() + positions.getSizeInBytes());
  positions.write(body.data() + kVectorMagic.size());
  return FrameVector(body);
}

Result<PositionSet> DecodeDeletionVector(std::string_view blob) {
  const auto corrupt = [](std::string_view why) {
    return Fail(ErrorKind::kCorrupt, "the deletion vector {}", why);
  };
  if (blob.size() < 12 || !blob.starts_with(BigEndian(blob.size() - 8))) {
    return corrupt("has the wrong length");
  }
  std::string_view body = blob.substr(4, blob.size() - 8);
  if (!body.starts_with(kVectorMagic)) return corrupt("lacks its magic number");
  if (!blob.ends_with(BigEndian(avro::Crc32(body)))) return corrupt("fails its checksum");
  body.remove_prefix(kVectorMagic.size());
  if (!IsSoundBitmap(body)) return corrupt("holds no valid bitmap");
  return PositionSet::readSafe(body.data(), body.size());
}

void DeletionVectorFile::Add(const DataFile& target, PositionSet positions) {
  DataFile vector{.content = FileContent::kPositionDeletes,
                  .format = "PUFFIN",
                  .spec_id = target.spec_id,
                  .partition = target.partition,
                  .record_count = static_cast<int64_t>(positions.cardinality()),
                  .referenced_data_file = target.path,
                  .content_offset = std::ssize(kPuffinMagic) + std::ssize(blobs_)};
  const std::string blob = EncodeDeletionVector(std::move(positions));
  vector.content_size_bytes = std::ssize(blob);
  blobs_ += blob;
  vectors_.push_back(std::move(vector));
}

DeletionVectorFile::Encoded DeletionVectorFile::Finish(std::string_view path) && {
  Json blobs = Json::array();
  for (const DataFile& vector : vectors_) {
    blobs.push_back({{"type", "deletion-vector-v1"},
                     {"fields", Json::array({kRowPositionId})},
                     {"snapshot-id", -1},
                     {"sequence-number", -1},
                     {"offset", *vector.content_offset},
                     {"length", *vector.content_size_bytes},
                     {"properties",
                      {{"referenced-data-file", *vector.referenced_data_file},
                       {"cardinality", std::to_string(vector.record_count)}}}});
  }
  const std::string footer =
      ToText({{"blobs", std::move(blobs)}, {"properties", {{"created-by", "Lakegate"}}}});
  const std::string no_flags = LittleEndian(0);
  std::string bytes = fmt::format("{0}{1}{0}{2}{3}{4}{0}", kPuffinMagic, blobs_, footer,
                                  LittleEndian(footer.size()), no_flags);
  for (DataFile& vector : vectors_) {
    vector.path = path;
    vector.size_bytes = std::ssize(bytes);
  }
  return {std::move(bytes), std::move(vectors_)};
}

}  // namespace lakegate::iceberg
