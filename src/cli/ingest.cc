// Each file is one request, which lands whole or not at all. Its producer id comes from its
// content, so the server knows a file that it already has, whatever became of the first run.

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/output.h"
#include "cli/remote_table.h"

namespace lakegate::cli {
namespace {

// By --format or file extension. Empty if unknown.
std::string_view ContentTypeOf(std::string_view format) {
  if (format == "ndjson" || format == "jsonl") return "application/x-ndjson";
  if (format == "json") return "application/json";
  if (format == "csv") return "text/csv";
  if (format == "tsv") return "text/tab-separated-values";
  if (format == "parquet") return "application/vnd.apache.parquet";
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
  const std::string producer = "file-" + file.content_hash();
  const Json known = LG_TRY(job.table.client.Get(job.table.GatewayPath("/producers/" + producer)));
  const int64_t copies = LG_TRY(Get<int64_t>(known, "sequence"));
  const bool is_resend = copies > 0 && !job.again;
  // The first run's rows may not be visible yet. A resend adds none, and waits for those.
  const bool must_wait = job.query.contains("wait");
  if (is_resend && !must_wait) return Json{{"rows", 0}, {"skipped", true}};

  StringMap headers = {{"Lakegate-Producer", producer},
                       {"Lakegate-Sequence", std::to_string(is_resend ? copies : copies + 1)}};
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
  if (is_resend) reply["rows"] = 0;
  reply["skipped"] = is_resend;
  return reply;
}

std::string Summary(const Json& result, const std::string& table) {
  if (result.at("skipped") == true) {
    return std::format("already in {}, so skipped; --again adds its rows once more", table);
  }
  return std::format("{} into {}", CountOf(result.at("rows").get<int64_t>(), "row"), table);
}

Status CheckReadable(const std::string& path) {
  if (path == "-") return {};
  if (access(path.c_str(), R_OK) != 0) return Invalid("{}: {}", path, ErrnoText(errno));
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
  job.again = arguments.Has("--again");
  job.format = arguments.Text("--format");
  if (arguments.Has("--format") && ContentTypeOf(job.format).empty()) {
    return Invalid("--format is ndjson, json, csv, tsv, parquet or arrow, not '{}'", job.format);
  }
  const std::vector<std::string> paths = arguments.All("FILE");
  for (const std::string& path : paths) LG_TRY(CheckReadable(path));

  for (const std::string& path : paths) {
    Json result = LG_TRY(WithContext(SendFile(job, path), LabelOf(path)));
    result["file"] = path;
    if (arguments.Has("--json")) {
      PrintJson(result);
    } else {
      PrintLine(std::format("{}: {}", LabelOf(path), Summary(result, job.table.text)));
    }
    // The server could not keep the promise of --wait.
    if (const Json* message = Member(result, "message")) {
      return Fail(ErrorKind::kUnavailable, "{}", PlainText(*message));
    }
  }
  return {};
}

}  // namespace

Command IngestCommand() {
  return {
      "ingest", "Send files to a table, which is created if missing",
      WithTableAndClientFlags(
          {{.name = "FILE", .help = "May be gzip or zstd; - is standard input", .repeated = true},
           {"--format", "NAME",
            "ndjson, json, csv, tsv, parquet or arrow (default: by extension or content)"},
           {.name = "--option",
            .value = "KEY=VALUE",
            .help = "How text is read, such as null=NA or delimiter=tab; repeatable",
            .repeated = true},
           {"--wait", "", "Return only when readers see the rows"},
           {"--again", "", "Add a file's rows even if the table already got that file"}}),
      Ingest, "lakegate ingest logs.events january.csv february.ndjson.gz"};
}

}  // namespace lakegate::cli
