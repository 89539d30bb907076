#include "sources/debezium/destination.h"

#include "base/text.h"
#include "decode/limits.h"
#include "decode/type_families.h"
#include "ingest/declared_columns.h"
#include "keyed/change_format.h"
#include "sources/debezium/all_rows.h"
#include "table/schemas.h"

namespace lakegate::sources::debezium {
namespace {

using iceberg::Field;
using iceberg::Schema;

// The member of kDefaultsProperty that holds a time instead of a column's default.
constexpr const char* kDefaultsTimeKey = "";
// As JSON, an object whose keys are the columns that some event's schema has lacked.
constexpr const char* kAbsentProperty = "debezium.absent-columns";

bool IsKey(const Schema& schema, const Field* column) {
  return column != nullptr && std::ranges::contains(schema.identifier_field_ids, column->id);
}

std::string KeyText(const Schema& schema) {
  std::vector<std::string> names;
  names.reserve(schema.identifier_field_ids.size());
  for (const int id : schema.identifier_field_ids) names.push_back(schema.PathOf(id));
  return Excerpt(Join(names, ","));
}

std::unexpected<Error> NeedsKey() {
  return Invalid(
      "the table has no key of top-level columns, so events cannot update it; create it with "
      "`lakegate create --key`, or give the source's table a primary key");
}

// The columns of the row and of its key, as far as their schemas or else their values show.
std::vector<Field> ColumnsOf(const Event& event, std::vector<Field> fields) {
  std::erase_if(fields, [](const Field& field) { return IsFlatteningMark(field.name); });
  for (Field& field :
       event.key.object != nullptr ? NewFields(*event.key.object, fields) : std::vector<Field>()) {
    if (field.name.starts_with("__")) fields.push_back(std::move(field));
  }
  return fields;
}

// Debezium gives a default that is computed, such as now(), as the zero of its type.
bool IsComputed(const Encoding& column) {
  const std::string& value = column.default_value;
  const bool is_time =
      decode::HoldsDates(column.type.id) || column.type.id == iceberg::TypeId::kTime;
  return (is_time && (value == "0" || value.starts_with("\"1970-01-01"))) ||
         value == R"("00000000-0000-0000-0000-000000000000")";
}

// Whether `now` has the key of `before`, and all its fields under their names.
bool Extends(const Schema& now, const Schema& before) {
  if (now.SameAs(before)) return true;
  bool extends = now.identifier_field_ids == before.identifier_field_ids;
  VisitFields(before.fields, [&](const Field& field) {
    const Field* kept = now.FindField(field.id);
    extends = extends && kept != nullptr && kept->name == field.name;
  });
  return extends;
}

// The member that goes into a column, unless it is null.
const Item* ValueFor(const Item& object, const Field& column) {
  if (const Item* exact = object.Find(column.name)) return exact;
  for (const Item& member : object) {
    if (member.kind != Item::Kind::kNull && member.name.size() == column.name.size() &&
        AsciiLower(member.name) == AsciiLower(column.name)) {
      return &member;
    }
  }
  return nullptr;
}

Status CheckNewFields(const std::vector<Field>& fields, int depth, int& count) {
  if (depth > decode::kMaxNestingDepth)
    return Invalid("the row nests more than {} deep", decode::kMaxNestingDepth);
  const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7F; };
  for (const Field& field : fields) {
    if (++count > decode::kMaxColumns)
      return Invalid("the table would have over {} fields", decode::kMaxColumns);
    const bool is_reserved =
        depth == 1 && (field.name == keyed::kChangeColumn || field.name == keyed::kUnchangedColumn);
    if (is_reserved || field.name.empty() || field.name.size() > decode::kMaxNameBytes ||
        std::ranges::any_of(field.name, is_control) ||
        (field.type.is_nested() && field.type.fields.empty())) {
      return Invalid("\"{}\" cannot be a column; leave it out with column.exclude.list",
                     Excerpt(field.name));
    }
    if (field.type.is_nested()) LG_TRY(CheckNewFields(field.type.fields, depth + 1, count));
  }
  return {};
}

}  // namespace

Result<Destination> Destination::Open(catalog::TableName name, table::TablePtr table,
                                      bool is_routed, bool takes_no_key, const Options& options,
                                      const Placeholder& placeholder) {
  Destination self(std::move(name), options, placeholder);
  self.is_routed_ = is_routed;
  if (table != nullptr) LG_TRY(self.Adopt(*table, takes_no_key));
  self.table_ = std::move(table);
  return self;
}

