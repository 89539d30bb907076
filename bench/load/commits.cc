// Writers that append to one table as an engine does: a manifest, a manifest list and a commit,
// each built on the head that the writer's last reply showed.

#include <simdjson.h>

#include <atomic>
#include <cstdio>
#include <fstream>
#include <sstream>

#include "base/clock.h"
#include "base/random.h"
#include "commands.h"
#include "http_client.h"
#include "iceberg/manifest.h"
#include "measure.h"

namespace lakegate::load {
namespace {

constexpr int64_t kUnwrittenFileBytes = 512 << 20;

std::string LocalPath(std::string_view uri) {
  return std::string(uri.starts_with("file:") ? uri.substr(5) : uri);
}

Result<std::string> ReadFile(std::string_view uri) {
  std::ostringstream bytes;
  if (!(bytes << std::ifstream(LocalPath(uri)).rdbuf())) return Invalid("cannot read {}", uri);
  return std::move(bytes).str();
}

// Not synced, like an engine's local files.
Status WriteFile(std::string_view uri, std::string_view bytes) {
  std::ofstream file(LocalPath(uri));
  if (!(file << bytes << std::flush)) return Invalid("cannot write {}", uri);
  return {};
}

struct Head {
  int64_t last_sequence_number = 0;
  std::optional<iceberg::Snapshot> snapshot;
  iceberg::ManifestList manifests;
};

// Thread-safe. The writers of one group get the same reply, which is then parsed only once.
class HeadReader {
 public:
  Result<std::shared_ptr<const Head>> Read(std::string_view reply) {
    const std::lock_guard lock(mutex_);
    if (reply != reply_) {
      head_ = std::make_shared<Head>(LG_TRY(Parse(reply)));
      reply_ = reply;
    }
    return head_;
  }

 private:
  Result<Head> Parse(std::string_view reply) {
    Head head;
    auto table = parser_.parse(reply.data(), reply.size())["metadata"];
    if (table["last-sequence-number"].get(head.last_sequence_number)) {
      return Invalid("the reply holds no table of format v2");
    }
    int64_t head_id = 0;
    simdjson::dom::array snapshots;
    if (table["refs"]["main"]["snapshot-id"].get(head_id) || table["snapshots"].get(snapshots)) {
      return head;
    }
    for (const simdjson::dom::element snapshot : snapshots) {
      if (int64_t id = 0; snapshot["snapshot-id"].get(id) || id != head_id) continue;
      const Json json = LG_TRY(ParseJson(simdjson::minify(snapshot)));
      head.snapshot = LG_TRY(iceberg::SnapshotFromJson(json));
      const std::string list = LG_TRY(ReadFile(head.snapshot->manifest_list));
      head.manifests = LG_TRY(iceberg::DecodeManifestList(list));
    }
    return head;
  }

  std::mutex mutex_;
  simdjson::dom::parser parser_;
  std::string reply_;
  std::shared_ptr<const Head> head_;
};

// What the writers share.
struct Race {
  std::string url;
  std::string path;
  iceberg::TableMetadata table;
  // Empty if data files are only named.
  std::string data_file;
  int64_t duration_ms = 0;
  std::atomic<int64_t> commits_left = 0;
  HeadReader heads;
  Random random;
  Stopwatch stopwatch;
};

Result<iceberg::DataFile> NewDataFile(Race& race, int64_t writer) {
  const bool written = !race.data_file.empty();
  iceberg::DataFile file{
      .path = std::format("{}/data/{}.parquet", race.table.location, race.random.Uuid()),
      .spec_id = race.table.default_spec_id,
      .partition = iceberg::Partition(race.table.spec().fields.size(), written ? 0 : writer),
      .record_count = 1,
      .size_bytes = written ? std::ssize(race.data_file) : kUnwrittenFileBytes};
  if (written) LG_TRY(WriteFile(file.path, race.data_file));
  return file;
}

StringMap Summary(const Head& head, const iceberg::DataFile& file) {
  StringMap summary = {{"operation", std::string(iceberg::kAppend)}};
  const auto count = [&](const std::string& name, int64_t added) {
    const int64_t before = head.snapshot ? head.snapshot->Count("total-" + name).value_or(0) : 0;
    if (added > 0) summary["added-" + name] = std::to_string(added);
    summary["total-" + name] = std::to_string(before + added);
  };
  count("data-files", 1);
  count("records", file.record_count);
  count("files-size", file.size_bytes);
  for (const char* name : {"delete-files", "position-deletes", "equality-deletes"}) count(name, 0);
  return summary;
}

Result<iceberg::SnapshotPtr> WriteSnapshot(Race& race, const Head& head, iceberg::DataFile file) {
  const std::string prefix = std::format("{}/metadata/{}", race.table.location, race.random.Uuid());
  iceberg::Snapshot snapshot{.id = race.random.PositiveId(),
                             .sequence_number = head.last_sequence_number + 1,
                             .timestamp_ms = SystemClock().NowMs(),
                             .manifest_list = prefix + "-list.avro",
                             .summary = Summary(head, file),
                             .schema_id = race.table.current_schema_id};
  if (head.snapshot) snapshot.parent_id = head.snapshot->id;

  const iceberg::ManifestEntry entry{.snapshot_id = snapshot.id, .file = std::move(file)};
  auto manifest = LG_TRY(
      iceberg::EncodeManifest(race.table, {&entry, 1}, snapshot.id, snapshot.sequence_number));
  manifest.file.path = prefix + "-m0.avro";
  LG_TRY(WriteFile(manifest.file.path, manifest.bytes));

  iceberg::ManifestList list = {std::move(manifest.file)};
  list.append_range(head.manifests);
  LG_TRY(WriteFile(snapshot.manifest_list,
                   iceberg::EncodeManifestList(race.table.format_version, snapshot, list)));
  return iceberg::Seal(std::move(snapshot));
}

std::string CommitRequest(const Race& race, const iceberg::Snapshot& snapshot) {
  return std::format(
      R"({{"requirements":[{{"type":"assert-table-uuid","uuid":"{}"}},)"
      R"({{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":{}}}],)"
      R"("updates":[{{"action":"add-snapshot","snapshot":{}}},)"
      R"({{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":{}}}]}})",
      race.table.uuid, snapshot.parent_id ? std::to_string(*snapshot.parent_id) : "null",
      snapshot.json_text, snapshot.id);
}

