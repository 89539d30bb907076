#include "base/text.h"
#include "decode/advice.h"
#include "decode/csv_habits.h"
#include "decode/csv_layout.h"
#include "decode/csv_records.h"
#include "decode/json_quote.h"
#include "decode/json_values.h"
#include "decode/rescue.h"
#include "decode/scalars.h"
#include "decode/text_format.h"
#include "decode/type_families.h"
#include "decode/utf8.h"
#include "decode/widening.h"

namespace lakegate::decode {
namespace {

using iceberg::TypeId;

// Blank lines beyond this may part the last row from the end of the body.
constexpr size_t kMaxHeldBackBytes = 1 << 20;

// Declines all but the commonest values, which read the same whatever the writer's habits. Requires
// text that lies in a chunk.
[[gnu::always_inline]] inline bool AppendPlainCell(std::string_view text, Column& column) {
  if (column.node().type.id != TypeId::kLong) return AppendPlainText(column, text);
  ShortNumber number;
  if (!ScanShortNumber(text, number) || number.decimals != 0) return false;
  column.AppendStored(number.ToInteger());
  return true;
}

class CsvFormat final : public TextFormat {
 public:
  explicit CsvFormat(TextOptions options) : TextFormat(std::move(options)) {}

  Result<size_t> Start(std::string_view head, bool head_is_all, const Node& known) override {
    if (!head.contains('\n') && head.contains('\r')) line_end_ = '\r';
    layout_ = LG_TRY(ChooseLayout(head, head_is_all, known));
    options_.delimiter = layout_.delimiter;
    first_positions_ = Bind(known);
    head.remove_prefix(layout_.rows_offset);
    if (!known.children.empty())
      LG_TRY(Preview(head_is_all ? head : head.substr(0, Cut(head, true)), known));
    return layout_.rows_offset;
  }

  Status Conclude(const Node& known, Shape& row) override {
    const std::vector<int> positions = Bind(known);
    std::vector<Shape*> surveyed;
    std::vector<Shape*> fresh;
    for (size_t i = 0; i < row.children.size(); ++i) {
      (positions[i] < 0 ? fresh : surveyed).push_back(&row.children[i]);
    }
    LG_TRY(SettleHabits(surveyed, fresh, options_));
    for (Shape* column : surveyed) column->kinds = 0;
    return {};
  }

  bool has_habits() const override { return true; }
  std::string header() const override {
    std::string line;
    for (std::string name : layout_.names) {
      for (size_t at = name.find('"'); at != std::string::npos; at = name.find('"', at + 2))
        name.insert(at, 1, '"');
      if (!line.empty()) line.append(1, layout_.delimiter).append(layout_.is_spaced ? " " : "");
      // Quotes would hide that the cells are spaced.
      const bool is_bare =
          layout_.is_spaced && !name.contains('"') && !name.contains(layout_.delimiter);
      line += is_bare ? name : fmt::format("\"{}\"", name);
    }
    return fmt::format("sep={}\n{}", layout_.delimiter, line);
  }

  // Keeps the last row for the last chunk, where it can be told from the others.
  size_t Cut(std::string_view text, bool /*starts_body*/) const override {
    const size_t cut = CutCsv(text.substr(0, EndOfRows(text)), layout_.delimiter, line_end_);
    if (cut > 0 || text.size() < kMaxHeldBackBytes) return cut;
    return CutCsv(text, layout_.delimiter, line_end_);
  }

  Result<std::vector<std::string_view>> Split(const Chunk& chunk) const override {
    return SplitCsv(chunk.text, layout_.delimiter);
  }

  Status Decode(const Chunk& chunk, int64_t max_bytes, Column& rows,
                Progress& progress) const override {
    const std::vector<int> positions = Bind(rows.node());
    const int64_t max_rows = max_bytes / rows.node().slot_bytes + 1;
    const Findings& findings = rows.findings();
    RescuedValues rescued;
    const auto rescue = [&](size_t i, const Cell& cell) {
      AppendQuoted(layout_.names[i], rescued.text());
      AppendQuoted(cell.text, rescued.text() += ':');
      rescued.text() += ',';
    };
    return Walk(
        chunk, max_rows, progress, [&](std::span<const Cell> cells, bool is_doubtful) -> Status {
          for (size_t i = 0; i < cells.size(); ++i) {
            if (positions[i] >= 0) {
              Column& column = rows.Mention(rows.children()[positions[i]]);
              if (!cells[i].quoted && !IsNull(cells[i]) && AppendPlainCell(cells[i].text, column))
                continue;
              if (!LG_TRY(Append(cells[i], column, /*may_rescue=*/!is_doubtful)))
                rescue(i, cells[i]);
            } else if (IsEmpty(cells[i]) || rows.is_tentative()) {
              progress.skipped_value |= !IsNull(cells[i]);
            } else if (findings.pass == Pass::kRest && findings.policy->rescues) {
              rescue(i, cells[i]);
            } else {
              progress.found_new_field = true;
              return NoSuchColumn(rows.node(), layout_.names[i]);
            }
          }
          LG_TRY(rescued.EndRow(rows));
          return rows.EndStruct();
        });
  }

