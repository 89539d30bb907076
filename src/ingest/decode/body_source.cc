#include "ingest/decode/body_source.h"

namespace lakegate::ingest {
namespace {

using namespace std::string_view_literals;

// Windows-1252 from 0x80 to 0x9F. Its other bytes are their own code points.
constexpr std::u16string_view kWindowsBlock =
    u"\u20AC\u0081\u201A\u0192\u201E\u2026\u2020\u2021\u02C6\u2030\u0160\u2039\u0152\u008D\u017D"
    u"\u008F\u0090\u2018\u2019\u201C\u201D\u2022\u2013\u2014\u02DC\u2122\u0161\u203A\u0153\u009D"
    u"\u017E\u0178";
static_assert(kWindowsBlock.size() == 32);

void AppendUtf8(uint32_t code, std::string& text) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<uint32_t, 4> kLead = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLead[tail] | code >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

class Transcoder final : public ByteSource {
 public:
  Transcoder(std::unique_ptr<ByteSource> source, Encoding encoding)
      : source_(std::move(source)), encoding_(encoding) {}

  Result<size_t> Read(std::span<char> buffer) override {
    if (unread_.empty()) LG_TRY(Refill());
    const size_t count = unread_.copy(buffer.data(), buffer.size());
    unread_.remove_prefix(count);
    return count;
  }

 private:
  Status Refill() {
    const std::string_view input(input_.data(), LG_TRY(ReadFully(*source_, input_)));
    output_.clear();
    if (encoding_ == Encoding::kWindows1252) {
      for (const uint8_t byte : input) {
        AppendUtf8(byte >= 0x80 && byte < 0xA0 ? kWindowsBlock[byte - 0x80] : byte, output_);
      }
    } else if (!AppendUtf16(input) || (input.size() < input_.size() && high_surrogate_ != 0)) {
      return Invalid("the body is not valid UTF-16, or is truncated; save it as UTF-8");
    }
    unread_ = output_;
    return {};
  }

  bool AppendUtf16(std::string_view input) {
    if (input.size() % 2 != 0) return false;
    const size_t high = encoding_ == Encoding::kUtf16Le ? 1 : 0;
    for (size_t i = 0; i < input.size(); i += 2) {
      const uint32_t unit = uint8_t(input[i + high]) << 8 | uint8_t(input[i + 1 - high]);
      const bool is_low_surrogate = unit >> 10 == 0x37;
      if (is_low_surrogate != (high_surrogate_ != 0)) return false;
      if (is_low_surrogate) {
        const uint32_t upper = std::exchange(high_surrogate_, 0) & 0x3FF;
        AppendUtf8(0x10000 + (upper << 10 | (unit & 0x3FF)), output_);
      } else if (unit >> 10 == 0x36) {
        high_surrogate_ = unit;
      } else {
        AppendUtf8(unit, output_);
      }
    }
    return true;
  }

  std::unique_ptr<ByteSource> source_;
  const Encoding encoding_;
  std::array<char, 16 * kKiB> input_;
  std::string output_;
  std::string_view unread_;
  uint32_t high_surrogate_ = 0;
};

// Text starts with ASCII nearly always, and so shows UTF-16 by where its zero bytes are.
Encoding GuessEncoding(std::string_view head) {
  if (head.size() < 4) return Encoding::kUtf8;
  const auto is_zero = [&](size_t i) { return head[i] == '\0'; };
  if (is_zero(0) != is_zero(2) || is_zero(1) != is_zero(3) || is_zero(0) == is_zero(1)) {
    return Encoding::kUtf8;
  }
  return is_zero(0) ? Encoding::kUtf16Be : Encoding::kUtf16Le;
}

}  // namespace

Result<size_t> ReadFully(ByteSource& source, std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const size_t count = LG_TRY(source.Read(buffer.subspan(filled)));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

Result<std::unique_ptr<BodySource>> BodySource::Open(ByteSource& source) {
  auto body = std::make_unique<BodySource>();
  body->source_ = &source;
  body->head_ = std::make_unique_for_overwrite<char[]>(kHeadBytes);
  const size_t count = LG_TRY(ReadFully(source, {body->head_.get(), kHeadBytes}));
  body->unread_ = {body->head_.get(), count};
  body->ended_ = count < kHeadBytes;
  return body;
}

Result<std::unique_ptr<BodySource>> BodySource::AsUtf8(std::unique_ptr<BodySource> body,
                                                       std::optional<Encoding> encoding) {
  if (body->head().starts_with("\xFF\xFE\0\0"sv) || body->head().starts_with("\0\0\xFE\xFF"sv)) {
    return Invalid("the body is in UTF-32; save it as UTF-8");
  }
  for (const auto& [mark, marked] :
       {std::pair("\xEF\xBB\xBF"sv, Encoding::kUtf8), std::pair("\xFF\xFE"sv, Encoding::kUtf16Le),
        std::pair("\xFE\xFF"sv, Encoding::kUtf16Be)}) {
    if (!body->head().starts_with(mark)) continue;
    body->unread_.remove_prefix(mark.size());
    encoding = marked;
    break;
  }
  if (!encoding) encoding = GuessEncoding(body->head());
  if (encoding == Encoding::kUtf8) return body;
  auto transcoder = std::make_unique<Transcoder>(std::move(body), *encoding);
  auto text = LG_TRY(Open(*transcoder));
  text->owned_source_ = std::move(transcoder);
  return text;
}

Result<size_t> BodySource::Read(std::span<char> buffer) {
  if (buffer.empty() || (unread_.empty() && ended_)) return 0;
  if (unread_.empty()) {
    const size_t count = LG_TRY(source_->Read(buffer));
    ended_ = count == 0;
    return count;
  }
  const size_t count = unread_.copy(buffer.data(), buffer.size());
  unread_.remove_prefix(count);
  return count;
}

}  // namespace lakegate::ingest
