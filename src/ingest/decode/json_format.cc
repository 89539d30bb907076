#include "base/text.h"
#include "ingest/decode/json_tokens.h"
#include "ingest/decode/limits.h"
#include "ingest/decode/scalars.h"
#include "ingest/decode/text_format.h"

namespace lakegate::ingest {
namespace {

using iceberg::TypeId;

struct Scalar {
  std::string_view text;
  Spelling spelling = Spelling::kString;
  bool is_null = false;
};

// One pass over a chunk: JSON's grammar, with the rest left to callbacks.
class Walker {
 public:
  explicit Walker(Progress& progress) : progress_(progress) {}

  // `read_row` says whether to go on.
  template <typename ReadRow>
  Status Rows(const Chunk& chunk, bool in_array, ReadRow read_row) {
    LG_TRY(tokens_.Index(chunk.text, progress_.offset));
    Status status = in_array ? ArrayRows(chunk, read_row) : LooseRows(read_row);
    // A row that is cut short is at fault on its own line, not on that of the next token.
    progress_.offset = status || !within_row_ ? tokens_.offset() : tokens_.previous_offset();
    return status;
  }

 protected:
  // `read_member` gets each name, which lasts until it reads the value. Requires Peek() == '{'.
  template <typename ReadMember>
  Status Object(ReadMember read_member) {
    tokens_.Skip('{');
    if (tokens_.Skip('}')) return {};
    do {
      std::string_view name;
      if (tokens_.Peek() != '"') return Expected("a field name in double quotes");
      if (!tokens_.TakeString(name)) return BadEscape();
      if (!tokens_.Skip(':')) return Expected("':'");
      LG_TRY(read_member(name));
    } while (tokens_.Skip(','));
    return tokens_.Skip('}') ? Status() : Expected("',' or '}'");
  }

  template <typename ReadElement>
  Status Array(ReadElement read_element) {
    tokens_.Skip('[');
    if (tokens_.Skip(']')) return {};
    do {
      LG_TRY(read_element());
    } while (tokens_.Skip(','));
    return tokens_.Skip(']') ? Status() : Expected("',' or ']'");
  }

  // A map is an object, or an array of [key, value] pairs, which allows keys of any type.
  template <typename ReadKey, typename ReadValue>
  Status Pairs(ReadKey read_key, ReadValue read_value) {
    return Array([&]() -> Status {
      if (!tokens_.Skip('[')) return Expected("a map's [key, value] pair");
      LG_TRY(read_key());
      if (!tokens_.Skip(',')) return Expected("',' and the pair's value");
      LG_TRY(read_value());
      return tokens_.Skip(']') ? Status() : Expected("']' after the pair's value");
    });
  }

  Status TakeScalar(Scalar& scalar) {
    const char first = tokens_.Peek();
    if (first == '"') return tokens_.TakeString(scalar.text) ? Status() : BadEscape();
    if (first == '\0') return Expected("a value");
    const std::string_view text = tokens_.Take();
    scalar = {text, Spelling::kLiteral, text == "null"};
    // Python writes NaN and Infinity unless told not to.
    if (scalar.is_null || ScanNumeral(text, /*lenient=*/false) || text == "true" ||
        text == "false" || text == "NaN" || text == "Infinity" || text == "-Infinity") {
      return {};
    }
    return Invalid("malformed JSON: expected a value, found {}; put text in double quotes",
                   Excerpt(text));
  }

  // Passes over a value, and says whether it holds more than nulls and empty containers.
  Result<bool> SkipValue(int depth) {
    bool typed = false;
    const auto skip_inner = [&](auto&&...) -> Status {
      typed |= LG_TRY(SkipValue(depth + 1));
      return {};
    };
    const char first = tokens_.Peek();
    if (first != '{' && first != '[') {
      Scalar scalar;
      LG_TRY(TakeScalar(scalar));
      return !scalar.is_null;
    }
    if (depth > kMaxNestingDepth) return TooDeep();
    LG_TRY(first == '{' ? Object(skip_inner) : Array(skip_inner));
    return typed;
  }

  Status Expected(std::string_view what) {
    if (tokens_.at_end()) {
      return Invalid("malformed JSON: expected {}, but the text ends; it may be truncated", what);
    }
    return Invalid("malformed JSON: expected {}, found {}", what, Excerpt(tokens_.PeekToken(), 40));
  }

  JsonTokens tokens_;
  Progress& progress_;

 private:
  static Status BadEscape() {
    return Invalid("malformed JSON: a string has an invalid escape or half a surrogate pair");
  }

  template <typename ReadRow>
  Result<bool> Row(ReadRow& read_row) {
    if (tokens_.Peek() != '{') LG_TRY(Expected("a row, which is an object in braces"));
    within_row_ = true;
    const bool go_on = LG_TRY(read_row());
    within_row_ = false;
    ++progress_.rows;
    return go_on;
  }