Status Destination::Adopt(const table::TableVersion& table, bool takes_no_key) {
  schema_ = table.metadata.schema();
  const auto is_key = [&](const Field& field) { return IsKey(schema_, &field); };
  const auto key_columns = static_cast<size_t>(std::ranges::count_if(schema_.fields, is_key));
  if ((key_columns == 0 && !takes_no_key) || key_columns != schema_.identifier_field_ids.size())
    return NeedsKey();
  if (const std::vector<std::string>* key = options_->KeyOf(name_.name)) {
    const auto names_key = [&](const std::string& name) {
      return IsKey(schema_, ingest::FindColumn(schema_.fields, name));
    };
    if (key->size() != key_columns || !std::ranges::all_of(*key, names_key)) {
      return Invalid("its key is {}, and the option key says {}", KeyText(schema_),
                     Excerpt(Join(*key, ",")));
    }
  }
  rules_ = LG_TRY(table::MergeRules::Of(table.metadata));
  if (const auto origin = table.metadata.Property(kOriginProperty)) origin_ = *origin;
  defaults_ = MembersIn(table.metadata, kDefaultsProperty);
  absent_ = MembersIn(table.metadata, kAbsentProperty);
  return {};
}

Status Destination::Translate(const Event& event, std::string& out) {
  wider_.clear();
  LG_TRY(CheckOrigin(event.origin));
  const bool only_adds = event.is_keyless && event.kind == Event::Kind::kInsert;
  if (!schema_.fields.empty() && schema_.identifier_field_ids.empty() && !only_adds)
    return NeedsKey();
  if (event.kind == Event::Kind::kInsert || event.kind == Event::Kind::kUpdate) {
    return Upsert(event, out);
  }
  return schema_.fields.empty() ? Status() : Delete(event, out);
}

Status Destination::CheckTruncate(const Event& event) const {
  LG_TRY(CheckOrigin(event.origin));
  if (schema_.fields.empty()) return {};
  const bool has_one_source = origin_ && (event.origin.table.empty() || event.origin.Is(*origin_));
  if (!has_one_source && options_->truncates != Options::Truncates::kApply)
    return Invalid(
        "a truncate would also remove any rows of other source tables; set the option truncate to "
        "apply or ignore");
  // The rows of other shards would go too.
  const bool has_shards = KeyText(schema_).contains("__dbz__");
  if (!schema_.identifier_field_ids.empty() && !has_shards) return CheckTakesDeletes();
  return Invalid(
      "a truncate cannot be applied to a table {}; remove its rows with `lakegate delete`, and "
      "skip this event",
      has_shards ? "of several shards" : "without a key");
}

Status Destination::CheckOrigin(const Origin& origin) const {
  if (!is_routed_ || !origin_ || origin.Is(*origin_)) return {};
  return Invalid(
      "it holds {}, and this event is from {}; keep them apart with the option "
      "table-name={{schema}}_{{table}}, or mix them by removing the table's property {}",
      Excerpt(*origin_), Excerpt(origin.FullName()), kOriginProperty);
}

// Rows that the source tells apart must not replace each other.
Status Destination::CheckKey(const Event& event) const {
  if (event.key.object == nullptr || options_->KeyOf(name_.name) != nullptr) return {};
  for (const Item& member : *event.key.object) {
    if (IsKey(schema_, ingest::FindColumn(schema_.fields, member.name))) continue;
    return Invalid(
        "the message's key has \"{}\", and the table's key is {}; if that is meant, confirm it "
        "with the option key",
        Excerpt(member.name), KeyText(schema_));
  }
  return {};
}

Result<Schema> Destination::Grow(Schema schema, const std::vector<Field>& fields,
                                 const Event& event) const {
  if (table_ != nullptr && table_->settings.strict_schema) return schema;
  int count = 0;
  LG_TRY(CheckNewFields(fields, 1, count));
  int last_id = schema.HighestFieldId();
  ingest::MergeDeclared(schema.fields, fields, last_id);
  count = 0;
  VisitFields(schema.fields, [&](const Field&) { ++count; });
  if (count > decode::kMaxColumns)
    return Invalid("the table would have over {} fields", decode::kMaxColumns);
  if (schema_.fields.empty() && schema.identifier_field_ids.empty()) LG_TRY(SetKey(schema, event));
  return schema;
}

