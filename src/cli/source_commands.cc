#include "cli/source_commands.h"

#include "api/http/message.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/output.h"

namespace lakegate::cli {
namespace {

constexpr std::string_view kPath = "/api/v1/sources";
constexpr std::string_view kSeekFlags[] = {"--to", "--topic", "--partition"};

std::string Cell(const Json& json, std::string_view key) {
  const Json* value = Member(json, key);
  return value == nullptr ? "-" : PlainText(*value);
}

void PrintSources(const Json& sources) {
  Rows rows = {{"NAME", "STATE", "LAG", "ROWS", "DEAD LETTERS", "INTO"}};
  for (const Json& source : sources) {
    rows.push_back({Cell(source, "name"), Cell(source, "state"), Cell(source, "lag"),
                    Cell(source, "rows"), Cell(source, "dead-letters"),
                    Cell(source, source.contains("table") ? "table" : "namespace")});
  }
  sources.empty() ? PrintLine("The server's configuration file has no sources") : PrintRows(rows);
  for (const Json& source : sources) {
    if (Member(source, "error") != nullptr)
      PrintLine(std::format("{}: {}", Cell(source, "name"), Cell(source, "error")));
  }
}

Status PrintSource(const Json& source) {
  PrintSources(Json::array({source}));
  Rows rows = {{"TOPIC", "PARTITION", "OFFSET", "END", "LAG"}};
  for (const Json& partition : *LG_TRY(GetArray(source, "partitions"))) {
    rows.push_back({Cell(partition, "topic"), Cell(partition, "partition"),
                    Cell(partition, "offset"), Cell(partition, "end-offset"),
                    Cell(partition, "lag")});
  }
  PrintLine("");
  PrintRows(rows);
  return {};
}

Status Sources(const Arguments& arguments) {
  const std::string action = arguments.Has("ACTION") ? arguments.Text("ACTION") : "list";
  const std::vector<std::string> actions = {"list", "show", "pause", "resume", "seek"};
  if (!std::ranges::contains(actions, action))
    return Invalid("unknown action '{}'; there are {}", Excerpt(action), Join(actions, ", "));
  if (arguments.Has("NAME") == (action == "list"))
    return Invalid("{} takes {} source's name", action, action == "list" ? "no" : "a");
  StringMap query;
  for (const std::string_view flag : kSeekFlags) {
    if (arguments.Has(flag)) query.emplace(flag.substr(2), arguments.Text(flag));
  }
  if (action != "seek" && !query.empty())
    return Invalid("only seek takes --{}", query.begin()->first);

  Client client = LG_TRY(Client::From(arguments));
  const std::string path = std::format("{}/{}", kPath, api::PercentEncode(arguments.Text("NAME")));
  const Json reply =
      LG_TRY(action == "list"   ? client.Get(std::string(kPath))
             : action == "show" ? client.Get(path)
                                : client.Post(path + "/" + action, Json::object(), query));
  if (arguments.Has("--json")) {
    PrintJson(reply);
  } else if (action == "list") {
    PrintSources(*LG_TRY(GetArray(reply, "sources")));
  } else {
    LG_TRY(PrintSource(reply));
  }
  return {};
}

}  // namespace

Command SourcesCommand() {
  return {"sources", "Show, pause, resume or move the Kafka sources",
          WithClientFlags(
              {{.name = "ACTION",
                .help = "list (default), show, pause, resume or seek",
                .optional = true},
               {.name = "NAME", .help = "A source of the configuration file", .optional = true},
               {"--to", "PLACE", "seek: earliest, latest, nearest, group, a time or an offset"},
               {"--topic", "TOPIC", "seek: only this topic"},
               {"--partition", "N", "seek: only this partition of it"}}),
          Sources, "lakegate sources seek clicks --to 2026-01-31T12:00:00Z"};
}

}  // namespace lakegate::cli