  template <typename ReadRow>
  Status LooseRows(ReadRow& read_row) {
    while (!tokens_.at_end() && LG_TRY(Row(read_row))) {
    }
    return {};
  }

  // Every chunk but the last ends just after a comma.
  template <typename ReadRow>
  Status ArrayRows(const Chunk& chunk, ReadRow& read_row) {
    const bool is_empty = chunk.starts_body && tokens_.Skip('[') && tokens_.Peek() == ']';
    while (!is_empty) {
      const bool go_on = LG_TRY(Row(read_row));
      if (!tokens_.Skip(',')) break;
      if (tokens_.at_end() ? !chunk.ends_body : !go_on) return {};
    }
    if (!tokens_.Skip(']')) return Expected("',' or ']'");
    return tokens_.at_end() ? Status() : Expected("nothing after the array of rows");
  }

  bool within_row_ = false;
};

class Decoder final : public Walker {
 public:
  using Walker::Walker;

  Result<bool> ReadRow(Column& rows, int64_t max_bytes) {
    row_bytes_ = 0;
    LG_TRY(Charge(rows));
    LG_TRY(ReadStruct(rows, 0));
    used_bytes_ += row_bytes_;
    return used_bytes_ < max_bytes;
  }

 private:
  Status ReadValue(Column& column, int depth) {
    const char first = tokens_.Peek();
    if (first == '{' || first == '[') return ReadNested(column, first == '{', depth);
    Scalar scalar;
    LG_TRY(TakeScalar(scalar));
    return scalar.is_null ? column.AppendNull() : column.AppendText(scalar.text, scalar.spelling);
  }

  Status ReadNested(Column& column, bool is_object, int depth) {
    const TypeId type = column.node().type.id;
    if (type == TypeId::kStruct && is_object) return ReadStruct(column, depth);
    if (type == TypeId::kList && !is_object) return ReadList(column, depth);
    if (type == TypeId::kMap) return ReadMap(column, is_object, depth);
    return Misfit(column.node(), is_object ? "an object" : "an array",
                  "send a value of that type, or use another field name");
  }

  Status ReadStruct(Column& column, int depth) {
    std::vector<Column>& children = column.children();
    size_t next = 0;  // Fields mostly come in the order of the schema.
    LG_TRY(Object([&](std::string_view name) -> Status {
      if (next >= children.size() || children[next].node().name != name) {
        const int found = column.node().Find(name);
        if (found < 0) return SkipUnknown(column.node(), std::string(name), depth + 1);
        next = found;
      }
      Column& child = children[next++];
      if (child.length() > column.length()) [[unlikely]] {
        return Invalid("duplicate key \"{}\" in one object; send each field once",
                       Excerpt(child.node().path));
      }
      return ReadValue(child, depth + 1);
    }));
    return column.EndStruct();
  }

  Status SkipUnknown(const Node& parent, const std::string& name, int depth) {
    progress_.skipped_value |= tokens_.Peek() == '{' || tokens_.Peek() == '[';
    if (!LG_TRY(SkipValue(depth))) return {};
    progress_.found_new_field = true;
    return NoSuchColumn(parent, name);
  }

  Status ReadEntry(Column& column, int depth) {
    LG_TRY(Charge(column));
    return ReadValue(column, depth + 1);
  }

  Status ReadList(Column& column, int depth) {
    LG_TRY(Array([&] { return ReadEntry(column.children()[0], depth); }));
    column.EndList();
    return {};
  }

  Status ReadMap(Column& column, bool is_object, int depth) {
    Column& keys = column.children()[0];
    const int64_t first_key = keys.length();
    const auto read_value = [&] { return ReadEntry(column.children()[1], depth); };
    const auto read_member = [&](std::string_view key) -> Status {
      LG_TRY(keys.AppendText(key, Spelling::kString));
      return read_value();
    };
    LG_TRY(is_object ? Object(read_member)
                     : Pairs([&] { return ReadEntry(keys, depth); }, read_value));
    if (const auto key = keys.FindRepeat(first_key)) {
      return Invalid("duplicate key \"{}\" in map \"{}\"; send each key once", Excerpt(*key),
                     Excerpt(column.node().path));
    }
    column.EndList();
    return {};
  }

  // A few bytes of text can stand for a wide struct full of nulls.
  Status Charge(const Column& column) {
    row_bytes_ += column.node().slot_bytes;
    if (row_bytes_ <= kMaxDecodedRowBytes) return {};
    return Fail(ErrorKind::kTooLarge, "the row takes more than {} once decoded; split it",
                FormatSize(kMaxDecodedRowBytes));
  }

  int64_t row_bytes_ = 0;
  int64_t used_bytes_ = 0;
};

class Observer final : public Walker {
 public:
  Observer(Progress& progress, const TextOptions& options) : Walker(progress), options_(options) {}