Status Destination::SetKey(Schema& schema, const Event& event) const {
  std::vector<std::string> names;
  if (const std::vector<std::string>* key = options_->KeyOf(name_.name)) {
    names = *key;
  } else if (event.key.object != nullptr) {
    for (const Item& member : *event.key.object) names.emplace_back(member.name);
  }
  if (names.empty() && event.is_keyless && event.kind == Event::Kind::kInsert) return {};
  if (names.empty()) {
    return Invalid(
        "the table is new, and the message has no key; send messages with their keys, or name the "
        "columns in the option key or key.{}",
        Excerpt(name_.name));
  }
  for (const std::string& name : names) {
    const Field* column = ingest::FindColumn(schema.fields, name);
    if (column == nullptr) return Invalid("the row has no value for its key \"{}\"", Excerpt(name));
    if (!IsKey(schema, column)) schema.identifier_field_ids.push_back(column->id);
    schema.fields[column - schema.fields.data()].required = true;
  }
  return Validate(schema, 2);
}

Result<StringMap> Destination::DefaultsOfNewColumns(const Encoding& row,
                                                    const Schema& grown) const {
  StringMap defaults;
  const auto unknown = [](const Field& column, const std::string& why, const std::string& first) {
    return Invalid(
        "the source has the new column \"{0}\", {1}. {2}Run `lakegate set TABLE --add-column '{0} "
        "{3}'`, and have Debezium send the earlier rows again if they have values in it",
        Excerpt(column.name), why, first, ToString(column.type));
  };
  // The table's column after the last one that the event has.
  const Field* next = schema_.fields.data();
  for (const Encoding& child : row.children) {
    if (const Field* known = ingest::FindColumn(schema_.fields, child.name)) {
      next = known + 1;
      continue;
    }
    const Field* column = ingest::FindColumn(grown.fields, child.name);
    if (column == nullptr) continue;
    const bool may_be_renamed = origin_ && next != schema_.fields.data() + schema_.fields.size() &&
                                next->name != decode::kRescuedColumn &&
                                !absent_.contains(next->name) &&
                                ToString(next->type) == ToString(column->type) &&
                                std::ranges::none_of(row.children, [&](const Encoding& other) {
                                  return AsciiLower(other.name) == AsciiLower(next->name);
                                });
    if (may_be_renamed)
      return unknown(
          *column, fmt::format("where \"{}\" was", Excerpt(next->name)),
          fmt::format(
              "If it was renamed, run `lakegate set TABLE --rename-column {}={}`. Otherwise: ",
              Excerpt(next->name), Excerpt(column->name)));
    if (child.default_value.empty()) continue;

    Document document([](int64_t) { return Status(); });
    std::string member;
    const bool is_known =
        !IsComputed(child) &&
        Converter(*options_, *placeholder_, name_.name, member)
            .AppendColumn(*LG_TRY(document.Parse(child.default_value)), child, *column);
    // Filling a column leaves the others unchanged, which required and sequence columns cannot be.
    const auto is_fixed = [&](const Field& field) {
      return field.required && !IsKey(schema_, &field);
    };
    if (is_known && !schema_.identifier_field_ids.empty() && rules_.sequence.empty() &&
        std::ranges::none_of(schema_.fields, is_fixed)) {
      defaults[column->name] = member;
    } else if (origin_ || (table_ != nullptr && table_->metadata.current_snapshot() != nullptr)) {
      return unknown(*column, "with a default that the table's rows cannot be given", "");
    }
  }
  return defaults;
}

Status Destination::AppendRow(const Event& event, const Schema& schema, Converter& row) {
  // A later event lacks a column because the source has dropped it.
  const bool is_earlier = defaults_.contains(kDefaultsTimeKey) &&
                          event.time_ms <= ParseInteger(defaults_.at(kDefaultsTimeKey)).value_or(0);
  static const StringMap kNone;
  Status appended =
      row.AppendRow(event.after, schema.fields, event.key, is_earlier ? defaults_ : kNone);
  const Field* column = appended ? nullptr : row.misfit();
  // Someone chose the types of a table that events have not created.
  if (column == nullptr || !origin_ || column->type.is_nested()) return appended;
  const Encoding& declared = event.after.encoding->Of(column->name);
  if (declared.kind == Encoding::Kind::kUnknown || declared.type.is_nested() ||
      declared.type == column->type || (table_ != nullptr && table_->settings.strict_schema))
    return appended;
  const iceberg::Type type = TypeForBoth(column->type, declared.type);
  if (type == column->type) return appended;
  wider_[column->id] = type;
  return Invalid(
      "{}. The source has changed its type; run `lakegate maintain {} retype --column {} --to "
      "'{}'`",
      appended.error().message, ToString(name_), Excerpt(column->name), ToString(type));
}

