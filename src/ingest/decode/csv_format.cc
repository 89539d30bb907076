#include <set>

#include "base/text.h"
#include "ingest/decode/csv_records.h"
#include "ingest/decode/json_tokens.h"
#include "ingest/decode/scalars.h"
#include "ingest/decode/text_format.h"

namespace lakegate::ingest {
namespace {

constexpr std::string_view kDelimiters = ",;\t|";
constexpr int kSampleRecords = 20;
constexpr std::string_view kTitleAdvice =
    "if lines come before the header, pass the option skip-lines=N";

// The delimiter that splits the header, and as many of the first rows as possible alike.
Result<char> FindDelimiter(std::string_view text) {
  std::pair<int, size_t> best_score;
  std::string best = ",";
  for (const char delimiter : kDelimiters) {
    CsvRecords records(text, delimiter);
    if (!records.Next().value_or(false) || records.cells().size() < 2) continue;
    std::pair<int, size_t> score(1, records.cells().size());
    for (int i = 0; i < kSampleRecords && records.Next().value_or(false); ++i) {
      score.first += records.cells().size() == score.second;
    }
    if (score > best_score) best.clear();
    if (score >= best_score) best += delimiter;
    best_score = std::max(score, best_score);
  }
  if (best.size() == 1) return best[0];
  return Invalid(
      "the fields may be separated by any of \"{}\"; say which with the option "
      "delimiter=comma, semicolon, tab or pipe",
      Printable(best));
}

// What cells show of the decimal mark. Where commas do not separate fields, it may be a comma.
struct MarkEvidence {
  void Add(std::string_view cell) {
    std::string text(TrimSpaces(cell));
    const size_t at = text.find_first_of(".,");
    const char mark = at == std::string::npos ? '\0' : std::exchange(text[at], '.');
    has_text |= !ScanNumeral(text, /*lenient=*/true) && !IsNonFinite(text);
    const std::optional<Numeral> numeral = ScanNumeral(text, /*lenient=*/false);
    if (!numeral || mark == '\0') return;
    (mark == ',' ? with_comma : with_point) = cell;
    is_clear |= numeral->fraction.size() != 3 || numeral->whole.size() > 3 ||
                numeral->whole == "0" || numeral->exponent != 0;
  }

  void Merge(const MarkEvidence& other) {
    if (with_point.empty()) with_point = other.with_point;
    if (with_comma.empty()) with_comma = other.with_comma;
    is_clear |= other.is_clear;
  }

  Result<char> Decide(char delimiter) const {
    if (!with_point.empty() && !with_comma.empty()) {
      return Invalid(
          "both \"{}\" and \"{}\" may be numbers; say which mark is for decimals with the option "
          "decimal=point or decimal=comma",
          Excerpt(with_point), Excerpt(with_comma));
    }
    if (!is_clear && !with_comma.empty()) {
      return Invalid(
          "the comma in \"{}\" may mark decimals or thousands; pass the option "
          "decimal=comma, or decimal=point to keep such values as text",
          Excerpt(with_comma));
    }
    // Semicolons are the habit where points group thousands.
    if (!is_clear && !with_point.empty() && delimiter == ';') {
      return Invalid(
          "the point in \"{}\" may mark decimals or thousands; pass the option "
          "decimal=point, or decimal=comma to keep such values as text",
          Excerpt(with_point));
    }
    return with_comma.empty() ? '.' : ',';
  }

  std::string with_point;  // An example of each.
  std::string with_comma;
  bool is_clear = false;  // Whether some mark cannot be one that groups thousands.
  bool has_text = false;
};

bool IsNumeric(iceberg::TypeId id) {
  using enum iceberg::TypeId;
  return id == kInt || id == kLong || id == kFloat || id == kDouble || id == kDecimal;
}

class CsvFormat final : public TextFormat {
 public:
  explicit CsvFormat(TextOptions options) : TextFormat(std::move(options)) {}

