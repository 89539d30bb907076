#include "iceberg/expression.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "iceberg/expression_tokens.h"
#include "iceberg/like_pattern.h"

namespace lakegate::iceberg {
namespace {

using Op = Expression::Op;
using TokenKind = Token::Kind;

bool IsNumeric(const Type& type) {
  return type.is_floating() || type.id == TypeId::kInt || type.id == TypeId::kLong ||
         type.id == TypeId::kDecimal;
}

Expression Combine(Op op, std::vector<Expression> children) {
  if (children.size() == 1) return std::move(children.front());
  return {.op = op, .children = std::move(children)};
}

Expression Test(Expression column, Op op, std::vector<Value> values = {}) {
  std::ranges::sort(values, [](const Value& a, const Value& b) { return Compare(a, b) < 0; });
  column.op = op;
  column.values = std::move(values);
  return column;
}

Expression Comparison(const Expression& column, Op op, const Value& value, bool negated) {
  if (!negated) return Test(column, op, {value});
  if (op == Op::kIn) return Test(column, Op::kNotIn, {value});
  if (op == Op::kNotIn) return Test(column, Op::kIn, {value});
  const Op opposite = op == Op::kLess          ? Op::kGreaterOrEqual
                      : op == Op::kLessOrEqual ? Op::kGreater
                      : op == Op::kGreater     ? Op::kLessOrEqual
                                               : Op::kLess;
  Expression result = Test(column, opposite, {value});
  if (!column.type.is_floating()) return result;
  return Combine(Op::kOr, {std::move(result), Test(column, Op::kIsNan)});
}

// `mirrored` is for a value on the left.
std::optional<Op> ComparisonOp(const Token& token, bool mirrored) {
  if (token.kind != TokenKind::kSymbol) return std::nullopt;
  if (token.text == "=" || token.text == "==") return Op::kIn;
  if (token.text == "!=" || token.text == "<>") return Op::kNotIn;
  if (token.text == "<") return mirrored ? Op::kGreater : Op::kLess;
  if (token.text == "<=") return mirrored ? Op::kGreaterOrEqual : Op::kLessOrEqual;
  if (token.text == ">") return mirrored ? Op::kLess : Op::kGreater;
  if (token.text == ">=") return mirrored ? Op::kLessOrEqual : Op::kGreaterOrEqual;
  return std::nullopt;
}

// A value may lie beyond the column's range, as in "small_int < 5000000000".
Type Widest(Type type) {
  if (type.id == TypeId::kInt) type.id = TypeId::kLong;
  if (type.id == TypeId::kDecimal) type.precision = 38;
  return type;
}

Result<Value> Bind(const Token& literal, const Field& field) {
  const bool fits = literal.kind == TokenKind::kString ||
                    (literal.kind == TokenKind::kNumber ? IsNumeric(field.type)
                                                        : field.type.id == TypeId::kBoolean);
  if (field.type.is_nested() || field.type.id == TypeId::kVariant || !fits) {
    return Invalid(
        "column '{}' is {} and cannot be compared with {}; put text and times in "
        "single quotes",
        Excerpt(field.name), ToString(field.type), Excerpt(literal.text));
  }
  const std::string text =
      literal.kind == TokenKind::kWord ? AsciiLower(literal.text) : literal.text;
  Value value = LG_TRY(WithContext(ParseValue(text, Widest(field.type)),
                                   fmt::format("column '{}'", Excerpt(field.name))));
  if (auto* number = std::get_if<double>(&value)) {
    if (std::isnan(*number)) return Invalid("nothing compares with NaN; use IS NAN");
    if (*number == 0) *number = 0.0;
  }
  return value;
}

// An exact name wins. An unquoted name may also differ in case, if that leaves one candidate.
const Field* FindByName(const std::vector<Field>& fields, const Token& name) {
  const auto exact = std::ranges::find(fields, name.text, &Field::name);
  if (exact != fields.end()) return &*exact;
  const auto similar = [&](const Field& f) { return AsciiLower(f.name) == AsciiLower(name.text); };
  if (name.kind != TokenKind::kWord || std::ranges::count_if(fields, similar) != 1) return nullptr;
  return &*std::ranges::find_if(fields, similar);
}

// Each method takes whether an odd number of NOTs surrounds it.
class Parser {
 public:
  Parser(std::vector<Token> tokens, const Schema& schema)
      : tokens_(std::move(tokens)), schema_(schema) {}

