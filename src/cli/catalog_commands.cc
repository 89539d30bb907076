// The commands that give a table a name or take it away.

#include <filesystem>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/remote_table.h"
#include "table/settings.h"

namespace lakegate::cli {
namespace {

Json IdentifierOf(const catalog::TableName& name) {
  return {{"namespace", name.space}, {"name", name.name}};
}

Status EnsureNamespaceOf(RemoteTable& table, const catalog::TableName& name) {
  if (table.client.Get(NamespacePath(name.space))) return {};
  const Result<Json> made = table.client.Post("/v1/namespaces", {{"namespace", name.space}});
  return made || made.error().kind == ErrorKind::kAlreadyExists ? Status()
                                                                : std::unexpected(made.error());
}

// How long the table could be brought back. A damaged table can be dropped, but not described.
int64_t UndropMs(RemoteTable& table) {
  Json description = table.client.Get(table.GatewayPath()).value_or(Json::object());
  StringMap properties;
  for (const auto& [key, value] : description["properties"].items())
    properties[key] = PlainText(value);
  return table::SettingsOf(properties).undrop_ms();
}

void PrintAfterDrop(const RemoteTable& table, bool purges, int64_t undrop_ms) {
  if (undrop_ms == 0) {
    PrintNotice(purges ? "Its files are being deleted." : "Its files stay.");
    return;
  }
  const std::string time = FormatDuration(undrop_ms);
  PrintNotice(purges ? fmt::format("Its files will be deleted in {}. To delete them now: lakegate "
                                   "drop {} --purge --dropped",
                                   time, table.text)
                     : "Its files stay.");
  PrintNotice(fmt::format("To undo this within {}: lakegate undrop {}", time, table.text));
}

Status Drop(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  const bool now = arguments.Has("--now");
  const bool dropped = arguments.Has("--dropped");
  if ((now || dropped) && !arguments.Has("--purge"))
    return Invalid("--now and --dropped go with --purge");
  if (dropped && arguments.Has("--dry-run")) return Invalid("--dropped has no dry run");
  if (arguments.Has("--dry-run")) {
    Json description = LG_TRY(table.client.Get(table.GatewayPath()));
    PrintOutcome(arguments, {{"table", table.text}, {"dropped", false}},
                 fmt::format("Would drop {}, which lies in {}", table.text,
                             PlainText(description["location"])));
    return {};
  }
  StringMap query = {{"purgeRequested", arguments.Has("--purge") ? "true" : "false"}};
  if (now) query["now"] = "true";
  if (dropped) query["dropped"] = "true";
  const bool explains = !arguments.Has("--json");
  const int64_t undrop_ms = explains && !now && !dropped ? UndropMs(table) : 0;
  LG_TRY(table.client.Send({.method = "DELETE", .path = table.CatalogPath(), .query = query}));
  PrintOutcome(arguments, {{"table", table.text}, {"dropped", true}}, "Dropped " + table.text);
  if (explains) PrintAfterDrop(table, arguments.Has("--purge"), undrop_ms);
  return {};
}

Status Undrop(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  const Json reply = LG_TRY(
      table.client.Post(table.GatewayPath("/undrop"), Json::object(), arguments.Query({"as"})));
  PrintOutcome(arguments, reply, "Brought back " + reply.value("table", ""));
  return {};
}

Status Clone(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  const std::string source = arguments.Text("SOURCE");
  const Json reply =
      LG_TRY(table.client.Post(table.GatewayPath("/clone"), Json::object(), {{"source", source}}));
  PrintOutcome(arguments, reply, fmt::format("Cloned {} as {}", source, table.text));
  return {};
}

Status Rename(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  const std::string text = arguments.Text("NEW_NAME");
  const catalog::TableName name = LG_TRY(catalog::ParseTableName(text));
  LG_TRY(table.client.Get(table.CatalogPath(), {{"snapshots", "refs"}}));
  if (name.space != table.name.space) LG_TRY(EnsureNamespaceOf(table, name));
  LG_TRY(table.client.Post("/v1/tables/rename", {{"source", IdentifierOf(table.name)},
                                                 {"destination", IdentifierOf(name)}}));
  PrintOutcome(arguments, {{"table", text}}, fmt::format("Renamed {} to {}", table.text, text));
  return {};
}

Status Register(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  std::string location = arguments.Text("METADATA");
  std::error_code error;
  if (!location.contains(":/"))
    location = "file://" + std::filesystem::absolute(location, error).string();
  LG_TRY(EnsureNamespaceOf(table, table.name));
  LG_TRY(table.client.Post(NamespacePath(table.name.space) + "/register",
                           {{"name", table.name.name},
                            {"metadata-location", location},
                            {"overwrite", arguments.Has("--overwrite")}}));
  PrintOutcome(arguments, {{"table", table.text}, {"registered", true}},
               fmt::format("Registered {0}. Once no other catalog has it: lakegate set {0} "
                           "lakegate.maintenance=auto",
                           table.text));
  return {};
}

}  // namespace

Command DropCommand() {
  return {"drop", "Remove a table from the catalog",
          WithTableAndClientFlags(
              {{"--purge", "", "Delete its files too, once it can no longer be brought back"},
               {"--now", "", "With --purge: delete them at once"},
               {"--dropped", "",
                "With --purge: delete those of earlier tables of that name instead, at once"},
               DryRunFlag()}),
          Drop};
}

Command UndropCommand() {
  return {"undrop", "Bring back the last dropped table of that name",
          WithTableAndClientFlags({{"--as", "TABLE", "Give it another name"}}), Undrop};
}

Command CloneCommand() {
  std::vector<Parameter> parameters = WithTableAndClientFlags();
  parameters.insert(parameters.begin(), Parameter{.name = "SOURCE", .help = "The table to copy"});
  return {"clone", "Make a copy of a table that shares its files", std::move(parameters), Clone,
          "lakegate clone sales.orders dev.orders"};
}

Command RenameCommand() {
  return {"rename", "Give a table another name",
          WithTableAndClientFlags({{.name = "NEW_NAME", .help = "namespace.name"}}), Rename};
}

Command RegisterCommand() {
  return {
      "register", "Add an Iceberg table to the catalog as it is",
      WithTableAndClientFlags({{.name = "METADATA", .help = "Its metadata.json"},
                               {"--overwrite", "", "Drop a table of that name, in the same step"}}),
      Register};
}

}  // namespace lakegate::cli