Status Destination::Upsert(const Event& event, std::string& out) {
  const bool is_new = schema_.fields.empty();
  if (!is_new) LG_TRY(CheckKey(event));
  std::optional<Schema> grown;
  StringMap defaults;
  const auto schema = [&]() -> const Schema& { return grown ? *grown : schema_; };
  if (event.schema != covered_ && !event.after.encoding->children.empty()) {
    grown = LG_TRY(Grow(schema_, ColumnsOf(event, event.after.encoding->Fields()), event));
    if (!is_new) defaults = LG_TRY(DefaultsOfNewColumns(*event.after.encoding, *grown));
  }
  const size_t start = out.size();
  Converter row(*options_, *placeholder_, name_.name, out);
  LG_TRY(AppendRow(event, schema(), row));
  if (row.stray() || schema().fields.empty()) {
    const std::vector<Field> fields = NewFields(*event.after.object, schema().fields);
    grown = LG_TRY(Grow(schema(), ColumnsOf(event, fields), event));
    out.resize(start);
    LG_TRY(AppendRow(event, schema(), row));
  }
  if (row.has_rescued() && schema().FindField(decode::kRescuedColumn) == nullptr) {
    if (table_ != nullptr && table_->settings.strict_schema)
      return Invalid(
          "a time is out of its column's range, and the table's lakegate.schema.evolution is "
          "strict");
    grown = LG_TRY(Grow(
        schema(), {{0, std::string(decode::kRescuedColumn), {iceberg::TypeId::kString}}}, event));
  }
  out += '\n';

  // Most connectors send a change of key as a delete and a create, but not if the connector's key
  // differs from the table's.
  std::optional<std::string> old_key;
  if (event.kind == Event::Kind::kUpdate) old_key = LG_TRY(DeleteLine(schema(), event.before));
  const bool moves = old_key && old_key != LG_TRY(DeleteLine(schema(), event.after));
  LG_TRY(CheckRow(event, schema(), row, moves || event.kind == Event::Kind::kInsert));
  if (moves) {
    LG_TRY(CheckTakesDeletes());
    out.insert(start, *old_key);
  }
  if (static_cast<int64_t>(out.size() - start) > decode::kMaxRowBytes) {
    return Invalid("the row is larger than {}", FormatSize(decode::kMaxRowBytes));
  }

  if (grown && !grown->SameAs(schema_)) {
    schema_ = *std::move(grown);
    has_grown_ = true;
  }
  if (is_new && !event.origin.table.empty()) origin_ = event.origin.FullName();
  NoteSource(event, defaults);
  return {};
}

void Destination::NoteSource(const Event& event, const StringMap& defaults) {
  if (origin_ && !is_routed_ && !event.origin.table.empty() && !event.origin.Is(*origin_)) {
    origin_.reset();
    notes_[std::string(kOriginProperty)] = "";
  }
  for (const auto& [name, member] : defaults)
    fresh_defaults_ += (added_defaults_[name] = defaults_[name] = member) + ",";
  if (!defaults.empty()) {
    defaults_[kDefaultsTimeKey] = std::to_string(event.time_ms);
    notes_[kDefaultsProperty] = ToText(defaults_);
  }

  const Encoding& row = *event.after.encoding;
  if (std::exchange(covered_, event.schema) == event.schema || !origin_ || row.children.empty())
    return;
  for (const Field& field : schema_.fields) {
    const bool is_absent = &row.Of(field.name) == &kNoSchema && !field.name.starts_with('_');
    if (is_absent && absent_.emplace(field.name, "").second)
      notes_[kAbsentProperty] = ToText(absent_);
  }
}

Status Destination::CheckRow(const Event& event, const Schema& schema, const Converter& row,
                             bool is_new_key) const {
  if (row.stray()) {
    const bool is_strict = table_ != nullptr && table_->settings.strict_schema;
    return Invalid("it has no column \"{}\"{}; add the column with `lakegate set`",
                   Excerpt(*row.stray()),
                   is_strict ? ", and its lakegate.schema.evolution is strict" : "");
  }
  for (const Field* column : row.unchanged()) {
    if (!is_new_key && !column->required) continue;
    return Invalid(
        "column \"{}\" is marked as unchanged, which {} cannot be; have the source send it, as "
        "PostgreSQL does with REPLICA IDENTITY FULL",
        Excerpt(column->name), is_new_key ? "in a row with a new key it" : "a required one");
  }
  for (const size_t i : rules_.sequence) {
    if (ValueFor(*event.after.object, schema.fields[i]) != nullptr) continue;
    return Invalid("column \"{}\" is the table's sequence field, and the event has no value for it",
                   Excerpt(schema.fields[i].name));
  }
  return {};
}

