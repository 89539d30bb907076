#include "ingest/staged_object.h"

#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <zstd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"
#include "base/units.h"
#include "datafile/arrow_result.h"
#include "iceberg/manifest.h"

namespace lakegate::ingest {
namespace {

using datafile::FromArrow;

std::string Checksum(std::string_view bytes) {
  return std::format("{:x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::unexpected<Error> Damaged(std::string_view why) {
  return Fail(ErrorKind::kCorrupt, "the staged object is damaged: {}", why);
}

}  // namespace

Result<Slice> EncodeRows(const Batches& batches) {
  const auto stream = LG_TRY(FromArrow(arrow::io::BufferOutputStream::Create(32 * kKiB)));
  const auto writer = LG_TRY(FromArrow(arrow::ipc::MakeStreamWriter(stream, batches[0]->schema())));
  for (const auto& batch : batches) LG_TRY(FromArrow(writer->WriteRecordBatch(*batch)));
  LG_TRY(FromArrow(writer->Close()));
  const auto plain = LG_TRY(FromArrow(stream->Finish()));

  Slice slice{std::string(ZSTD_compressBound(plain->size()), '\0')};
  const size_t size =
      ZSTD_compress(slice.bytes.data(), slice.bytes.size(), plain->data(), plain->size(), 1);
  if (ZSTD_isError(size) != 0) return Fail(ErrorKind::kInternal, "{}", ZSTD_getErrorName(size));
  slice.bytes.resize(size);
  slice.bytes.shrink_to_fit();
  return slice;
}

Result<Slice> EncodeFiles(const iceberg::TableMetadata& table,
                          const std::vector<iceberg::DataFile>& files) {
  std::vector<iceberg::ManifestEntry> entries;
  entries.reserve(files.size());
  for (const iceberg::DataFile& file : files) entries.push_back({.file = file});
  return Slice{LG_TRY(EncodeManifest(table, entries, 0, 0)).bytes, files[0].spec_id};
}

std::string AppendSlice(std::string& object, const Slice& slice) {
  const size_t offset = object.size();
  object += slice.bytes;
  return std::format("{}:{}:{}:{} ", offset, slice.bytes.size(), Checksum(slice.bytes),
                     slice.spec_id);
}

Result<std::vector<Slice>> ReadSlices(std::string_view object, std::string_view ticket_slices) {
  if (!object.starts_with(kStagedHeader))
    return Damaged("its header is wrong, or from a later release");
  std::vector<Slice> slices;
  for (const std::string& text : Split(Trim(ticket_slices), ' ')) {
    const std::vector<std::string> parts = Split(text, ':');
    if (parts.size() != 4) return Damaged("its ticket cannot be read");
    const auto number = [&](size_t i) { return ParseInteger(parts[i]).value_or(0); };
    const std::string_view bytes =
        object.substr(std::min<size_t>(number(0), object.size()), number(1));
    if (Checksum(bytes) != parts[2]) return Damaged("a slice fails its checksum");
    slices.push_back({std::string(bytes), static_cast<int>(number(3))});
  }
  return slices;
}

Result<Batches> DecodeRows(const Slice& slice) {
  const auto size =
      static_cast<int64_t>(ZSTD_getFrameContentSize(slice.bytes.data(), slice.bytes.size()));
  if (size < 0) return Damaged("a slice is not zstd");
  const std::shared_ptr<arrow::Buffer> plain = LG_TRY(FromArrow(arrow::AllocateBuffer(size)));
  if (ZSTD_isError(ZSTD_decompress(plain->mutable_data(), size, slice.bytes.data(),
                                   slice.bytes.size())) != 0) {
    return Damaged("a slice does not decompress");
  }
  const auto reader = LG_TRY(FromArrow(
      arrow::ipc::RecordBatchStreamReader::Open(std::make_shared<arrow::io::BufferReader>(plain)),
      ErrorKind::kCorrupt));
  return FromArrow(reader->ToRecordBatches(), ErrorKind::kCorrupt);
}

Result<std::vector<iceberg::DataFile>> DecodeFiles(const Slice& slice) {
  std::vector<iceberg::DataFile> files;
  for (iceberg::ManifestEntry& entry :
       LG_TRY(iceberg::DecodeManifest(slice.bytes, slice.spec_id))) {
    files.push_back(std::move(entry.file));
  }
  return files;
}

}  // namespace lakegate::ingest
