#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace lakegate::decode {

struct Cell {
  std::string_view text;
  bool quoted = false;
};

// Splits text into records as in RFC 4180, with any line ending. A quote is special only at the
// start of a cell, where spaces may come before it.
class CsvRecords {
 public:
  // If `is_spaced`, one space after each delimiter is dropped.
  CsvRecords(std::string_view text, char delimiter, bool is_spaced = false)
      : text_(text), delimiter_(delimiter), is_spaced_(is_spaced) {}

  // Reads the next record that is not blank. False at the end.
  Result<bool> Next();

  // These last until the next call.
  const std::vector<Cell>& cells() const { return cells_; }
  size_t record_offset() const { return record_offset_; }
  size_t offset() const { return offset_; }

 private:
  Status ReadRecord();
  Status ReadQuoted();
  bool EndsCell(char c) const { return c == delimiter_ || c == '\n' || c == '\r'; }
  size_t AfterSpaces(size_t offset) const;
  size_t EndOfBareCell(size_t from) const;

  const std::string_view text_;
  const char delimiter_;
  const bool is_spaced_;
  size_t offset_ = 0;
  size_t record_offset_ = 0;
  std::vector<Cell> cells_;
  std::deque<std::string> unquoted_;
};

// A sentence to add to the refusal of a record, if one of its cells has several lines.
std::string AdviceOnOpenQuote(std::span<const Cell> cells);

// The length of the whole records at the start of `text`.
size_t CutCsv(std::string_view text, char delimiter, char line_end);

// The records that are not blank, without their line ends. A malformed one runs to the end of the
// line where that shows; one with a quote that is never closed, to the end of that quote's line.
std::vector<std::string_view> SplitCsv(std::string_view text, char delimiter);

}  // namespace lakegate::decode
