#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/output.h"

namespace lakegate::cli {
namespace {

constexpr std::string_view kPath = "/api/v1/sources";
// The actions that take each flag.
const std::map<std::string_view, std::vector<std::string>> kSourceFlags = {
    {"--to", {"seek"}},           {"--partition", {"seek"}},
    {"--topic", {"seek", "add"}}, {"--type", {"add"}},
    {"--brokers", {"add"}},       {"--namespace", {"add"}},
    {"--format", {"add"}},        {"--start", {"add"}},
    {"--property", {"add"}},      {"--source-url", {"add", "set"}},
    {"--table", {"add", "set"}},  {"--settings", {"add", "set"}},
    {"--force", {"remove"}},      {"TABLE", {"resync"}}};
constexpr int64_t kMaxSettingsBytes = 256 * kKiB;

std::string Cell(const Json& json, std::string_view key) {
  const Json* value = Member(json, key);
  return value == nullptr ? "-" : PlainText(*value);
}

void PrintSources(const Json& sources) {
  Rows rows = {{"NAME", "STATE", "LAG", "ROWS", "DEAD LETTERS", "INTO"}};
  for (const Json& source : sources) {
    const std::string lag =
        Member(source, "lag-ms") != nullptr ? Cell(source, "lag-ms") + " ms" : Cell(source, "lag");
    rows.push_back({Cell(source, "name"), Cell(source, "state"), lag, Cell(source, "rows"),
                    Cell(source, "dead-letters"),
                    Cell(source, source.contains("table") ? "table" : "namespace")});
  }
  sources.empty() ? PrintLine("There are no sources; add one with `lakegate sources add`")
                  : PrintRows(rows);
  for (const Json& source : sources) {
    for (const std::string_view key : {"error", "notice"}) {
      if (Member(source, key) != nullptr)
        PrintLine(fmt::format("{}: {}", Cell(source, "name"), Cell(source, key)));
    }
    if (Member(source, "message") != nullptr) PrintLine(Cell(source, "message"));
  }
}

// Prints the members of an array, by pairs of a heading and a key.
Status PrintParts(const Json& parent, std::string_view array,
                  const std::vector<std::pair<std::string, std::string>>& columns) {
  Rows rows = {{std::from_range, std::views::keys(columns)}};
  for (const Json& part : *LG_TRY(GetArray(parent, array))) {
    rows.emplace_back();
    for (const std::string& key : std::views::values(columns))
      rows.back().push_back(Cell(part, key));
  }
  if (rows.size() > 1) PrintRows(rows);
  return {};
}

Status PrintSource(const Json& source) {
  PrintSources(Json::array({source}));
  PrintLine("");
  LG_TRY(PrintParts(source, "tables",
                    {{"SOURCE TABLE", "source-table"},
                     {"TABLE", "table"},
                     {"STATE", "state"},
                     {"REASON", "reason"}}));
  return PrintParts(source, "partitions",
                    {{"TOPIC", "topic"},
                     {"PARTITION", "partition"},
                     {"OFFSET", "offset"},
                     {"END", "end-offset"},
                     {"LAG", "lag"}});
}

Result<Json> ReadSourceFile(const std::string& path) {
  const InputFile file = LG_TRY(InputFile::Open(path));
  if (file.size_bytes() > kMaxSettingsBytes)
    return Invalid("it is larger than {}", FormatSize(kMaxSettingsBytes));
  std::string text(file.size_bytes(), '\0');
  LG_TRY(file.ReadAt(0, text));
  // The parser's message could quote a password.
  Json settings = ParseJson(text).value_or(Json());
  if (!settings.is_object()) return Invalid("it is not a JSON object");
  return settings;
}

Result<Json> SourceSettingsOf(const Arguments& arguments, bool is_new) {
  Json settings = Json::object();
  if (arguments.Has("--settings"))
    settings = LG_TRY(WithContext(ReadSourceFile(arguments.Text("--settings")), "--settings"));
  if (is_new) settings["name"] = arguments.Text("NAME");
  for (const std::string_view flag :
       {"--type", "--brokers", "--namespace", "--format", "--start"}) {
    if (arguments.Has(flag)) settings[flag.substr(2)] = arguments.Text(flag);
  }
  if (arguments.Has("--source-url")) settings["url"] = arguments.Text("--source-url");
  const bool is_database =
      !is_new || LG_TRY(GetOr<std::string>(settings, "type", "kafka")) != "kafka";
  if (!is_database && settings.contains("url"))
    return Invalid("--source-url needs --type postgres or mysql");
  if (const std::vector<std::string> tables = arguments.All("--table"); !tables.empty()) {
    if (!is_database && tables.size() > 1) return Invalid("a Kafka source takes one --table");
    settings[is_database ? "tables" : "table"] = is_database ? Json(tables) : Json(tables[0]);
  }
  if (arguments.Has("--topic")) settings["topics"] = arguments.All("--topic");
  if (Member(settings, "properties") != nullptr) LG_TRY(GetObject(settings, "properties"));
  for (const auto& [key, value] : LG_TRY(arguments.Pairs("--property")))
    settings["properties"][key] = value;
  return settings;
}

Status CheckFlags(const Arguments& arguments, const std::string& action) {
  for (const auto& [flag, actions] : kSourceFlags) {
    if (arguments.Has(flag) && !std::ranges::contains(actions, action))
      return Invalid("only {} take{} {}", Join(actions, " and "), actions.size() == 1 ? "s" : "",
                     flag);
  }
  if (action == "seek" && arguments.All("--topic").size() > 1)
    return Invalid("seek takes one --topic");
  return {};
}

Result<Json> Ask(const Arguments& arguments, const std::string& action) {
  Client client = LG_TRY(Client::From(arguments));
  if (action == "list") return client.Get(std::string(kPath));
  if (action == "add")
    return client.Post(std::string(kPath), LG_TRY(SourceSettingsOf(arguments, /*is_new=*/true)));
  const std::string path = fmt::format("{}/{}", kPath, PercentEncode(arguments.Text("NAME")));
  if (action == "show") return client.Get(path);
  if (action == "remove")
    return client.Send({.method = "DELETE",
                        .path = path,
                        .query = {{"force", arguments.Has("--force") ? "true" : "false"}}});
  if (action == "set") {
    Call call = JsonPost(path, ToText(LG_TRY(SourceSettingsOf(arguments, /*is_new=*/false))));
    call.method = "PUT";
    return client.Send(call);
  }
  if (action == "resync" && arguments.Has("TABLE"))
    return client.Post(path + "/resync", Json::object(), {{"table", arguments.Text("TABLE")}});
  if (action == "check") {
    Json reply = {{"id", 0}};
    while (reply["done"] != true)
      reply = LG_TRY(client.Post(path + "/check", Json::object(), {{"id", Cell(reply, "id")}}));
    return reply;
  }
  return client.Post(path + "/" + action, Json::object(),
                     arguments.Query({"to", "topic", "partition"}));
}

Status Sources(const Arguments& arguments) {
  const std::string action = LG_TRY(arguments.Action(
      {"list", "show", "add", "set", "remove", "pause", "resume", "seek", "check", "resync"}));
  if (arguments.Has("NAME") == (action == "list"))
    return Invalid("{} takes {} source's name", action, action == "list" ? "no" : "a");
  LG_TRY(CheckFlags(arguments, action));

  const Json reply = LG_TRY(Ask(arguments, action));
  if (action == "remove") {
    const std::string name = arguments.Text("NAME");
    PrintOutcome(arguments, Json{{"removed", name}}, "Removed " + name);
  } else if (arguments.Has("--json")) {
    PrintJson(reply);
  } else if (action == "list") {
    PrintSources(*LG_TRY(GetArray(reply, "sources")));
  } else if (action == "check") {
    LG_TRY(PrintParts(reply, "tables",
                      {{"TABLE", "table"},
                       {"EQUAL", "equal"},
                       {"ROWS", "rows"},
                       {"SOURCE ROWS", "source-rows"},
                       {"REASON", "reason"}}));
  } else {
    LG_TRY(PrintSource(reply));
  }
  if (action != "check" || Get<bool>(reply, "equal") == true) return {};
  return Fail(ErrorKind::kConflict,
              "not every table is equal to its source; `lakegate sources show {}` gives the resync "
              "command for each that differs",
              arguments.Text("NAME"));
}

}  // namespace

Command SourcesCommand() {
  return {
      "sources", "Read Kafka topics, and replicate PostgreSQL and MySQL",
      WithClientFlags(
          {{.name = "ACTION",
            .help = "list (default), show, add, set, remove, pause, resume, seek, check or resync",
            .optional = true},
           {.name = "NAME", .help = "The source's name", .optional = true},
           {.name = "TABLE", .help = "resync: only this table", .optional = true},
           {"--type", "TYPE", "add: kafka (default), postgres or mysql"},
           {"--source-url", "URL", "add, set: the database, with its user and password"},
           {"--namespace", "NAMESPACE", "add: where the database's tables go"},
           {"--force", "", "remove: even if the database cannot be reached"},
           {"--to", "PLACE", "seek: earliest, latest, nearest, group, a time or an offset"},
           {.name = "--topic",
            .value = "TOPIC",
            .help = "seek: only this topic. add: a topic or ^pattern; repeatable",
            .repeated = true},
           {"--partition", "N", "seek: only this partition of it"},
           {"--brokers", "HOST:PORT,...", "add: where Kafka is"},
           {.name = "--table",
            .value = "TABLE",
            .help = "add, set: where Kafka's rows go, or a table to replicate; repeatable",
            .repeated = true},
           {"--format", "FORMAT", "add: json (default), avro, protobuf or debezium"},
           {"--start", "PLACE", "add: earliest (default), latest, group or a time"},
           {.name = "--property",
            .value = "KEY=VALUE",
            .help = "add: a property of the Kafka client; repeatable",
            .repeated = true},
           {"--settings", "FILE",
            "add, set: any other settings, and secrets, as JSON; - is standard input"}}),
      Sources,
      "lakegate sources add clicks --brokers kafka:9092 --topic clicks --table web.clicks"};
}

}  // namespace lakegate::cli
