#include <filesystem>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/remote_table.h"

namespace lakegate::cli {
namespace {

constexpr std::string_view kKeepTheFiles =
    "The table reads the source's files. This server keeps them, but no other program may delete, "
    "vacuum or clean them.";

Status PrintReport(const Json& report) {
  const auto count = [&](const std::string& key) { return report.value(key, int64_t{0}); };
  const auto files = [&](const std::string& kind) {
    return fmt::format("{}, {}", CountOf(count("files-" + kind), "file"),
                       FormatSize(count("bytes-" + kind)));
  };
  const bool is_dry_run = report.value("dry-run", false);
  PrintLine(fmt::format("{} {} into {}", is_dry_run ? "Would import" : "Imported",
                        CountOf(count("rows"), "row"), report.value("table", "")));
  Rows rows = {{"format", report.value("format", "")}};
  if (const Json* version = Member(report, "version"))
    rows.push_back({"version", PlainText(*version)});
  rows.push_back({"in place", files("in-place")});
  rows.push_back({"rewritten", files("rewritten")});
  for (const auto& reason : LG_TRY(GetObject(report, "rewrite-reasons"))->items()) {
    rows.push_back(
        {"", fmt::format("{}: {}", CountOf(reason.value().get<int64_t>(), "file"), reason.key())});
  }
  for (const Json& note : *LG_TRY(GetArray(report, "notes")))
    rows.push_back({"note", PlainText(note)});
  PrintRows(rows, "  ");

  if (is_dry_run) {
    const auto schema = LG_TRY(iceberg::SchemaFromJson(*LG_TRY(GetObject(report, "schema"))));
    const auto spec =
        LG_TRY(iceberg::PartitionSpecFromJson(*LG_TRY(GetObject(report, "partition-spec"))));
    Rows columns;
    for (const iceberg::Field& field : schema.fields) {
      columns.push_back({field.name, ToString(field.type)});
      if (std::ranges::contains(spec.fields, field.id, &iceberg::PartitionField::source_id)) {
        columns.back().emplace_back("partition");
      }
    }
    PrintLine("Columns");
    PrintRows(columns, "  ");
  } else if (report.value("follow", false)) {
    PrintLine(
        "The table follows the source, and takes no other writer until `lakegate take-over`.");
  } else if (count("files-in-place") > 0) {
    PrintLine(kKeepTheFiles);
  }
  return {};
}

Status Import(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  std::string source = arguments.Text("SOURCE");
  if (!source.empty() && !source.contains(":/")) {
    std::error_code error;
    source = std::filesystem::absolute(source, error).string();
    if (error) return Invalid("the current folder is unknown: {}", error.message());
  }
  const StringMap properties = LG_TRY(arguments.Pairs("--property"));
  const StringMap partition_types = LG_TRY(arguments.Pairs("--partition-type"));
  const Json body = {{"source", source},
                     {"format", arguments.Text("--format")},
                     {"rewrite", arguments.Has("--rewrite")},
                     {"follow", arguments.Has("--follow")},
                     {"properties", properties},
                     {"partition-types", partition_types},
                     {"time-zone", arguments.Text("--time-zone")}};
  const Json report =
      LG_TRY(table.client.Post(table.GatewayPath("/import"), body,
                               {{"dry-run", arguments.Has("--dry-run") ? "true" : "false"}}));
  if (!arguments.Has("--json")) return PrintReport(report);
  PrintJson(report);
  return {};
}

Status TakeOver(const Arguments& arguments) {
  RemoteTable table = LG_TRY(RemoteTable::From(arguments));
  const Json report =
      LG_TRY(table.client.Post(table.GatewayPath("/take-over"), Json::object(), {}));
  if (arguments.Has("--json")) {
    PrintJson(report);
  } else {
    PrintLine(fmt::format("Took over {} at the source's version {}.", report.value("table", ""),
                          report.value("version", "")));
    PrintLine(kKeepTheFiles);
  }
  return {};
}

}  // namespace

Command TakeOverCommand() {
  return {"take-over", "Stop following a source whose writers have stopped, and accept writes",
          WithTableAndClientFlags({}), TakeOver, "lakegate take-over sales.orders"};
}

Command ImportCommand() {
  return {
      "import", "Adopt an Iceberg, Delta, Hudi or Paimon table, or a folder of Parquet files",
      WithTableAndClientFlags(
          {{"SOURCE", "", "A folder or Iceberg metadata file that the server may read"},
           {"--dry-run", "", "Only check the source, and say what it would do"},
           {"--rewrite", "", "Copy every row, so that the source can be deleted"},
           {"--follow", "", "Keep up with a Delta, Hudi or Paimon table that others go on writing"},
           {"--format", "NAME", "iceberg, delta, hudi, paimon or parquet; detected if absent"},
           {"--time-zone", "ZONE",
            "The zone in which a Delta table's writers spelled partition times"},
           {.name = "--property",
            .value = "KEY=VALUE",
            .help = "A property of the new table",
            .repeated = true},
           {.name = "--partition-type",
            .value = "COLUMN=TYPE",
            .help = "The type of a partition column that only folders' names hold",
            .repeated = true}}),
      Import, "lakegate import sales.orders s3://lake/delta/orders --dry-run"};
}

}  // namespace lakegate::cli