  // `known` is null within a field that the schema lacks.
  Status ReadValue(const Node* known, Shape& shape, int depth) {
    const char first = tokens_.Peek();
    if (first != '{' && first != '[') {
      Scalar scalar;
      LG_TRY(TakeScalar(scalar));
      if (scalar.is_null || known != nullptr) return {};
      return shape.AddValue(scalar.text, scalar.spelling, options_);
    }
    if (depth > kMaxNestingDepth) return TooDeep();
    const TypeId type = first == '{' ? TypeId::kStruct : TypeId::kList;
    if (known != nullptr && known->type.id == TypeId::kMap) return ReadMap(*known, shape, depth);
    if (known != nullptr && known->type.id != type) return Pass(depth);
    return first == '{' ? ReadStruct(known, shape, depth) : ReadList(known, shape, depth);
  }

 private:
  Status Pass(int depth) {
    LG_TRY(SkipValue(depth));
    return {};
  }

  Status ReadStruct(const Node* known, Shape& shape, int depth) {
    LG_TRY(shape.Add(Shape::kStruct));
    size_t next = 0;  // Fields mostly come in the order of the first row.
    return Object([&](std::string_view name) -> Status {
      const int found = known == nullptr ? -1 : known->Find(name);
      const Node* child = found < 0 ? nullptr : &known->children[found];
      if (child != nullptr && !child->type.is_nested()) return Pass(depth + 1);
      if (next >= shape.children.size() || shape.children[next].name != name) {
        const Shape* field = LG_TRY(shape.Child(name, fields_));
        next = field - shape.children.data();
      }
      return ReadValue(child, shape.children[next++], depth + 1);
    });
  }

  Status ReadList(const Node* known, Shape& shape, int depth) {
    LG_TRY(shape.Add(Shape::kList));
    Shape& element = *LG_TRY(shape.Child("element", fields_));
    const Node* known_element = known == nullptr ? nullptr : known->children.data();
    return Array([&] { return ReadValue(known_element, element, depth + 1); });
  }

  Status ReadMap(const Node& known, Shape& shape, int depth) {
    LG_TRY(shape.Add(Shape::kMap));
    Shape& value = *LG_TRY(shape.Child("value", fields_));
    const auto read = [&](auto&&...) { return ReadValue(&known.children[1], value, depth + 1); };
    return tokens_.Peek() == '{' ? Object(read) : Pairs([&] { return Pass(depth + 1); }, read);
  }

  const TextOptions& options_;
  int fields_ = 0;
};

// In valid JSON, '}' and '{' with only a line break between them can only be two rows.
size_t CutBetweenLines(std::string_view text) {
  for (size_t end = text.rfind("\n{"); end != std::string_view::npos && end > 0;
       end = text.rfind("\n{", end - 1)) {
    const size_t last = text.find_last_not_of(" \t\r\n", end);
    if (last == std::string_view::npos || text[last] == '}') return end + 1;
  }
  return 0;
}

size_t CutByDepth(std::string_view text, bool in_array, int64_t depth) {
  size_t cut = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i) i += text[i] == '\\';
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (c == '}' || c == ']') {
      --depth;
    }
    if (in_array ? c == ',' && depth <= 1 : (c == '}' || c == '\n') && depth <= 0) cut = i + 1;
  }
  return cut;
}

class JsonFormat final : public TextFormat {
 public:
  explicit JsonFormat(TextOptions options) : TextFormat(std::move(options)) {}

  Result<size_t> Start(std::string_view head, bool /*head_is_all*/) override {
    numbers_rows_ = in_array_ = Trim(head).starts_with('[');
    return 0;
  }

  size_t Cut(std::string_view text, bool starts_body) const override {
    if (in_array_) return CutByDepth(text, true, starts_body ? 0 : 1);
    const size_t cut = CutBetweenLines(text);
    return cut > 0 ? cut : CutByDepth(text, false, 0);
  }

  Status Decode(const Chunk& chunk, int64_t max_bytes, Column& rows,
                Progress& progress) const override {
    Decoder decoder(progress);
    return decoder.Rows(chunk, in_array_, [&] { return decoder.ReadRow(rows, max_bytes); });
  }

  Status Observe(const Chunk& chunk, const Node& known, Shape& shape,
                 Progress& progress) const override {
    Observer observer(progress, options_);
    return observer.Rows(chunk, in_array_, [&]() -> Result<bool> {
      LG_TRY(observer.ReadValue(&known, shape, 0));
      return true;
    });
  }

 private:
  bool in_array_ = false;
};

}  // namespace

std::unique_ptr<TextFormat> MakeJsonFormat(TextOptions options) {
  return std::make_unique<JsonFormat>(std::move(options));
}

}  // namespace lakegate::ingest