Result<std::string_view> Load(HttpClient& client, std::string_view path) {
  const HttpReply reply = LG_TRY(client.Send("GET", path));
  if (reply.status != 200) return Invalid("HTTP {}: {}", reply.status, reply.body);
  return reply.body;
}

// Adds [start, end, outcome] to `log` for each commit. A refused commit is not retried.
Status Write(Race& race, int writer, Json& log) {
  HttpClient client = LG_TRY(HttpClient::For(race.url));
  auto head = LG_TRY(race.heads.Read(LG_TRY(Load(client, race.path))));
  while (race.commits_left-- > 0) {
    const double start_ms = race.stopwatch.ElapsedMs();
    if (start_ms >= static_cast<double>(race.duration_ms)) break;
    const auto snapshot = LG_TRY(WriteSnapshot(race, *head, LG_TRY(NewDataFile(race, writer))));
    const HttpReply reply = LG_TRY(client.Send(
        "POST", race.path, "Content-Type: application/json\r\n", CommitRequest(race, *snapshot)));
    const bool landed = reply.status == 200;
    const std::string outcome = landed ? "ok" : std::format("{} {}", reply.status, reply.body);
    head = LG_TRY(race.heads.Read(landed ? reply.body : LG_TRY(Load(client, race.path))));
    log.push_back(Json::array({start_ms / 1000, race.stopwatch.ElapsedMs() / 1000, outcome}));
  }
  return {};
}

Status Prepare(const cli::Arguments& arguments, Race& race) {
  race.url = arguments.Text("--url");
  race.path = std::format("/v1/namespaces/{}/tables/{}", arguments.Text("--namespace"),
                          arguments.Text("--table"));
  race.duration_ms = LG_TRY(arguments.DurationMs("--duration"));
  race.commits_left = LG_TRY(arguments.Integer("--commits", 1));
  if (arguments.Has("--data-file"))
    race.data_file = LG_TRY(ReadFile(arguments.Text("--data-file")));

  HttpClient client = LG_TRY(HttpClient::For(race.url));
  const Json loaded = LG_TRY(ParseJson(LG_TRY(Load(client, race.path))));
  race.table = LG_TRY(iceberg::TableMetadataFromJson(*LG_TRY(GetObject(loaded, "metadata"))));
  race.stopwatch = {};
  return {};
}

Status RunCommits(const cli::Arguments& arguments) {
  Race race;
  LG_TRY(Prepare(arguments, race));
  const auto writers = static_cast<int>(LG_TRY(arguments.Integer("--writers", 1)));
  std::vector<Json> logs(writers, Json::array());
  LG_TRY(RunTogether(writers, [&](int writer) { return Write(race, writer, logs[writer]); }));
  std::puts(ToText(logs).c_str());
  return {};
}

}  // namespace

cli::Command CommitsCommand() {
  return {"commits",
          "Append to a local format v2 table whose partition fields are longs, without retrying",
          {{"--url", "URL", "The server", "http://127.0.0.1:8181"},
           {"--namespace", "NAME", "The table's namespace", "db"},
           {"--table", "NAME", "A table that exists", "t"},
           {"--writers", "N", "Connections, each with its own partition", "200"},
           {"--commits", "N", "From all writers together", "10000"},
           {"--duration", "TIME", "Start no commit after this long", "1h"},
           {"--data-file", "FILE",
            "One row of partition 0, copied for each commit; without it files are only named"}},
          RunCommits};
}

}  // namespace lakegate::load
