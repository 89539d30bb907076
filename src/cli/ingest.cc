// Each file is one request, which lands whole or not at all. The producer id comes from the file's
// content, so the server recognises a file that it already has, whatever became of the first run.

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/random.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/output.h"
#include "cli/remote_table.h"
#include "cli/transaction_commands.h"

namespace lakegate::cli {
namespace {

// By --format or file extension. Empty if unknown.
std::string_view ContentTypeOf(std::string_view format) {
  if (format == "ndjson" || format == "jsonl") return "application/x-ndjson";
  if (format == "json") return "application/json";
  if (format == "csv") return "text/csv";
  if (format == "tsv") return "text/tab-separated-values";
  if (format == "parquet") return "application/vnd.apache.parquet";
  if (format == "orc") return "application/vnd.apache.orc";
  if (format == "arrow" || format == "arrows") return "application/vnd.apache.arrow.stream";
  return "";
}

// "csv" for "a.CSV.gz".
std::string ExtensionOf(const std::string& path) {
  std::filesystem::path name = AsciiLower(path);
  if (name.extension() == ".gz" || name.extension() == ".zst") name = name.stem();
  return name.has_extension() ? name.extension().string().substr(1) : "";
}

// From the first bytes, so that it works for pipes too. The server decompresses.
Result<std::string_view> ContentEncodingOf(const InputFile& file) {
  std::string magic(std::min<int64_t>(4, file.size_bytes()), '\0');
  LG_TRY(file.ReadAt(0, magic));
  if (magic.starts_with("\x1F\x8B")) return "gzip";
  return magic == "\x28\xB5\x2F\xFD" ? "zstd" : "";
}

struct Job {
  RemoteTable table;
  StringMap query;
  std::string format;
  bool again = false;
};

std::string LabelOf(const std::string& path) { return path == "-" ? "standard input" : path; }

// Gives the server's reply.
Result<Json> SendFile(Job& job, const std::string& path) {
  const InputFile file = LG_TRY(InputFile::Open(path));
  std::string producer = "file-" + file.content_hash();
  int64_t copies = 0;
  // A transaction has producers of its own, and only a resend shows which files it has received.
  if (!job.query.contains("transaction")) {
    const Json known =
        LG_TRY(job.table.client.Get(job.table.GatewayPath("/producers/" + producer)));
    copies = LG_TRY(Get<int64_t>(known, "sequence"));
  } else if (job.again) {
    producer += '-' + Random().Uuid();
  }
  const bool is_resend = copies > 0 && !job.again;
  // The first run's rows may not be visible yet. A resend adds no rows, and waits for the first
  // run's.
  const bool must_wait = job.query.contains("wait");
  if (is_resend && !must_wait) return Json{{"rows", 0}, {"skipped", true}};

  StringMap headers = {{"Lakegate-Producer", producer},
                       {"Lakegate-Sequence", std::to_string(is_resend ? copies : copies + 1)}};
  if (path != "-")
    headers["Lakegate-File"] = PercentEncode(std::filesystem::path(path).filename().string());
  const std::string_view type = ContentTypeOf(job.format.empty() ? ExtensionOf(path) : job.format);
  if (!type.empty()) headers["Content-Type"] = type;
  const std::string_view encoding = LG_TRY(ContentEncodingOf(file));
  if (!encoding.empty()) headers["Content-Encoding"] = encoding;

  ProgressBar progress(std::filesystem::path(LabelOf(path)).filename().string());
  const auto read = [&](int64_t offset, std::span<char> buffer) {
    progress.Show(offset + std::ssize(buffer), file.size_bytes());
    return file.ReadAt(offset, buffer);
  };
  Json reply = LG_TRY(job.table.client.Send({.method = "POST",
                                             .path = job.table.GatewayPath("/rows"),
                                             .query = job.query,
                                             .headers = std::move(headers),
                                             .read_body = read,
                                             .body_bytes = file.size_bytes(),
                                             .idempotent = true}));
  LG_TRY(Get<int64_t>(reply, "rows"));
  const bool is_skipped =
      is_resend || (job.query.contains("transaction") && reply.value("duplicate", false));
  if (is_skipped) reply["rows"] = 0;
  if (is_skipped && reply.contains("dead-letters")) reply["dead-letters"] = 0;
  reply["skipped"] = is_skipped;
  return reply;
}

std::string Summary(const Json& result, const std::string& table, const std::string& transaction) {
  const std::string place =
      transaction.empty() ? table : fmt::format("transaction {} for {}", transaction, table);
  if (result.at("skipped") == true) {
    return fmt::format("already in {}, so skipped; --again adds its rows once more", place);
  }
  std::string summary =
      fmt::format("{} into {}", CountOf(result.at("rows").get<int64_t>(), "row"), place);
  if (const int64_t letters = result.value("dead-letters", int64_t{0}); letters > 0)
    summary += fmt::format(", and {} into {}_dead_letters", CountOf(letters, "dead letter"), table);
  if (const int64_t rescued = result.value("rescued", int64_t{0}); rescued > 0)
    summary += fmt::format("; {} with values in _rescued", CountOf(rescued, "row"));
  if (const int64_t cut = result.value("cut-times", int64_t{0}); cut > 0)
    summary += fmt::format("; {} cut to the column", CountOf(cut, "time"));
  if (const int64_t mended = result.value("mended-texts", int64_t{0}); mended > 0)
    summary += fmt::format("; half a character replaced in {}", CountOf(mended, "text"));
  return summary;
}

Status ReportFile(Json result, const std::string& path, const Arguments& arguments) {
  result["file"] = path;
  if (arguments.Has("--json")) {
    PrintJson(result);
  } else {
    PrintLine(
        fmt::format("{}: {}", LabelOf(path),
                    Summary(result, arguments.Text("TABLE"), arguments.Text("--transaction"))));
  }
  // The server could not keep the promise of --wait.
  if (const Json* message = Member(result, "message")) {
    return Fail(ErrorKind::kUnavailable, "{}", PlainText(*message));
  }
  return {};
}

// All the files go into one transaction, so nothing is reported before that has committed.
Status Replace(Job& job, const std::vector<std::string>& paths, const Arguments& arguments) {
  if (job.query.contains("transaction"))
    return Invalid("a transaction names the partitions that it replaces when it is opened");
  const std::string id = "replace-" + Random().Uuid();
  Json settings = {{"id", id}, {"timeout", "1d"}};
  settings["replace"][job.table.text] = arguments.All("--replace");
  LG_TRY(OpenTransaction(job.table.client, settings));
  job.query["transaction"] = id;
  job.query.erase("wait");
  std::vector<Json> results;
  const Status status = [&]() -> Status {
    for (const std::string& path : paths)
      results.push_back(LG_TRY(WithContext(SendFile(job, path), LabelOf(path))));
    LG_TRY(AdvanceTransaction(job.table.client, id, "commit"));
    return {};
  }();
  if (!status) std::ignore = AdvanceTransaction(job.table.client, id, "abort");
  LG_TRY(status);
  for (const auto& [result, path] : std::views::zip(results, paths))
    LG_TRY(ReportFile(result, path, arguments));
  if (!arguments.Has("--json")) PrintLine("Replaced " + Join(arguments.All("--replace"), ", "));
  return {};
}

Status CheckReadable(const std::string& path) {
  if (path == "-") return {};
  if (::access(path.c_str(), R_OK) != 0) return Invalid("{}: {}", path, ErrnoText(errno));
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return Invalid("{} is a folder; name the files in it", path);
  }
  return {};
}

Status Ingest(const Arguments& arguments) {
  Job job{.table = LG_TRY(RemoteTable::From(arguments))};
  job.query = LG_TRY(arguments.Pairs("--option"));
  if (arguments.Has("--wait")) job.query["wait"] = "visible";
  for (const std::string flag : {"--on-error", "--transaction"}) {
    if (arguments.Has(flag)) job.query[flag.substr(2)] = arguments.Text(flag);
  }
  job.again = arguments.Has("--again");
  job.format = arguments.Text("--format");
  if (arguments.Has("--format") && ContentTypeOf(job.format).empty()) {
    return Invalid("--format is ndjson, json, csv, tsv, parquet, orc or arrow, not '{}'",
                   job.format);
  }
  const std::vector<std::string> paths = arguments.All("FILE");
  for (const std::string& path : paths) LG_TRY(CheckReadable(path));

  if (arguments.Has("--replace")) return Replace(job, paths, arguments);
  for (const std::string& path : paths)
    LG_TRY(ReportFile(LG_TRY(WithContext(SendFile(job, path), LabelOf(path))), path, arguments));
  return {};
}

}  // namespace

Command IngestCommand() {
  return {
      "ingest", "Send files to a table, which is created if missing",
      WithTableAndClientFlags(
          {{.name = "FILE", .help = "May be gzip or zstd; - is standard input", .repeated = true},
           {"--format", "NAME",
            "ndjson, json, csv, tsv, parquet, orc or arrow (default: by extension or content)"},
           {.name = "--option",
            .value = "KEY=VALUE",
            .help = "How text is read, such as null=NA or delimiter=tab; repeatable",
            .repeated = true},
           {"--on-error", "WHAT", "fail (the default), or dead-letter to keep bad rows apart"},
           {.name = "--replace",
            .value = "PARTITION",
            .help = "The files replace it, such as ts_day=2026-01-31; repeatable",
            .repeated = true},
           {"--transaction", "ID", "Write into this open transaction"},
           {"--wait", "", "Return only when readers see the rows"},
           {"--again", "", "Add a file's rows even if the table already got that file"}}),
      Ingest, "lakegate ingest logs.events january.csv february.ndjson.gz"};
}

}  // namespace lakegate::cli
