#include "decode/csv_records.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "decode/scalars.h"

namespace lakegate::decode {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMaxCells = 100'000;

// The quote that closes the cell opened at `open`.
size_t FindClosingQuote(std::string_view text, size_t open) {
  size_t quote = text.find('"', open + 1);
  while (quote != kNowhere && quote + 1 < text.size() && text[quote + 1] == '"') {
    quote = text.find('"', quote + 2);
  }
  return quote;
}

// Whether the quote is the first of its cell.
bool StartsCell(std::string_view text, size_t quote, char delimiter) {
  const size_t before = text.substr(0, quote).find_last_not_of(' ');
  return before == kNowhere || text[before] == delimiter || text[before] == '\n' ||
         text[before] == '\r';
}

// Whether the quote at `open` was left open, and `close` belongs to a later row: it starts a cell
// on another line, and has text after it, which no closing quote may.
bool IsLeftOpen(std::string_view text, size_t open, size_t close, char delimiter) {
  const size_t next = text.find_first_not_of(' ', close + 1);
  if (next == kNowhere || text[next] == delimiter || text[next] == '\n' || text[next] == '\r')
    return false;
  return text.substr(open, close - open).find_first_of("\r\n") != kNowhere &&
         StartsCell(text, close, delimiter);
}

}  // namespace

// Looks at eight bytes at a time.
size_t CsvRecords::EndOfBareCell(size_t from) const {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kEachByte = 0x0101'0101'0101'0101;
  for (uint64_t word = 0; from + sizeof word <= text_.size(); from += sizeof word) {
    std::memcpy(&word, text_.data() + from, sizeof word);
    // The lowest byte that equals `c` gets its highest bit set, and no lower one does.
    const auto marks = [word](char c) {
      const uint64_t zeros = word ^ kEachByte * static_cast<uint8_t>(c);
      return (zeros - kEachByte) & ~zeros;
    };
    const uint64_t found = (marks(delimiter_) | marks('\n') | marks('\r')) & kEachByte << 7;
    if (found != 0) return from + std::countr_zero(found) / 8;
  }
  while (from < text_.size() && !EndsCell(text_[from])) ++from;
  return from;
}

Result<bool> CsvRecords::Next() {
  const auto is_blank = [](const Cell& cell) {
    return !cell.quoted && TrimSpaces(cell.text).empty();
  };
  while (offset_ < text_.size()) {
    LG_TRY(ReadRecord());
    if (!std::ranges::all_of(cells_, is_blank)) return true;
  }
  return false;
}

size_t CsvRecords::AfterSpaces(size_t offset) const {
  while (offset < text_.size() && text_[offset] == ' ') ++offset;
  return offset;
}

Status CsvRecords::ReadRecord() {
  record_offset_ = offset_;
  cells_.clear();
  if (!unquoted_.empty()) unquoted_.clear();
  do {
    offset_ += is_spaced_ && !cells_.empty() && text_.substr(offset_).starts_with(' ');
    size_t end = AfterSpaces(offset_);
    if (end < text_.size() && text_[end] == '"') {
      offset_ = end;
      LG_TRY(ReadQuoted());
    } else {
      end = EndOfBareCell(end);
      cells_.emplace_back(std::string_view(text_.data() + offset_, end - offset_));
      offset_ = end;
    }
    if (cells_.size() > kMaxCells) return Invalid("the row has more than {} fields", kMaxCells);
    if (offset_ >= text_.size()) break;
  } while (text_[offset_++] == delimiter_);
  return {};
}

Status CsvRecords::ReadQuoted() {
  const size_t close = FindClosingQuote(text_, offset_);
  if (close == kNowhere) {
    return Invalid("malformed CSV: the quote before {} is never closed; the body may be truncated",
                   Excerpt(text_.substr(offset_ + 1), 20));
  }
  std::string_view text = text_.substr(offset_ + 1, close - offset_ - 1);
  const size_t open = std::exchange(offset_, AfterSpaces(close + 1));
  if (offset_ < text_.size() && !EndsCell(text_[offset_])) {
    if (IsLeftOpen(text_, open, close, delimiter_)) {
      offset_ = open;
      return Invalid("malformed CSV: the quote before {} is never closed", Excerpt(text, 20));
    }
    return Invalid(
        "malformed CSV: text follows the closing quote of \"{}\"; write a quote within "
        "a quoted field as two quotes{}",
        Excerpt(text, 40), AdviceOnOpenQuote({{Cell{text, true}}}));
  }
  if (text.contains('"')) {
    std::string& plain = unquoted_.emplace_back();
    for (size_t i = 0; i < text.size(); i += text[i] == '"' ? 2 : 1) plain += text[i];
    text = plain;
  }
  cells_.emplace_back(text, true);
  return {};
}

std::string AdviceOnOpenQuote(std::span<const Cell> cells) {
  for (const Cell& cell : cells) {
    const auto breaks =
        std::max(std::ranges::count(cell.text, '\n'), std::ranges::count(cell.text, '\r'));
    if (breaks == 0) continue;
    return fmt::format(
        ". A quoted field runs over {} lines here; if its quote was left open, they are rows of "
        "their own, so close it and send them again",
        breaks + 1);
  }
  return "";
}

std::vector<std::string_view> SplitCsv(std::string_view text, char delimiter) {
  std::vector<std::string_view> rows;
  while (!text.empty()) {
    CsvRecords records(text, delimiter);
    const Result<bool> found = records.Next();
    if (found && !*found) break;
    const size_t end = found ? records.offset()
                             : std::min(text.find_first_of("\r\n", records.offset()), text.size());
    std::string_view row = text.substr(records.record_offset(), end - records.record_offset());
    if (row.ends_with('\n') || row.ends_with('\r')) row.remove_suffix(1);
    rows.push_back(row);
    text.remove_prefix(end);
  }
  return rows;
}

size_t CutCsv(std::string_view text, char delimiter, char line_end) {
  size_t cut = 0;
  for (size_t from = 0; from < text.size();) {
    const size_t quote = text.find('"', from);
    const size_t line = text.substr(from, quote - from).rfind(line_end);
    if (line != kNowhere) cut = from + line + 1;
    if (quote == kNowhere) break;
    const size_t last = StartsCell(text, quote, delimiter) ? FindClosingQuote(text, quote) : quote;
    if (last == kNowhere) break;
    from = IsLeftOpen(text, quote, last, delimiter) ? text.find_first_of("\r\n", quote) : last + 1;
  }
  return cut;
}

}  // namespace lakegate::decode
