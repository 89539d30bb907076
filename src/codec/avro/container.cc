#include "codec/avro/container.h"

#include <snappy.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/text.h"
#include "codec/avro/encoder.h"

namespace lakegate::avro {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
// Our files have one block, so nobody searches for the marker and it need not be random.
constexpr std::string_view kSyncMarker = "\x9b\x1e\xc4\x52lakegate\xf0\x07\x8d\x61";
constexpr int64_t kMaxDecodedBytes = 512 * kMiB;
constexpr int kRawDeflate = -15;
constexpr int kGzip = 15 + 16;
// Below this a file takes a disk block or two either way, and compressing only costs time.
constexpr int64_t kMinBytesToCompress = 16 * kKiB;

std::unexpected<Error> Damaged(std::string_view why) {
  return Fail(ErrorKind::kCorrupt, "the file is damaged: {}", why);
}

// Makes room in `out` beyond `used`.
Status Grow(std::string& out, size_t used, int64_t max_bytes) {
  if (used < out.size()) return {};
  if (std::cmp_greater_equal(used, max_bytes)) return Damaged("it expands beyond the limit");
  out.resize(std::min<size_t>(max_bytes, std::max<size_t>(4 * kKiB, 2 * used)));
  return {};
}

Result<std::string> Inflate(std::string_view block, int window_bits, int64_t max_bytes) {
  z_stream stream{};
  LG_CHECK(inflateInit2(&stream, window_bits) == Z_OK);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(block.data());
  stream.avail_in = block.size();
  std::string out;
  int code = Z_OK;
  while (code == Z_OK) {
    LG_TRY(Grow(out, stream.total_out, max_bytes));
    stream.next_out = reinterpret_cast<Bytef*>(out.data()) + stream.total_out;
    stream.avail_out = out.size() - stream.total_out;
    code = inflate(&stream, Z_NO_FLUSH);
  }
  if (code != Z_STREAM_END) return Damaged("a deflate block is invalid");
  out.resize(stream.total_out);
  return out;
}

Result<std::string> Unzstd(std::string_view block, int64_t max_bytes) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  ZSTD_inBuffer input{block.data(), block.size(), 0};
  std::string out;
  for (size_t used = 0;;) {
    LG_TRY(Grow(out, used, max_bytes));
    ZSTD_outBuffer output{out.data(), out.size(), used};
    const size_t code = ZSTD_decompressStream(context.get(), &output, &input);
    used = output.pos;
    const bool drained = input.pos == input.size;
    if (code == 0 && drained) return out.substr(0, used);
    if (ZSTD_isError(code) != 0 || (drained && used < out.size())) {
      return Damaged("a zstandard block is invalid");
    }
  }
}

Result<std::string> Unsnappy(std::string_view block, int64_t max_bytes) {
  constexpr size_t kChecksumBytes = 4;
  const std::string_view body =
      block.substr(0, block.size() - std::min(block.size(), kChecksumBytes));
  size_t length = 0;
  std::string out;
  if (!snappy::GetUncompressedLength(body.data(), body.size(), &length) ||
      std::cmp_greater(length, max_bytes) || !snappy::Uncompress(body.data(), body.size(), &out)) {
    return Damaged("a snappy block is invalid");
  }
  if (fmt::format("{:08x}", Crc32(out)) != ToHex(block.substr(body.size()))) {
    return Damaged("a snappy block fails its checksum");
  }
  return out;
}

Result<std::string> Decompress(std::string_view codec, std::string_view block, int64_t max_bytes) {
  if (codec == "null") return std::string(block);
  if (codec == "deflate") return Inflate(block, kRawDeflate, max_bytes);
  if (codec == "zstandard") return Unzstd(block, max_bytes);
  if (codec == "snappy") return Unsnappy(block, max_bytes);
  return Fail(ErrorKind::kCorrupt, "the Avro codec '{}' is not supported", Excerpt(codec));
}

std::string Deflate(std::string_view bytes) {
  z_stream stream{};
  LG_CHECK(deflateInit2(&stream, 1, Z_DEFLATED, kRawDeflate, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  LG_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

}  // namespace

std::string_view HeaderValue(std::string_view file, std::string_view key) {
  Decoder in(file);
  std::string_view found;
  if (in.Fixed(std::ssize(kMagic)) != kMagic) return found;
  in.Blocks([&] {
    const bool is_wanted = in.Bytes() == key;
    const std::string_view value = in.Bytes();
    if (is_wanted) found = value;
  });
  return found;
}

Status ReadContainer(std::string_view file,
                     const std::function<Status(Decoder&, const Node& record)>& read) {
  Decoder outer(file);
  if (outer.Fixed(std::ssize(kMagic)) != kMagic) return Damaged("it is not Avro");
  std::string_view schema_text;
  std::string_view codec = "null";
  outer.Blocks([&] {
    const std::string_view key = outer.Bytes();
    const std::string_view value = outer.Bytes();
    if (key == "avro.schema") schema_text = value;
    if (key == "avro.codec") codec = value;
  });
  const std::string_view marker = outer.Fixed(std::ssize(kSyncMarker));
  if (!outer.ok()) return Damaged("its Avro header is cut short");
  const Result<NodePtr> schema = ParseSchema(schema_text);
  if (!schema) return Damaged(schema.error().message);

  for (int64_t bytes_left = kMaxDecodedBytes; !outer.at_end();) {
    const int64_t count = outer.Long();
    const std::string_view block = outer.Bytes();
    if (outer.Fixed(std::ssize(marker)) != marker) return Damaged("a block is cut short");
    const std::string records = LG_TRY(Decompress(codec, block, bytes_left));
    bytes_left -= std::ssize(records);
    if (count < 0 || count > std::ssize(records)) return Damaged("a block's count is wrong");
    Decoder decoder(records);
    for (int64_t i = 0; i < count; ++i) {
      Status status = read(decoder, **schema);
      if (!decoder.ok()) return Damaged("a record does not match the schema");
      LG_TRY(std::move(status));
    }
    if (!decoder.at_end()) return Damaged("a block holds more than its records");
  }
  return {};
}

Result<std::string> Gunzip(std::string_view file, int64_t max_bytes) {
  return Inflate(file, kGzip, max_bytes);
}

uint32_t Crc32(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string WriteContainer(std::string_view schema, const StringMap& metadata,
                           std::string_view records, int64_t count) {
  const bool compress = std::ssize(records) >= kMinBytesToCompress;
  Encoder out;
  out.Fixed(kMagic);
  out.Long(std::ssize(metadata) + 2);
  const auto put = [&](std::string_view key, std::string_view value) {
    out.Bytes(key);
    out.Bytes(value);
  };
  put("avro.schema", schema);
  put("avro.codec", compress ? "deflate" : "null");
  for (const auto& [key, value] : metadata) put(key, value);
  out.Long(0);
  out.Fixed(kSyncMarker);
  if (count > 0) {
    out.Long(count);
    if (compress) {
      out.Bytes(Deflate(records));
    } else {
      out.Bytes(records);
    }
    out.Fixed(kSyncMarker);
  }
  return std::move(out.bytes());
}

}  // namespace lakegate::avro