  Result<Expression> Filter() {
    if (Peek().kind == TokenKind::kEnd) return Expression();
    Expression filter = LG_TRY(Disjunction(false, 0));
    if (Peek().kind != TokenKind::kEnd) return Expected("AND, OR or the end");
    return filter;
  }

  Result<std::vector<const Field*>> Columns() {
    std::vector<const Field*> fields;
    do {
      fields.push_back(LG_TRY(Column()));
    } while (Accept(","));
    if (Peek().kind != TokenKind::kEnd) return Expected("a comma (put unusual names in backticks)");
    return fields;
  }

 private:
  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  // A symbol, or a keyword in lower case.
  bool At(std::string_view text) const {
    return (Peek().kind == TokenKind::kWord || Peek().kind == TokenKind::kSymbol) &&
           AsciiLower(Peek().text) == text;
  }

  bool Accept(std::string_view text) {
    if (!At(text)) return false;
    ++next_;
    return true;
  }

  std::unexpected<Error> Expected(std::string_view what) const {
    if (Peek().kind == TokenKind::kEnd) return Invalid("expected {} at the end", what);
    return Invalid("expected {} at character {}, not '{}'", what, Peek().offset + 1,
                   Excerpt(Peek().text));
  }

  Result<Expression> Disjunction(bool negated, int depth) {
    std::vector<Expression> terms;
    do {
      terms.push_back(LG_TRY(Conjunction(negated, depth)));
    } while (Accept("or"));
    return Combine(negated ? Op::kAnd : Op::kOr, std::move(terms));
  }

  Result<Expression> Conjunction(bool negated, int depth) {
    std::vector<Expression> terms;
    do {
      terms.push_back(LG_TRY(Term(negated, depth)));
    } while (Accept("and"));
    return Combine(negated ? Op::kOr : Op::kAnd, std::move(terms));
  }

  Result<Expression> Term(bool negated, int depth) {
    if (depth > kMaxFilterDepth) return Invalid("it nests deeper than {} levels", kMaxFilterDepth);
    if (Accept("not")) return Term(!negated, depth + 1);
    if (Accept("(")) {
      Expression inner = LG_TRY(Disjunction(negated, depth + 1));
      if (!Accept(")")) return Expected("')'");
      return inner;
    }
    if (++predicates_ > kMaxFilterPredicates) {
      return Invalid("it has more than {} conditions; use IN for lists", kMaxFilterPredicates);
    }
    return AtLiteral() ? MirroredPredicate(negated)
                       : OfColumn([&](const Field& field) { return Predicate(field, negated); });
  }

  bool AtTypedLiteral() const {
    return (At("date") || At("time") || At("timestamp")) && Peek(1).kind == TokenKind::kString;
  }

  bool AtNow() const {
    return At("now") && Peek(1).kind == TokenKind::kSymbol && Peek(1).text == "(";
  }

  // "15 minutes", with quotes around both words, the number or neither.
  Result<int64_t> IntervalMs() {
    static const std::map<std::string, int64_t> kUnits = {{"second", kSecondMs},
                                                          {"minute", kMinuteMs},
                                                          {"hour", kHourMs},
                                                          {"day", kDayMs},
                                                          {"week", 7 * kDayMs}};
    if (!Accept("interval")) return Expected("INTERVAL, as in now() - INTERVAL '15 minutes'");
    std::vector<std::string> words = Split(Trim(Peek().text), ' ');
    if (words.size() == 1) {
      words.push_back(Peek(1).text);
      ++next_;
    }
    ++next_;
    const auto count = ParseInteger(words[0]);
    std::string unit = AsciiLower(words[1]);
    if (unit.ends_with('s')) unit.pop_back();
    if (words.size() == 2 && count && std::in_range<int32_t>(*count) && kUnits.contains(unit))
      return *count * kUnits.at(unit);
    return Invalid(
        "an interval is a whole number of seconds, minutes, hours, days or weeks, not '{}'",
        Excerpt(Join(words, " ")));
  }

  // As the text of a time in UTC.
  Result<Token> Now() {
    next_ += 2;
    if (!Accept(")")) return Expected("')'");
    int64_t time_ms = now_ms_;
    if (At("-") || At("+")) {
      const int64_t sign = tokens_[next_++].text == "-" ? -1 : 1;
      time_ms += sign * LG_TRY(IntervalMs());
    }
    if (std::abs(time_ms) > INT64_MAX / 1000) return Invalid("the interval is too long");
    return Token{TokenKind::kString, ToString(time_ms * 1000, {TypeId::kTimestamp})};
  }

