#include "base/text.h"
#include "ingest/decode/csv_habits.h"
#include "ingest/decode/csv_layout.h"
#include "ingest/decode/csv_records.h"
#include "ingest/decode/json_tokens.h"
#include "ingest/decode/names.h"
#include "ingest/decode/scalars.h"
#include "ingest/decode/text_format.h"

namespace lakegate::ingest {
namespace {

using iceberg::TypeId;

// Blank lines beyond this may part the last row from the end of the body.
constexpr size_t kMaxHeldBackBytes = 1 << 20;

bool IsNumeric(TypeId id) {
  using enum TypeId;
  return id == kInt || id == kLong || id == kFloat || id == kDouble || id == kDecimal;
}

bool IsDated(TypeId id) {
  using enum TypeId;
  return id == kDate || id == kTimestamp || id == kTimestampTz || id == kTimestampNs ||
         id == kTimestampTzNs;
}

class CsvFormat final : public TextFormat {
 public:
  explicit CsvFormat(TextOptions options) : TextFormat(std::move(options)) {}

  Result<size_t> Start(std::string_view head, bool head_is_all) override {
    if (!head.contains('\n') && head.contains('\r')) line_end_ = '\r';
    layout_ = LG_TRY(FindCsvLayout(head, head_is_all, line_end_, options_));
    options_.delimiter = layout_.delimiter;
    head.remove_prefix(layout_.rows_offset);
    first_rows_ = head_is_all ? head : head.substr(0, Cut(head, true));
    return layout_.rows_offset;
  }

  Status Preview(const Node& known) override {
    const std::string text = std::exchange(first_rows_, {});
    const std::vector<int> positions = Bind(known);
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
    return Walk(chunk, max_rows, progress, [&](std::span<const Cell> cells) -> Status {
      for (size_t i = 0; i < cells.size(); ++i) {
        if (positions[i] >= 0) {
          LG_TRY(Append(cells[i], rows.children()[positions[i]]));
        } else if (!IsEmpty(cells[i]) && !rows.is_tentative()) {
          progress.found_new_field = true;
          return NoSuchColumn(rows.node(), layout_.names[i]);
        } else if (!IsNull(cells[i])) {
          progress.skipped_value = true;
        }
      }
      return rows.EndStruct();
    });
  }

  // Gives `shape` a child for each name of the header. Those of known columns hold only clues.
  Status Observe(const Chunk& chunk, const Node& known, Shape& shape,
                 Progress& progress) const override {
    const std::vector<int> positions = Bind(known);
    int fields = 0;
    for (const std::string& name : layout_.names) LG_TRY(shape.Child(name, fields));
    return Walk(chunk, INT64_MAX, progress, [&](std::span<const Cell> cells) -> Status {
      for (size_t i = 0; i < cells.size(); ++i) {
        if (positions[i] >= 0) {
          Survey(cells[i], known.children[positions[i]], shape.children[i]);
        } else if (!IsEmpty(cells[i])) {
          LG_TRY(shape.children[i].AddValue(cells[i].text, Spelling::kCell, options_));
        }
      }
      return {};
    });
  }

 private:
  // For each name of the header, the position of its column, or -1. "Order Date" finds order_date
  // unless another name does.
  std::vector<int> Bind(const Node& row) const {
    std::vector<int> positions(layout_.names.size(), -1);
    std::vector<bool> taken(row.children.size());
    for (const bool with_underscores : {false, true}) {
      for (size_t i = 0; i < positions.size(); ++i) {
        if (positions[i] >= 0) continue;
        std::string name = layout_.names[i];
        if (with_underscores) std::ranges::replace(name, ' ', '_');
        const int found = row.Find(name);
        if (found < 0 || taken[found]) continue;
        taken[found] = true;
        positions[i] = found;
      }
    }
    return positions;
  }

  // Notes what a cell of a known column shows of a matter that is still open.
  void Survey(const Cell& cell, const Node& column, Shape& shape) const {
    const std::string_view text = TrimSpaces(cell.text);
    if (IsNumeric(column.type.id)) {
      if (options_.mark() || text.find_first_of(".,") == std::string_view::npos) return;
      if (const auto number = ReadNumber(text, std::nullopt)) shape.Note(number->clue, text);
    } else if (IsDated(column.type.id) && !options_.shown_date_order && !ParseMoment(text)) {
      if (const auto date = ReadDate(text, options_.date_order)) shape.Note(date->clue, text);
    }
  }

  bool IsNull(const Cell& cell) const {
    return !cell.quoted && (cell.text.empty() || cell.text == options_.null_text);
  }

  bool IsEmpty(const Cell& cell) const { return IsNull(cell) || TrimSpaces(cell.text).empty(); }

  Status Append(const Cell& cell, Column& column) const {
    const TypeId type = column.node().type.id;
    const bool may_be_empty = type == TypeId::kString || type == TypeId::kBinary;
    if (may_be_empty ? IsNull(cell) : IsEmpty(cell)) return column.AppendNull();
    return column.AppendText(cell.text, Spelling::kCell);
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
          "that holds \"{}\", and {}",
          names.size(), cells.size(), Printable({&layout_.delimiter, 1}), kTitleAdvice);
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
      LG_TRY(CheckEdge(records.cells(), chunk.starts_body && progress.rows == 0, is_last));
      LG_TRY(CheckRecord(records.cells()));
      LG_TRY(read_row(std::span(records.cells()).first(layout_.names.size())));
      ++progress.rows;
    }
    progress.offset = records.offset();
    return {};
  }

  CsvLayout layout_;
  std::string first_rows_;  // Until the preview.
};

}  // namespace

std::unique_ptr<TextFormat> MakeCsvFormat(TextOptions options) {
  return std::make_unique<CsvFormat>(std::move(options));
}

}  // namespace lakegate::ingest
