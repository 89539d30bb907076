// The commands that define a table: create and set.

#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/remote_table.h"
#include "cli/table_edits.h"

namespace lakegate::cli {
namespace {

// In an update, the schema, spec or order that the same commit added.
constexpr int kLastAdded = -1;

// Repeating a flag is the same as separating its values with commas.
std::string ListOf(const Arguments& arguments, std::string_view flag) {
  return Join(arguments.All(flag), ", ");
}

Parameter ListFlag(std::string name, std::string value, std::string help) {
  return {.name = std::move(name),
          .value = std::move(value),
          .help = std::move(help),
          .repeated = true};
}

Parameter PartitionFlag() {
  return ListFlag("--partition-by", "TERMS",
                  "Columns, or year(c), month(c), day(c), hour(c), bucket(N, c), truncate(N, c)");
}

Parameter SortFlag() { return ListFlag("--sort-by", "TERMS", "Such as 'level, ts desc'"); }

Result<iceberg::PartitionSpec> SpecFrom(const Arguments& arguments,
                                        const iceberg::TableMetadata& table,
                                        const iceberg::Schema& schema) {
  return WithContext(MakeSpec(table, schema, ListOf(arguments, "--partition-by")),
                     "--partition-by");
}

Result<iceberg::SortOrder> OrderFrom(const Arguments& arguments, const iceberg::Schema& schema) {
  return WithContext(MakeSortOrder(schema, ListOf(arguments, "--sort-by")), "--sort-by");
}

void ReportChange(const Arguments& arguments, const RemoteTable& table, std::string_view verb) {
  PrintOutcome(arguments, {{"table", table.text}, {AsciiLower(verb), true}},
               fmt::format("{} {}", verb, table.text));
}

// The server accepts mirrors and partition rules that a table cannot follow yet, since a later
// change of its columns or partitioning may let it.
void WarnOfIdleRules(RemoteTable& table, const StringMap& properties) {
  const bool has_rules = std::ranges::any_of(properties, [](const auto& property) {
    return property.first == "lakegate.mirrors" ||
           property.first.starts_with("lakegate.partitions.");
  });
  if (!has_rules) return;
  Json description = table.client.Get(table.GatewayPath()).value_or(Json::object());
  for (const Json& warning : description["warnings"]) PrintNotice("Warning: " + PlainText(warning));
}

Status CreateNamespace(Client& client, const std::vector<std::string>& space) {
  std::vector<std::string> levels;
  for (const std::string& level : space) {
    levels.push_back(level);
    const auto created = client.Post("/v1/namespaces", {{"namespace", levels}});
    // The caller may have no grant on an outer namespace that exists.
    if (levels != space && FailedWith(created, ErrorKind::kInvalid)) continue;
    if (!FailedWith(created, ErrorKind::kAlreadyExists)) LG_TRY(created);
  }
  return {};
}

Status Create(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  iceberg::Schema schema;
  int last_column_id = 0;
  LG_TRY(WithContext(AddColumns(schema, ListOf(arguments, "COLUMNS"), last_column_id), "COLUMNS"));
  if (schema.fields.empty()) return Invalid("give the columns, such as 'id long, name string'");
  LG_TRY(WithContext(SetKey(schema, ListOf(arguments, "--key")), "--key"));

  Json request = {{"name", table.name.name}, {"schema", ToJson(schema)}};
  request["partition-spec"] = ToJson(LG_TRY(SpecFrom(arguments, {}, schema)));
  request["write-order"] = ToJson(LG_TRY(OrderFrom(arguments, schema)));
  const StringMap properties = LG_TRY(arguments.Pairs("--property"));
  request["properties"] = properties;
  if (arguments.Has("--location")) request["location"] = arguments.Text("--location");

  const std::string path = NamespacePath(table.name.space) + "/tables";
  auto created = table.client.Post(path, request);
  if (FailedWith(created, ErrorKind::kNoSuchNamespace)) {
    LG_TRY(CreateNamespace(table.client, table.name.space));
    created = table.client.Post(path, request);
  }
  LG_TRY(std::move(created));
  ReportChange(arguments, table, "Created");
  WarnOfIdleRules(table, properties);
  return {};
}

struct Change {
  void Require(std::string_view type, std::string_view key, int value) {
    requirements.push_back({{"type", type}, {key, value}});
  }
  void Update(std::string_view action, std::string_view key, Json value) {
    updates.push_back({{"action", action}, {key, std::move(value)}});
  }