  // Gives `shape` a child for each name of the header. Those of known columns hold only clues.
  Status Observe(const Chunk& chunk, const Node& known, Shape& shape,
                 Progress& progress) const override {
    const std::vector<int> positions = Bind(known);
    int fields = 0;
    for (const std::string& name : layout_.names) LG_TRY(shape.AddColumn(name, fields));
    return Walk(chunk, INT64_MAX, progress, [&](std::span<const Cell> cells, bool) -> Status {
      for (size_t i = 0; i < cells.size(); ++i) {
        if (positions[i] >= 0) {
          Survey(cells[i], known.children[positions[i]], shape.children[i]);
        } else if (!IsEmpty(cells[i])) {
          shape.children[i].is_new = true;
          shape.children[i].AddValue(cells[i].text, Spelling::kCell, options_);
        }
      }
      return {};
    });
  }

 private:
  // A first line that names a column of the table is no title, unless the header below it does too.
  Result<CsvLayout> ChooseLayout(std::string_view head, bool head_is_all, const Node& known) const {
    const auto names_a_column = [&](const Result<CsvLayout>& layout) {
      const auto is_known = [&](const std::string& name) { return known.Find(name) >= 0; };
      return layout && std::ranges::any_of(layout->names, is_known);
    };
    Result<CsvLayout> found = FindCsvLayout(head, head_is_all, line_end_, options_, known);
    if (known.children.empty() || options_.skip_lines || names_a_column(found)) return found;
    TextOptions untitled = options_;
    untitled.skip_lines = 0;
    Result<CsvLayout> plain = FindCsvLayout(head, head_is_all, line_end_, untitled, known);
    return names_a_column(plain) ? plain : found;
  }

  // Settles what the first rows show in the known columns.
  Status Preview(std::string_view text, const Node& known) {
    const std::vector<int>& positions = first_positions_;
    std::vector<Shape> columns(positions.size());
    CsvRecords records(text, layout_.delimiter, layout_.is_spaced);
    while (records.Next().value_or(false)) {
      if (!CheckRecord(records.cells())) continue;
      for (size_t i = 0; i < positions.size(); ++i) {
        if (positions[i] >= 0) Survey(records.cells()[i], known.children[positions[i]], columns[i]);
      }
    }
    std::vector<Shape*> surveyed;
    surveyed.reserve(columns.size());
    for (Shape& column : columns) surveyed.push_back(&column);
    return SettleHabits(surveyed, {}, options_);
  }

  // For each name of the header, the position of its column, or -1. The closest spelling gets it,
  // so "Order Date" finds order_date unless another name does.
  std::vector<int> Bind(const Node& row) const {
    enum class Match { kExact, kFolded, kWithUnderscores };
    std::vector<int> positions(layout_.names.size(), -1);
    std::vector<bool> taken(row.children.size());
    for (const Match match : {Match::kExact, Match::kFolded, Match::kWithUnderscores}) {
      for (size_t i = 0; i < positions.size(); ++i) {
        if (positions[i] >= 0) continue;
        std::string name = layout_.names[i];
        if (match == Match::kWithUnderscores) std::ranges::replace(name, ' ', '_');
        const int found = row.Find(name);
        if (found < 0 || taken[found]) continue;
        if (match == Match::kExact && row.children[found].name != name) continue;
        taken[found] = true;
        positions[i] = found;
      }
    }
    return positions;
  }

  // Notes what a cell of a known column shows of a matter that is still open.
  void Survey(const Cell& cell, const Node& column, Shape& shape) const {
    const std::string_view text = TrimSpaces(cell.text);
    if (HoldsNumbers(column.type.id)) {
      if (options_.mark() || text.empty()) return;
      const bool is_bare = text.find_first_of(".,") == std::string_view::npos;
      if (is_bare || column.type.id == TypeId::kInt || column.type.id == TypeId::kLong)
        shape.has_bare_integer = true;
      if (is_bare) return;
      if (const auto number = ReadNumber(text, std::nullopt)) shape.Note(number->clue, text);
    } else if (HoldsDates(column.type.id) && !options_.shown_date_order && !ParseMoment(text)) {
      if (const auto date = ReadDate(text, options_.date_order)) shape.Note(date->clue, text);
    }
  }

  bool IsNull(const Cell& cell) const {
    return !cell.quoted && (cell.text.empty() || cell.text == options_.null_text);
  }

