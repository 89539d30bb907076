#include "api/http/response_writer.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <ctime>
#include <exception>

#include "base/log.h"
#include "base/text.h"

namespace lakegate::api {
namespace {

constexpr size_t kMinGzipBytes = 4 * kKiB;
constexpr std::string_view kChunked = "Transfer-Encoding: chunked\r\n";
constexpr std::string_view kChunkedGzip =
    "Transfer-Encoding: chunked\r\nContent-Encoding: gzip\r\nVary: Accept-Encoding\r\n";

std::string_view ReasonPhrase(int status) {
  static constexpr std::pair<int, std::string_view> kPhrases[] = {
      {200, "OK"},
      {202, "Accepted"},
      {204, "No Content"},
      {304, "Not Modified"},
      {400, "Bad Request"},
      {401, "Unauthorized"},
      {403, "Forbidden"},
      {404, "Not Found"},
      {405, "Method Not Allowed"},
      {406, "Not Acceptable"},
      {409, "Conflict"},
      {413, "Content Too Large"},
      {415, "Unsupported Media Type"},
      {422, "Unprocessable Content"},
      {429, "Too Many Requests"},
      {431, "Request Header Fields Too Large"},
      {500, "Internal Server Error"},
      {503, "Service Unavailable"},
      {505, "HTTP Version Not Supported"}};
  for (const auto& [code, phrase] : kPhrases) {
    if (code == status) return phrase;
  }
  return "";
}

void AppendDate(std::string& head) {
  const time_t now = time(nullptr);
  tm parts{};
  gmtime_r(&now, &parts);
  std::array<char, 64> line;
  head.append(line.data(),
              strftime(line.data(), line.size(), "Date: %a, %d %b %Y %H:%M:%S GMT\r\n", &parts));
}

// `framing` holds the header lines that say where the body ends.
std::string FormatHead(const Response& response, std::string_view framing, bool keep_alive) {
  std::string head;
  head.reserve(256);
  std::format_to(std::back_inserter(head), "HTTP/1.1 {} {}\r\n", response.status,
                 ReasonPhrase(response.status));
  for (const auto& [name, value] : response.headers) {
    // Escaped, so that a user's text cannot start a header of its own.
    head.append(Printable(name)).append(": ").append(Printable(value)).append("\r\n");
  }
  AppendDate(head);
  head.append(framing).append(keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
  return head;
}

// Holds the head back until there is something to send with it.
class ChunkSink final : public ByteSink {
 public:
  ChunkSink(const Socket& socket, std::string head, int64_t stall_ms)
      : socket_(socket), head_(std::move(head)), stall_ms_(stall_ms) {}

  Status Write(std::string_view bytes) override {
    if (bytes.empty()) return {};
    return Send(std::format("{:x}\r\n", bytes.size()), bytes);
  }

  Status Finish() { return Send("0\r\n", ""); }

  bool has_begun() const { return head_.empty(); }
  bool is_broken() const { return !sent_; }

 private:
  Status Send(std::string_view size_line, std::string_view bytes) {
    if (sent_) sent_ = socket_.Send({head_, size_line, bytes, "\r\n"}, stall_ms_);
    head_.clear();
    return sent_;
  }

  const Socket& socket_;
  std::string head_;
  const int64_t stall_ms_;
  Status sent_;
};

class GzipSink final : public ByteSink {
 public:
  explicit GzipSink(ByteSink& output) : output_(output) {
    constexpr int kGzipWindowBits = 16 + MAX_WBITS;
    constexpr int kMemoryLevel = 8;
    LG_CHECK(deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, kMemoryLevel,
                          Z_DEFAULT_STRATEGY) == Z_OK);
  }
  GzipSink(const GzipSink&) = delete;
  GzipSink& operator=(const GzipSink&) = delete;
  ~GzipSink() override { deflateEnd(&stream_); }

  Status Write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, kGiB);  // zlib counts in 32 bits.
      LG_TRY(Deflate(part, Z_SYNC_FLUSH));
      bytes.remove_prefix(part.size());
    }
    return {};
  }

  Status Finish() { return Deflate("", Z_FINISH); }

 private:
  Status Deflate(std::string_view bytes, int flush) {
    std::array<char, 32 * kKiB> packed;
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(packed.data());
      stream_.avail_out = packed.size();
      LG_CHECK(deflate(&stream_, flush) != Z_STREAM_ERROR);
      LG_TRY(output_.Write({packed.data(), packed.size() - stream_.avail_out}));
    } while (stream_.avail_out == 0);
    return {};
  }

  ByteSink& output_;
  z_stream stream_{};
};

Status Produce(const Response& response, ByteSink& sink) {
  try {
    return response.stream ? response.stream(sink) : sink.Write(*response.body);
  } catch (const std::exception& exception) {
    return Fail(ErrorKind::kInternal, "unexpected failure: {}", exception.what());
  }
}

Status ProduceGzip(const Response& response, ByteSink& sink) {
  GzipSink gzip(sink);
  LG_TRY(Produce(response, gzip));
  return gzip.Finish();
}

Status WriteWhole(const Socket& socket, const Response& response, const ReplyOptions& options) {
  if (response.status == 204 || response.status == 304) {
    return socket.Send({FormatHead(response, "", options.keep_alive)}, options.stall_timeout_ms);
  }
  const std::string_view body = response.body ? *response.body : std::string_view();
  const std::string length = std::format("Content-Length: {}\r\n", body.size());
  return socket.Send(
      {FormatHead(response, length, options.keep_alive), options.head_only ? "" : body},
      options.stall_timeout_ms);
}

Status WriteChunked(const Socket& socket, const Response& response, const ReplyOptions& options) {
  std::string head =
      FormatHead(response, options.gzip ? kChunkedGzip : kChunked, options.keep_alive);
  if (options.head_only) return socket.Send({head}, options.stall_timeout_ms);

  ChunkSink chunks(socket, std::move(head), options.stall_timeout_ms);
  Status produced = options.gzip ? ProduceGzip(response, chunks) : Produce(response, chunks);
  if (produced) return chunks.Finish();
  if (!chunks.has_begun()) return WriteWhole(socket, ErrorResponse(produced.error()), options);
  if (!chunks.is_broken()) LogError("a reply was cut short: {}", produced.error().message);
  return produced;
}

}  // namespace

Status WriteResponse(const Socket& socket, const Response& response, const ReplyOptions& options) {
  const bool compress = options.gzip && response.body && response.body->size() >= kMinGzipBytes;
  if (response.stream || compress) return WriteChunked(socket, response, options);
  return WriteWhole(socket, response, options);
}

bool AcceptsGzip(std::string_view accept_encoding) {
  for (const std::string& item : Split(AsciiLower(accept_encoding), ',')) {
    const std::vector<std::string> parts = Split(item, ';');
    if (Trim(parts[0]) != "gzip") continue;
    // "gzip;q=0" refuses it.
    return parts.size() == 1 || parts[1].find_first_of("123456789") != std::string::npos;
  }
  return false;
}

}  // namespace lakegate::api