  bool AtLiteral() const {
    return Peek().kind == TokenKind::kString || Peek().kind == TokenKind::kNumber || At("true") ||
           At("false") || AtTypedLiteral() || AtNow();
  }

  Result<Token> Literal() {
    if (At("null")) return Invalid("nothing compares with NULL; use IS NULL");
    if (!AtLiteral()) return Expected("a number, TRUE, FALSE or text in single quotes");
    if (AtNow()) return Now();
    if (AtTypedLiteral()) ++next_;
    return tokens_[next_++];
  }

  Result<Value> ValueFor(const Field& field) { return Bind(LG_TRY(Literal()), field); }

  // With `stops_at_map`, what follows a map is left for OfColumn.
  Result<const Field*> Column(bool stops_at_map = false) {
    const Field* field = nullptr;
    do {
      if (field != nullptr && field->type.id != TypeId::kStruct) {
        return Invalid("column '{}' is {}, and only a struct has fields to name",
                       Excerpt(field->name), ToString(field->type));
      }
      if (Peek().kind != TokenKind::kWord && Peek().kind != TokenKind::kName)
        return Expected("a column");
      const std::vector<Field>& fields = field == nullptr ? schema_.fields : field->type.fields;
      field = FindByName(fields, Peek());
      if (field == nullptr) {
        std::vector<std::string> names;
        names.reserve(fields.size());
        for (const Field& other : fields) names.push_back(other.name);
        return Invalid("there is no column '{}' among {}", Excerpt(Peek().text),
                       Excerpt(Join(names, ", "), 300));
      }
      ++next_;
    } while (!(stops_at_map && field->type.id == TypeId::kMap) && Accept("."));
    return field;
  }

  Expression Reference(const Field& field) const {
    return {.field_id = field.id,
            .is_top_level = std::ranges::contains(schema_.fields, field.id, &Field::id),
            .type = field.type};
  }

  Result<Expression> MirroredPredicate(bool negated) {
    const Token literal = LG_TRY(Literal());
    const std::optional<Op> op = ComparisonOp(Peek(), true);
    if (!op) return Expected("a comparison");
    ++next_;
    return OfColumn([&](const Field& field) -> Result<Expression> {
      return Comparison(Reference(field), *op, LG_TRY(Bind(literal, field)), negated);
    });
  }

  // Reads a column, or a map's entry as in labels['app'] or labels.app, and has `test` test it.
  Result<Expression> OfColumn(const std::function<Result<Expression>(const Field&)>& test) {
    const Field& field = *LG_TRY(Column(/*stops_at_map=*/true));
    if (field.type.id != TypeId::kMap || !(At("[") || At("."))) return test(field);
    const bool is_bracketed = tokens_[next_++].text == "[";
    if (!is_bracketed && Peek().kind != TokenKind::kWord && Peek().kind != TokenKind::kName)
      return Expected("a key");
    const Token key =
        is_bracketed ? LG_TRY(Literal()) : Token{TokenKind::kString, tokens_[next_++].text};
    if (is_bracketed && !Accept("]")) return Expected("']'");
    Expression entry =
        Test(Reference(field), Op::kEntry, {LG_TRY(Bind(key, field.type.fields[0]))});
    entry.entry_test =
        std::make_shared<Expression>(LG_TRY(test({0, field.name, field.type.fields[1].type})));
    return entry;
  }

  Result<Expression> Predicate(const Field& field, bool negated) {
    if (const std::optional<Op> op = ComparisonOp(Peek(), false)) {
      ++next_;
      return Comparison(Reference(field), *op, LG_TRY(ValueFor(field)), negated);
    }
    if (Accept("is")) return Is(field, negated != Accept("not"));
    const bool has_not = Accept("not");
    if (Accept("in")) return In(field, negated != has_not);
    if (Accept("between")) return Between(field, negated != has_not);
    if (Accept("like")) return Like(field, /*ignores_case=*/false, negated != has_not);
    if (Accept("ilike")) return Like(field, /*ignores_case=*/true, negated != has_not);
    if (field.type.id == TypeId::kBoolean && !has_not) {
      return Comparison(Reference(field), Op::kIn, true, negated);
    }
    return Expected("a comparison, IS, IN, BETWEEN, LIKE or ILIKE");
  }

