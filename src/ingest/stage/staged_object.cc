#include "ingest/stage/staged_object.h"

#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <zstd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/lru_cache.h"
#include "base/text.h"
#include "base/units.h"
#include "datafile/arrow_result.h"
#include "iceberg/manifest.h"

namespace lakegate::ingest {
namespace {

using datafile::FromArrow;

// Staged rows live for seconds, so speed counts for more than size.
constexpr int kLevel = -7;

// Setting a context up asks the processor for its features, which on a virtual machine costs more
// than a small slice does. There are too many threads to give each its own.
template <typename Context, Context* (*Create)(), size_t (*Free)(Context*)>
class SpareContexts {
 public:
  template <typename Work>
  size_t With(const Work& work) {
    std::unique_lock lock(mutex_);
    Owned context(nullptr, Free);
    if (!spare_.empty()) {
      context = std::move(spare_.back());
      spare_.pop_back();
    }
    lock.unlock();
    if (!context) context.reset(Create());
    const size_t result = work(context.get());
    lock.lock();
    if (spare_.size() < kMaxSpare) spare_.push_back(std::move(context));
    return result;
  }

 private:
  using Owned = std::unique_ptr<Context, size_t (*)(Context*)>;
  static constexpr size_t kMaxSpare = 16;

  std::mutex mutex_;
  std::vector<Owned> spare_;
};

SpareContexts<ZSTD_CCtx, ZSTD_createCCtx, ZSTD_freeCCtx> compressors;
SpareContexts<ZSTD_DCtx, ZSTD_createDCtx, ZSTD_freeDCtx> decompressors;

std::string Checksum(std::string_view bytes) {
  return fmt::format("{:x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::unexpected<Error> Damaged(std::string_view why) {
  return Fail(ErrorKind::kCorrupt, "the staged object is damaged: {}", why);
}

// Writing or parsing a stream's schema costs more than 100 of its rows do, and slices share few.
constexpr int64_t kSchemaCacheBytes = 4 * kMiB;
constexpr int64_t kParsedBytesPerSchemaByte = 8;
constexpr std::string_view kEndOfStream("\xFF\xFF\xFF\xFF\0\0\0\0", 8);

struct SchemaMessage {
  std::shared_ptr<arrow::Schema> schema;  // Held, so that no other can get its address.
  std::shared_ptr<arrow::Buffer> bytes;
};

Result<std::shared_ptr<arrow::Buffer>> SerializeSchemaOnce(
    const std::shared_ptr<arrow::Schema>& schema) {
  static LruCache<SchemaMessage> cache(kSchemaCacheBytes);
  const std::string key = std::to_string(reinterpret_cast<uintptr_t>(schema.get()));
  if (const auto cached = cache.Find(key)) return cached->bytes;
  auto bytes = LG_TRY(FromArrow(arrow::ipc::SerializeSchema(*schema)));
  cache.Insert(key, std::make_shared<SchemaMessage>(schema, bytes),
               bytes->size() * kParsedBytesPerSchemaByte);
  return bytes;
}

Result<std::shared_ptr<arrow::Schema>> ParseSchemaOnce(const arrow::ipc::Message& message) {
  static LruCache<std::shared_ptr<arrow::Schema>> cache(kSchemaCacheBytes);
  const std::string_view key(*message.metadata());
  if (const auto cached = cache.Find(key)) return *cached;
  arrow::ipc::DictionaryMemo none;
  auto schema = LG_TRY(FromArrow(arrow::ipc::ReadSchema(message, &none), ErrorKind::kCorrupt));
  cache.Insert(key, std::make_shared<std::shared_ptr<arrow::Schema>>(schema),
               std::ssize(key) * kParsedBytesPerSchemaByte);
  return schema;
}

// A table's rows have no dictionaries, so a stream is its schema, its batches and its end.
Result<std::shared_ptr<arrow::Buffer>> WriteStream(const Batches& batches) {
  const auto options = arrow::ipc::IpcWriteOptions::Defaults();
  const auto schema = LG_TRY(SerializeSchemaOnce(batches[0]->schema()));
  std::vector<arrow::ipc::IpcPayload> payloads(batches.size());
  int64_t size = schema->size() + std::ssize(kEndOfStream);
  for (size_t i = 0; i < batches.size(); ++i) {
    LG_TRY(FromArrow(GetRecordBatchPayload(*batches[i], options, &payloads[i])));
    size += GetPayloadSize(payloads[i], options);
  }
  const auto stream = LG_TRY(FromArrow(arrow::io::BufferOutputStream::Create(size + 1)));
  LG_TRY(FromArrow(stream->Write(schema)));
  for (const arrow::ipc::IpcPayload& payload : payloads) {
    int32_t metadata_bytes = 0;
    LG_TRY(FromArrow(WriteIpcPayload(payload, options, stream.get(), &metadata_bytes)));
  }
  LG_TRY(FromArrow(stream->Write(kEndOfStream)));
  return FromArrow(stream->Finish());
}

Result<Batches> ReadStream(const std::shared_ptr<arrow::Buffer>& bytes) {
  arrow::io::BufferReader stream(bytes);
  const auto options = arrow::ipc::IpcReadOptions::Defaults();
  const arrow::ipc::DictionaryMemo none;
  std::shared_ptr<arrow::Schema> schema;
  Batches batches;
  while (const auto message =
             LG_TRY(FromArrow(arrow::ipc::ReadMessage(&stream), ErrorKind::kCorrupt))) {
    if (schema) {
      batches.push_back(LG_TRY(
          FromArrow(ReadRecordBatch(*message, schema, &none, options), ErrorKind::kCorrupt)));
    } else {
      schema = LG_TRY(ParseSchemaOnce(*message));
    }
  }
  return batches;
}

}  // namespace

std::string StagedUri(std::string_view table_location, std::string_view uuid) {
  return fmt::format("{}/_staging/{}.staged", table_location, uuid);
}

Result<Slice> EncodeRows(const Batches& batches) {
  const auto plain = LG_TRY(WriteStream(batches));
  Slice slice{std::string(ZSTD_compressBound(plain->size()), '\0')};
  const size_t size = compressors.With([&](ZSTD_CCtx* context) {
    return ZSTD_compressCCtx(context, slice.bytes.data(), slice.bytes.size(), plain->data(),
                             plain->size(), kLevel);
  });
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
  return fmt::format("{}:{}:{}:{} ", offset, slice.bytes.size(), Checksum(slice.bytes),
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
  const size_t code = decompressors.With([&](ZSTD_DCtx* context) {
    return ZSTD_decompressDCtx(context, plain->mutable_data(), size, slice.bytes.data(),
                               slice.bytes.size());
  });
  if (ZSTD_isError(code) != 0) {
    return Damaged("a slice does not decompress");
  }
  return ReadStream(plain);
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