Result<std::optional<std::string>> Destination::DeleteLine(const Schema& schema,
                                                           const Image& image) const {
  if (image.object == nullptr) return std::nullopt;
  std::string line = "{\"";
  line.append(keyed::kChangeColumn).append(R"(":"-D")");
  Converter converter(*options_, *placeholder_, name_.name, line);
  for (const int id : schema.identifier_field_ids) {
    const Field& column = *std::ranges::find(schema.fields, id, &Field::id);
    const Item* value = ValueFor(*image.object, column);
    if (value == nullptr) return std::nullopt;
    const Encoding& encoding = image.encoding->Of(value->name);
    if (placeholder_->Matches(*value, encoding, &column.type)) return std::nullopt;
    line += ',';
    LG_TRY(converter.AppendColumn(*value, encoding, column));
  }
  return line + "}\n";
}

// Only the key is sent, since PostgreSQL's "before" has made-up values in the other columns.
Status Destination::Delete(const Event& event, std::string& out) const {
  LG_TRY(CheckKey(event));
  std::optional<std::string> line = LG_TRY(DeleteLine(schema_, event.key));
  if (!line) line = LG_TRY(DeleteLine(schema_, event.before));
  if (!line) {
    // The table's key differs from the messages' key, and the delete event before this tombstone
    // had the table's key.
    if (event.kind == Event::Kind::kTombstone && options_->KeyOf(name_.name) != nullptr) return {};
    return Invalid("the delete has no value for the key {}", KeyText(schema_));
  }
  LG_TRY(CheckTakesDeletes());
  out += *line;
  return {};
}

Status Destination::CheckTakesDeletes() const {
  if (rules_.on_delete != table::OnDelete::kRefuse) return {};
  return Invalid("it takes no deletes; set {}on-delete to delete or ignore", table::kMergePrefix);
}

// One commit adds the columns and notes that the rows lack their defaults, so a crash loses
// neither.
Status Destination::CommitWithNotes(table::Committer& committer) const {
  LG_TRY(committer.Commit(table_->id, {[&](table::Draft& draft) -> Status {
                            iceberg::TableMetadata& table = draft.table();
                            Schema schema = table.schema();
                            for (const auto& [property, value] : notes_)
                              value.empty() ? void(table.properties.erase(property))
                                            : void(table.properties[property] = value);
                            StringMap unfilled = MembersIn(table, kUnfilledProperty);
                            for (const auto& added : added_defaults_) {
                              if (ingest::FindColumn(schema.fields, added.first) == nullptr)
                                unfilled.insert(added);
                            }
                            if (!unfilled.empty())
                              table.properties[kUnfilledProperty] = ToText(unfilled);
                            if (!has_grown_) return {};

                            int last_id = table.last_column_id;
                            ingest::MergeDeclared(schema.fields, schema_.fields, last_id);
                            return table::SetSchema(table, std::move(schema));
                          }}));
  return {};
}

Status Destination::Commit(catalog::Tables& tables, table::Committer& committer) {
  if (table_ != nullptr) {
    // If the table or a column has gone since the lines were made, the gateway would infer it again
    // from the lines, with text columns and no key.
    const Result<table::TablePtr> now = tables.Load(name_);
    if (!now && now.error().kind != ErrorKind::kNoSuchTable) return std::unexpected(now.error());
    if (!now || (*now)->id != table_->id ||
        !Extends((*now)->metadata.schema(), table_->metadata.schema())) {
      return Fail(ErrorKind::kOverloaded,
                  "it was dropped or altered while the events were read; send them again");
    }
    if (!notes_.empty()) return CommitWithNotes(committer);
    if (!has_grown_) return {};
  } else {
    catalog::NewTable wanted{.schema = schema_, .create_namespace = true};
    if (origin_) wanted.properties.emplace(kOriginProperty, *origin_);
    for (const auto& note : notes_) {
      if (!note.second.empty()) wanted.properties.insert(note);
    }
    const Result<table::TablePtr> created = tables.Create(name_, wanted, nullptr);
    if (!FailedWith(created, ErrorKind::kAlreadyExists)) return created.transform([](auto&&) {});
    Result<table::TablePtr> other = tables.Load(name_);
    // A view has the name.
    if (FailedWith(other, ErrorKind::kNoSuchTable)) return std::unexpected(created.error());
    table_ = LG_TRY(std::move(other));
    const iceberg::TableMetadata& metadata = table_->metadata;
    if (KeyText(metadata.schema()) != KeyText(schema_) ||
        (is_routed_ && origin_ && metadata.Property(kOriginProperty) != *origin_)) {
      return Fail(ErrorKind::kOverloaded, "someone has just created it; send this again");
    }
  }
  LG_TRY(ingest::DeclareColumns(tables, committer, name_, table_, schema_.fields));
  return {};
}

}  // namespace lakegate::sources::debezium