  Result<Expression> Is(const Field& field, bool negated) {
    if (Accept("null")) return Test(Reference(field), negated ? Op::kNotNull : Op::kIsNull);
    if (!Accept("nan")) return Expected("NULL or NAN");
    if (!field.type.is_floating()) {
      return Invalid("column '{}' is {}, and IS NAN needs a float or double", Excerpt(field.name),
                     ToString(field.type));
    }
    return Test(Reference(field), negated ? Op::kNotNan : Op::kIsNan);
  }

  Result<Expression> In(const Field& field, bool negated) {
    if (!Accept("(")) return Expected("'('");
    std::vector<Value> values;
    do {
      values.push_back(LG_TRY(ValueFor(field)));
    } while (Accept(","));
    if (!Accept(")")) return Expected("',' or ')'");
    return Test(Reference(field), negated ? Op::kNotIn : Op::kIn, std::move(values));
  }

  Result<Expression> Between(const Field& field, bool negated) {
    const Value low = LG_TRY(ValueFor(field));
    if (!Accept("and")) return Expected("AND");
    const Value high = LG_TRY(ValueFor(field));
    return Combine(negated ? Op::kOr : Op::kAnd,
                   {Comparison(Reference(field), Op::kGreaterOrEqual, low, negated),
                    Comparison(Reference(field), Op::kLessOrEqual, high, negated)});
  }

  Result<Expression> Like(const Field& field, bool ignores_case, bool negated) {
    if (field.type.id != TypeId::kString) {
      return Invalid("column '{}' is {}, and LIKE needs a string", Excerpt(field.name),
                     ToString(field.type));
    }
    if (Peek().kind != TokenKind::kString) return Expected("a pattern in single quotes");
    const std::string& pattern = tokens_[next_++].text;
    if (const auto plain = ignores_case ? std::nullopt : AsPlainPattern(pattern)) {
      if (!plain->is_prefix) return Comparison(Reference(field), Op::kIn, plain->text, negated);
      return Test(Reference(field), negated ? Op::kNotStartsWith : Op::kStartsWith, {plain->text});
    }
    Expression test = Test(Reference(field), Op::kMatches);
    test.matches = [matches = LG_TRY(CompilePattern(pattern, ignores_case)),
                    negated](std::string_view text) { return matches(text) != negated; };
    return test;
  }

  std::vector<Token> tokens_;
  const Schema& schema_;
  const int64_t now_ms_ = TheSystemClock().NowMs();
  size_t next_ = 0;
  int predicates_ = 0;
};

void CollectIds(const Expression& filter, std::vector<int>& ids) {
  if (filter.is_predicate() && !std::ranges::contains(ids, filter.field_id)) {
    ids.push_back(filter.field_id);
  }
  for (const Expression& child : filter.children) CollectIds(child, ids);
}

}  // namespace

Result<Expression> ParseFilter(std::string_view text, const Schema& schema) {
  return Parser(LG_TRY(Tokenize(text)), schema).Filter();
}

Result<std::vector<const Field*>> ParseColumns(std::string_view text, const Schema& schema) {
  return Parser(LG_TRY(Tokenize(text)), schema).Columns();
}

Expression LoosePredicate(const Schema& schema, const Field& field, Op op,
                          std::vector<Value> values) {
  // Engines differ on NaN and on -0.0.
  if (field.type.is_nested() || field.type.is_floating() ||
      field.type.id > TypeId::kTimestampTzNs || (op == Op::kIn && values.empty()))
    return {};
  if (op == Op::kStartsWith && field.type.id != TypeId::kString) return {};
  const bool is_top_level = std::ranges::contains(schema.fields, field.id, &Field::id);
  return Test({.field_id = field.id, .is_top_level = is_top_level, .type = field.type}, op,
              std::move(values));
}

Expression LooseJunction(Op op, std::vector<Expression> children) {
  const size_t unknown =
      std::erase_if(children, [](const Expression& child) { return child.op == Op::kTrue; });
  return children.empty() || (op == Op::kOr && unknown > 0) ? Expression()
                                                            : Combine(op, std::move(children));
}

std::vector<int> FieldIds(const Expression& filter) {
  std::vector<int> ids;
  CollectIds(filter, ids);
  return ids;
}

}  // namespace lakegate::iceberg