  std::vector<Json> requirements;
  std::vector<Json> updates;
};

// Adding comes last, so that one command can rename or drop a column and add another of its name.
Result<iceberg::Schema> EditSchema(const Arguments& arguments,
                                   const iceberg::TableMetadata& table) {
  iceberg::Schema schema = table.schema();
  int last_column_id = table.last_column_id;
  const auto edit = [&](std::string_view flag, auto apply, auto&... more) {
    return WithContext(apply(schema, ListOf(arguments, flag), more...), flag);
  };
  LG_TRY(edit("--drop-column", DropColumns));
  LG_TRY(edit("--widen-column", WidenColumns));
  LG_TRY(edit("--make-optional", MakeOptional));
  LG_TRY(edit("--rename-column", RenameColumns));
  LG_TRY(edit("--add-column", AddColumns, last_column_id));
  if (arguments.Has("--key")) LG_TRY(edit("--key", SetKey));
  if (const auto why = iceberg::WhyUnreadable(table.schema(), schema)) {
    return Invalid("existing rows would not fit: {}", *why);
  }
  return schema;
}

Result<Change> PlanChange(const Arguments& arguments, const iceberg::TableMetadata& table) {
  Change change;
  const iceberg::Schema schema = LG_TRY(EditSchema(arguments, table));
  if (!schema.SameAs(table.schema())) {
    change.Require("assert-last-assigned-field-id", "last-assigned-field-id", table.last_column_id);
    change.Update("add-schema", "schema", ToJson(schema));
    change.Update("set-current-schema", "schema-id", kLastAdded);
  }
  if (arguments.Has("--partition-by")) {
    change.Require("assert-default-spec-id", "default-spec-id", table.default_spec_id);
    change.Require("assert-last-assigned-partition-id", "last-assigned-partition-id",
                   table.last_partition_id);
    change.Update("add-spec", "spec", ToJson(LG_TRY(SpecFrom(arguments, table, schema))));
    change.Update("set-default-spec", "spec-id", kLastAdded);
  }
  if (arguments.Has("--sort-by")) {
    change.Update("add-sort-order", "sort-order", ToJson(LG_TRY(OrderFrom(arguments, schema))));
    change.Update("set-default-sort-order", "sort-order-id", kLastAdded);
  }
  if (!change.updates.empty()) {
    change.Require("assert-current-schema-id", "current-schema-id", table.current_schema_id);
  }

  for (const std::string& key : arguments.All("--unset")) {
    if (!table.properties.contains(key)) return Invalid("--unset: '{}' is not set", key);
    change.Update("remove-properties", "removals", Json::array({key}));
  }
  StringMap properties = LG_TRY(arguments.Pairs("PROPERTY"));
  if (auto version = properties.extract("format-version")) {
    const auto number = ParseInteger(version.mapped());
    if (!number) return Invalid("format-version is a number, not '{}'", version.mapped());
    change.Update("upgrade-format-version", "format-version", *number);
  }
  if (!properties.empty()) change.Update("set-properties", "updates", properties);
  return change;
}

Status Set(const Arguments& arguments) {
  // A writer may add a column between the load and the commit.
  constexpr int kMaxAttempts = 5;
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  for (int attempt = 1;; ++attempt) {
    const iceberg::TableMetadata base = LG_TRY(table.Load());
    const Change change = LG_TRY(PlanChange(arguments, base));
    if (change.updates.empty()) return Invalid("nothing to change; see lakegate set --help");
    auto committed = table.Commit(base, change.requirements, change.updates);
    if (FailedWith(committed, ErrorKind::kConflict) && attempt < kMaxAttempts) continue;
    LG_TRY(std::move(committed));
    ReportChange(arguments, table, "Changed");
    WarnOfIdleRules(table, LG_TRY(arguments.Pairs("PROPERTY")));
    return {};
  }
}

}  // namespace

Command CreateCommand() {
  return {"create", "Create a table, and its namespace if missing",
          WithTableAndClientFlags(
              {ListFlag("COLUMNS", "", "Such as 'id long not null, tags list<string>'"),
               PartitionFlag(),
               SortFlag(),
               ListFlag("--key", "NAMES", "The columns that identify a row"),
               ListFlag("--property", "KEY=VALUE", "A table property; repeatable"),
               {"--location", "URI", "The table's folder (default: within the warehouse)"}}),
          Create,
          "lakegate create logs.events 'ts timestamptz, level string, message string' "
          "--partition-by 'day(ts)'"};
}

Command SetCommand() {
  return {"set", "Change a table's properties, columns, partitioning or sort order in one commit",
          WithTableAndClientFlags(
              {{.name = "PROPERTY", .help = "KEY=VALUE", .repeated = true, .optional = true},
               ListFlag("--unset", "KEY", "Remove a property"),
               ListFlag("--add-column", "'NAME TYPE'", "Add a column, at any depth"),
               ListFlag("--rename-column", "OLD=NEW", "Rename a column"),
               ListFlag("--drop-column", "NAME", "Drop a column"),
               ListFlag("--widen-column", "'NAME TYPE'",
                        "int to long, float to double, or more decimal digits"),
               ListFlag("--make-optional", "NAME", "Allow null in a required column"),
               ListFlag("--key", "NAMES", "The required columns that identify a row; '' for none"),
               PartitionFlag(),
               SortFlag()}),
          Set, "lakegate set logs.events lakegate.publish.interval=10s --add-column 'host string'"};
}

}  // namespace lakegate::cli