  Result<size_t> Start(std::string_view head, bool head_is_all) override {
    if (!head.contains('\n') && head.contains('\r')) line_end_ = '\r';
    const size_t skipped = LG_TRY(SkipPreamble(head));
    head.remove_prefix(skipped);
    if (Trim(head).starts_with("{\"") || Trim(head).starts_with("[{")) {
      return Invalid("the body looks like JSON, not CSV; send it as application/json");
    }
    if (!head_is_all) head = head.substr(0, head.rfind(line_end_) + 1);
    if (!options_.delimiter) options_.delimiter = LG_TRY(FindDelimiter(head));
    CsvRecords records(head, *options_.delimiter);
    if (!LG_TRY(WithContext(records.Next(), "the header"))) {
      if (head_is_all) return skipped + head.size();
      return Invalid("no CSV header ends within the first 64 KiB of the body");
    }
    size_t error_offset = 0;
    LG_TRY(WithContext(CheckUtf8(head.substr(0, records.offset()), error_offset), "the header"));
    LG_TRY(ReadNames(records.cells()));
    if (!options_.decimal_mark && options_.delimiter != ',') GatherEvidence(records);
    return skipped + records.offset();
  }

  Status Settle(const Node& known) override {
    if (evidence_.empty()) return {};
    const std::vector<int> positions = Bind(known);
    MarkEvidence all;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (positions[i] < 0 ? !evidence_[i].has_text
                           : IsNumeric(known.children[positions[i]].type.id)) {
        all.Merge(evidence_[i]);
      }
    }
    options_.decimal_mark = LG_TRY(all.Decide(*options_.delimiter));
    evidence_ = {};
    return {};
  }

  size_t Cut(std::string_view text, bool /*starts_body*/) const override {
    return CutCsv(text, *options_.delimiter, line_end_);
  }

  Status Decode(const Chunk& chunk, int64_t max_bytes, Column& rows,
                Progress& progress) const override {
    const std::vector<int> positions = Bind(rows.node());
    const int64_t max_rows = max_bytes / rows.node().slot_bytes + 1;
    return Walk(chunk, max_rows, progress, [&](std::span<const Cell> cells) -> Status {
      for (size_t i = 0; i < cells.size(); ++i) {
        if (positions[i] >= 0) {
          LG_TRY(Append(cells[i], rows.children()[positions[i]]));
        } else if (!IsEmpty(cells[i])) {
          progress.found_new_field = true;
          return NoSuchColumn(rows.node(), names_[i]);
        } else if (!IsNull(cells[i])) {
          progress.skipped_value = true;
        }
      }
      return rows.EndStruct();
    });
  }

  Status Observe(const Chunk& chunk, const Node& known, Shape& shape,
                 Progress& progress) const override {
    const std::vector<int> positions = Bind(known);
    int fields = 0;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (positions[i] < 0) LG_TRY(shape.Child(names_[i], fields));
    }
    return Walk(chunk, INT64_MAX, progress, [&](std::span<const Cell> cells) -> Status {
      auto field = shape.children.begin();
      for (size_t i = 0; i < cells.size(); ++i) {
        if (positions[i] >= 0) continue;
        if (!IsEmpty(cells[i])) LG_TRY(field->AddValue(cells[i].text, Spelling::kCell, options_));
        ++field;
      }
      return {};
    });
  }

 private:
  // The lines that the options skip, and Excel's "sep=;".
  Result<size_t> SkipPreamble(std::string_view head) {
    size_t offset = 0;
    for (int64_t line = 0; line < options_.skip_lines; ++line) {
      offset = head.find(line_end_, offset) + 1;
      if (offset == 0) return Invalid("option skip-lines leaves no header in the first 64 KiB");
    }
    const std::string_view line = head.substr(offset, head.find(line_end_, offset) - offset);
    if (!line.starts_with("sep=") || line.size() < 5 || !kDelimiters.contains(line[4]) ||
        !Trim(line.substr(5)).empty()) {
      return offset;
    }
    if (!options_.delimiter) options_.delimiter = line[4];
    return offset + line.size();
  }