  bool IsEmpty(const Cell& cell) const { return IsNull(cell) || TrimSpaces(cell.text).empty(); }

  // False if the cell is to be rescued. One that only needs an option is refused instead.
  Result<bool> Append(const Cell& cell, Column& column, bool may_rescue) const {
    const iceberg::Type& type = column.node().type;
    const bool may_be_empty = type.id == TypeId::kString || type.id == TypeId::kBinary;
    if (may_be_empty ? IsNull(cell) : IsEmpty(cell))
      return column.AppendNull().transform([] { return true; });
    if (column.TryAppendText(cell.text, Spelling::kCell)) [[likely]]
      return true;
    if (may_rescue &&
        AdviceOnHabits(type.id, TrimSpaces(cell.text), Spelling::kCell, options_).empty() &&
        column.AppendMisfit(
            [&] { return WiderType(type, cell.text, Spelling::kCell, options_); })) {
      return false;
    }
    return column.Refuse(cell.text, Spelling::kCell);
  }

  // Where nothing but blank lines and bare delimiters follows.
  size_t EndOfRows(std::string_view text) const {
    const std::array blanks = {' ', '\t', '\r', '\n', layout_.delimiter};
    return text.find_last_not_of(std::string_view(blanks)) + 1;
  }

  Status CheckRecord(std::span<const Cell> cells) const {
    const std::vector<std::string>& names = layout_.names;
    const auto is_unused = [](const Cell& cell) { return cell.text.empty(); };
    if (cells.size() < names.size() ||
        !std::ranges::all_of(cells.subspan(names.size()), is_unused)) {
      return Invalid(
          "expected {} fields as in the header, found {}; put quotes around a value "
          "that holds \"{}\", and {}{}",
          names.size(), cells.size(), Printable({&layout_.delimiter, 1}), kTitleAdvice,
          AdviceOnOpenQuote(cells));
    }
    if (names.size() > 1 && cells[0].text == names[0] &&
        std::ranges::equal(cells.first(names.size()), names, {}, &Cell::text)) {
      return Invalid("the header appears again; send each file in a request of its own");
    }
    return {};
  }

  Status CheckEdge(std::span<const Cell> cells, bool is_first, bool is_last) const {
    if (is_first && layout_.starts_with_units) {
      return Invalid(
          "the first row has words where the others have numbers, as a row of units does; pass "
          "the option first-row=skip or first-row=keep, or skip-lines=N if it is the header");
    }
    if (is_last && !is_first && options_.last_row == EdgeRow::kCheck && LooksLikeTotals(cells)) {
      return Invalid(
          "the last row seems to hold totals; pass the option last-row=skip, or last-row=keep if "
          "it is data");
    }
    return {};
  }

  // Such a word would make its column a string for good.
  bool HasWordInNewColumn(std::span<const Cell> cells) const {
    for (size_t i = 0; i < std::min(cells.size(), first_positions_.size()); ++i) {
      if (first_positions_[i] < 0 && !IsEmpty(cells[i]) &&
          !ReadNumber(TrimSpaces(cells[i].text), std::nullopt))
        return true;
    }
    return false;
  }

  template <typename ReadRow>
  Status Walk(const Chunk& chunk, int64_t max_rows, Progress& progress, ReadRow read_row) const {
    LG_TRY(CheckUtf8(chunk.text, progress.offset));
    CsvRecords records(chunk.text, layout_.delimiter, layout_.is_spaced);
    const size_t end_of_rows = chunk.ends_body ? EndOfRows(chunk.text) : std::string_view::npos;
    while (progress.rows < max_rows) {
      const Result<bool> found = records.Next();
      progress.offset = records.record_offset();
      if (!LG_TRY(found)) break;
      const bool is_last = records.offset() >= end_of_rows;
      if (is_last && options_.last_row == EdgeRow::kSkip) continue;
      const std::span<const Cell> cells = records.cells();
      // What looks like units or totals is data if the table's own columns take its words.
      Status edge = CheckEdge(cells, chunk.starts_body && progress.rows == 0, is_last);
      if (!edge && HasWordInNewColumn(cells)) return edge;
      Status read = CheckRecord(cells);
      if (read) read = read_row(cells.first(layout_.names.size()), !edge);
      if (!read) return edge ? read : edge;
      ++progress.rows;
    }
    progress.offset = records.offset();
    return {};
  }

  CsvLayout layout_;
  std::vector<int> first_positions_;  // Among the columns that the table had before this body.
};

}  // namespace

std::unique_ptr<TextFormat> MakeCsvFormat(TextOptions options) {
  return std::make_unique<CsvFormat>(std::move(options));
}

}  // namespace lakegate::decode