  Status ReadNames(const std::vector<Cell>& cells) {
    for (const Cell& cell : cells) names_.emplace_back(Trim(cell.text));
    while (!names_.empty() && names_.back().empty()) names_.pop_back();
    // A data frame's index is saved with no name.
    if (!names_.empty() && names_[0].empty()) names_[0] = "_c0";
    std::set<std::string> seen;
    for (const std::string& name : names_) {
      if (name.empty()) {
        return Invalid("column {} of the header has no name; {}", seen.size() + 1, kTitleAdvice);
      }
      if (!seen.insert(AsciiLower(name)).second) {
        return Invalid(
            "duplicate column \"{}\" in the header (letter case does not count); rename "
            "one",
            Excerpt(name));
      }
    }
    const auto is_value = [](const std::string& name) {
      return ScanNumeral(name, /*lenient=*/false) || ParseMoment(name);
    };
    if (names_.empty() || std::ranges::all_of(names_, is_value)) {
      return Invalid("the first line holds values; add a header line that names the columns");
    }
    return {};
  }

  void GatherEvidence(CsvRecords records) {
    evidence_.resize(names_.size());
    while (records.Next().value_or(false)) {
      for (size_t i = 0; i < std::min(names_.size(), records.cells().size()); ++i) {
        if (!IsEmpty(records.cells()[i])) evidence_[i].Add(records.cells()[i].text);
      }
    }
  }

  // For each name of the header, the position of its column, or -1.
  std::vector<int> Bind(const Node& row) const {
    std::vector<int> positions;
    std::map<std::string, int> folded;
    for (const std::string& name : names_) {
      if (positions.emplace_back(row.Find(name)) >= 0) continue;
      if (folded.empty()) {
        for (const auto& [known, position] : row.positions) folded[AsciiLower(known)] = position;
      }
      if (const auto found = folded.find(AsciiLower(name)); found != folded.end()) {
        positions.back() = found->second;
      }
    }
    return positions;
  }

  bool IsNull(const Cell& cell) const {
    return !cell.quoted && (cell.text.empty() || cell.text == options_.null_text);
  }

  bool IsEmpty(const Cell& cell) const { return IsNull(cell) || TrimSpaces(cell.text).empty(); }

  Status Append(const Cell& cell, Column& column) const {
    const iceberg::TypeId type = column.node().type.id;
    const bool may_be_empty = type == iceberg::TypeId::kString || type == iceberg::TypeId::kBinary;
    if (may_be_empty ? IsNull(cell) : IsEmpty(cell)) return column.AppendNull();
    return column.AppendText(cell.text, Spelling::kCell);
  }

  Status CheckRecord(std::span<const Cell> cells) const {
    const auto is_unused = [](const Cell& cell) { return cell.text.empty(); };
    if (cells.size() < names_.size() ||
        !std::ranges::all_of(cells.subspan(names_.size()), is_unused)) {
      return Invalid(
          "expected {} fields as in the header, found {}; put quotes around a value "
          "that holds \"{}\", and {}",
          names_.size(), cells.size(), Printable({&*options_.delimiter, 1}), kTitleAdvice);
    }
    if (names_.size() > 1 && cells[0].text == names_[0] &&
        std::ranges::equal(cells.first(names_.size()), names_, {}, &Cell::text)) {
      return Invalid("the header appears again; send each file in a request of its own");
    }
    return {};
  }

  template <typename ReadRow>
  Status Walk(const Chunk& chunk, int64_t max_rows, Progress& progress, ReadRow read_row) const {
    LG_TRY(CheckUtf8(chunk.text, progress.offset));
    CsvRecords records(chunk.text, *options_.delimiter);
    for (; progress.rows < max_rows; ++progress.rows) {
      const Result<bool> found = records.Next();
      progress.offset = records.record_offset();
      if (!LG_TRY(found)) break;
      LG_TRY(CheckRecord(records.cells()));
      LG_TRY(read_row(std::span(records.cells()).first(names_.size())));
    }
    progress.offset = records.offset();
    return {};
  }

  std::vector<std::string> names_;
  std::vector<MarkEvidence> evidence_;  // For each name, until the decimal mark is settled.
};

}  // namespace

std::unique_ptr<TextFormat> MakeCsvFormat(TextOptions options) {
  return std::make_unique<CsvFormat>(std::move(options));
}

}  // namespace lakegate::ingest
