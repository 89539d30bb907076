// A Hudi table shows the newest committed base file of each file group that was not replaced,
// merged with the log files that were committed since.

#include <cstring>

#include <arrow/api.h>

#include "base/text.h"
#include "base/unescape.h"
#include "codec/avro/generic.h"
#include "interop/hudi/file_name.h"
#include "interop/import/file_rows.h"
#include "interop/import/hudi_merge.h"
#include "interop/import/hudi_schema.h"
#include "interop/import/source.h"
#include "storage/uri.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;

constexpr int kMaxTableVersion = 9;
// From this version on, a log file is named after its own commit instead of its base file's.
constexpr int kLogsByCommitVersion = 8;

StringMap ParseProperties(std::string_view text) {
  StringMap properties;
  for (const std::string& line : Split(text, '\n')) {
    const size_t equals = line.find('=');
    if (line.starts_with('#') || equals == std::string::npos) continue;
    std::string value;
    for (size_t i = equals + 1; i < line.size(); ++i) {
      if (line[i] == '\\' && i + 1 < line.size()) ++i;
      value += line[i];
    }
    properties.emplace(Trim(line.substr(0, equals)), Trim(value));
  }
  return properties;
}

struct Commit {
  std::string path;
  std::string completed;
};

// A base file or a log file.
struct GroupFile {
  std::string group;  // <partition path>/<file id>
  std::string instant;
  bool is_log = false;
  std::string path;
  std::optional<int64_t> rows;
  // Of a log file. The bytes are by the instants of the commits that name it.
  int64_t log_version = 0;
  std::map<std::string, int64_t> committed_bytes;
};

std::string FolderOf(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}

std::optional<GroupFile> ParsePath(std::string_view path) {
  const std::string folder = FolderOf(path);
  std::string name(path.substr(folder.size()));
  if (name.starts_with('.')) {
    // .<file id>_<instant>.log.<version>_<write token>
    const size_t log = name.find(".log.");
    const size_t split = name.rfind('_', log);
    if (log == std::string::npos || split == std::string::npos || name.ends_with("cdc") ||
        name.ends_with(".crc")) {
      return std::nullopt;
    }
    const std::string version = Split(name.substr(log + std::strlen(".log.")), '_')[0];
    return GroupFile{.group = folder + name.substr(1, split - 1),
                     .instant = name.substr(split + 1, log - split - 1),
                     .is_log = true,
                     .path = std::string(path),
                     .log_version = ParseInteger(version).value_or(0)};
  }
  if (name.ends_with(".orc")) name.replace(name.size() - 3, 3, "parquet");
  const auto base = hudi::ParseBaseFileName(name);
  if (!base) return std::nullopt;
  return GroupFile{folder + base->file_id, base->instant, false, std::string(path)};
}

class HudiReader {
 public:
  HudiReader(const Context& context, const std::string& folder)
      : context_(context), folder_(folder) {}

  Result<Source> Read() && {
    properties_ = ParseProperties(LG_TRY(
        context_.store().Get(folder_ + "/.hoodie/hoodie.properties", kMaxMetadataFileBytes)));
    LG_TRY(CheckTable());
    LG_TRY(List());
    schema_text_ = Property("hoodie.table.create.schema");
    for (const auto& [instant, commit] : commits_) {
      LG_TRY(WithContext(Apply(instant, commit), commit.path));
      source_.version = instant;
    }
    AddArchivedFiles();
    LG_TRY(ReadSchema());
    const auto logs = LG_TRY(FindLiveLogs());
    for (const auto& [group, file] : newest_) {
      if (!replaced_.contains(group) && !logs.contains(group))
        LG_TRY(AddFile(SourceFileOf(file), file.path));
    }
    for (const auto& [group, files] : logs) LG_TRY(AddMerged(group, files));
    return std::move(source_);
  }

 private:
  std::string Property(std::string_view key, std::string_view fallback = "") const {
    const auto found = properties_.find(key);
    return std::string(found == properties_.end() ? fallback : found->second);
  }
  bool IsSet(std::string_view key) const { return AsciiLower(Property(key)) == "true"; }
  int64_t version() const { return ParseInteger(Property("hoodie.table.version")).value_or(0); }
  bool LacksPartitionColumns() const {
    return IsSet("hoodie.datasource.write.drop.partition.columns");
  }

  Status CheckTable() const {
    if (version() > kMaxTableVersion) {
      return Unsupported(fmt::format("Hudi table version {}", version()));
    }
    const std::string format = AsciiLower(Property("hoodie.table.base.file.format", "parquet"));
    if (format != "parquet" && format != "orc") {
      return Unsupported(fmt::format("the Hudi base file format '{}'", Excerpt(format)));
    }
    if (AsciiLower(Property("hoodie.table.format", "native")) != "native") {
      return Unsupported("a Hudi table whose hoodie.table.format is not native");
    }
    if (!Property("hoodie.bootstrap.base.path").empty()) {
      return Unsupported("a bootstrapped Hudi table");
    }
    return {};
  }

  // <instant>[_<completion>].<action>[.<state>], or <instant>.inflight for a commit.
  void AddInstant(std::string_view path, std::string_view name) {
    const std::vector<std::string> parts = Split(name, '.');
    const std::vector<std::string> times = Split(parts[0], '_');
    if (!name.contains('/')) source_.signs.names.emplace(name);
    if (parts.size() < 2 || name.contains('/') || !ParseInteger(times[0])) return;
    if (parts[1] == "savepoint") savepoints_.insert(times[0]);
    const bool is_commit = parts[1].ends_with("commit");
    if (is_commit && parts.size() == 2) {
      commits_[times[0]] = {std::string(path), times.back()};
    } else if (is_commit || parts[1] == "inflight" || parts[1].ends_with("compaction") ||
               parts[1] == "clustering") {
      begun_.insert(times[0]);
    }
  }

  Status List() {
    std::string timeline = ".hoodie/";
    if (version() >= kLogsByCommitVersion) {
      timeline += Property("hoodie.timeline.path", "timeline") + '/';
    }
    const std::string history =
        timeline + Property("hoodie.timeline.history.path", "history") + '/';
    source_.signs.folder = folder_ + '/' + timeline.substr(0, timeline.size() - 1);
    return context_.List(folder_, [&](std::string_view path, int64_t) {
      if (path.starts_with(history) && path.ends_with(".parquet")) {
        history_.emplace_back(path);
      } else if (path.starts_with(timeline)) {
        AddInstant(path, path.substr(timeline.size()));
      } else if (!path.starts_with(".hoodie/")) {
        if (auto file = ParsePath(path)) listed_.push_back(*std::move(file));
      }
      return context_.CheckFileCount(listed_.size() + commits_.size() + begun_.size() +
                                     history_.size());
    });
  }

  Status Apply(const std::string& instant, const Commit& commit) {
    LG_TRY(context_.check_running());
    const std::string bytes =
        LG_TRY(context_.store().Get(folder_ + '/' + commit.path, kMaxMetadataFileBytes));
    if (bytes.starts_with("Obj\x01")) {
      return avro::ReadRecords(bytes,
                               [&](const Json& record) { return ApplyRecord(instant, record); });
    }
    if (!bytes.empty()) return ApplyRecord(instant, LG_TRY(ParseJson(bytes)));
    // The commit is empty, but Hudi's readers would show its files all the same.
    const auto file = std::ranges::find(listed_, instant, &GroupFile::instant);
    if (file == listed_.end()) return {};
    return Invalid("the commit is empty, though it wrote {}", Excerpt(file->path, 200));
  }

  Status ApplyRecord(const std::string& instant, const Json& commit) {
    const auto member = [&](std::string_view key) -> const Json& {
      static const Json kEmpty = Json::object();
      const Json* found = Member(commit, key);
      return found == nullptr ? kEmpty : *found;
    };
    for (const Json& writes : member("partitionToWriteStats")) {
      for (const Json& write : writes) LG_TRY(AddWrite(instant, write));
    }
    for (const auto& [partition, ids] : member("partitionToReplaceFileIds").items()) {
      for (const Json& id : ids) {
        replaced_.insert(partition + (partition.empty() ? "" : "/") + id.get<std::string>());
      }
    }
    const Json& extra = member("extraMetadata");
    if (Member(extra, "latest_schema") != nullptr) {
      return Unsupported("Hudi's schema on read (hoodie.schema.on.read.enable)");
    }
    const auto schema = LG_TRY(GetOr<std::string>(extra, "schema", ""));
    if (schema.starts_with('{')) schema_text_ = schema;
    return context_.CheckFileCount(newest_.size() + replaced_.size() + logs_.size());
  }

  // The commit tells a task's file from those that its failed attempts left.
  Status AddWrite(const std::string& instant, const Json& write) {
    const auto path = LG_TRY(GetOr<std::string>(write, "path", ""));
    if (path.empty()) return {};
    std::optional<GroupFile> file = ParsePath(path);
    if (!file) return Unsupported(fmt::format("the Hudi data file {}", Excerpt(path, 200)));
    if (file->is_log) {
      const auto bytes = LG_TRY(GetOr<int64_t>(write, "totalWriteBytes", 1));
      int64_t& sum =
          logs_.try_emplace(path, *std::move(file)).first->second.committed_bytes[instant];
      if (__builtin_add_overflow(sum, bytes, &sum)) return Invalid("it wrote too many bytes");
      return {};
    }
    file->rows = LG_TRY(GetOptional<int64_t>(write, "numWrites"));
    GroupFile& newest = newest_[file->group];
    if (newest.instant <= file->instant) newest = *std::move(file);
    return {};
  }

  // Only completed commits leave the timeline, oldest first, except for commits with a savepoint.
  bool IsArchived(const std::string& instant) const {
    if (commits_.contains(instant) || begun_.contains(instant)) return false;
    const auto first = std::ranges::find_if(
        commits_, [&](const auto& commit) { return !savepoints_.contains(commit.first); });
    if (first != commits_.end()) return instant < first->first;
    return !commits_.empty() && instant < commits_.begin()->first;
  }

  void AddArchivedFiles() {
    for (const GroupFile& file : listed_) {
      if (file.is_log || !IsArchived(file.instant)) continue;
      GroupFile& newest = newest_[file.group];
      if (std::tie(newest.instant, newest.path) < std::tie(file.instant, file.path)) newest = file;
    }
  }

  InstantState StateOf(const std::string& instant) const {
    if (commits_.contains(instant)) return InstantState::kCommitted;
    return IsArchived(instant) ? InstantState::kArchived : InstantState::kUncommitted;
  }

  // Fills in the completion of those instants that the archived timeline has.
  Status ReadHistory(StringMap& completions) const {
    const iceberg::Schema schema{.fields = {{1, "instantTime", {iceberg::TypeId::kString}},
                                            {2, "completionTime", {iceberg::TypeId::kString}}}};
    const Layout layout{schema.fields};
    const auto fill = [&](const std::shared_ptr<arrow::RecordBatch>& batch) {
      const arrow::StringArray instants(batch->column_data(0));
      const arrow::StringArray times(batch->column_data(1));
      for (int64_t i = 0; i < batch->num_rows(); ++i) {
        const auto wanted = completions.find(instants[i].value_or(""));
        if (wanted != completions.end()) wanted->second = times[i].value_or("");
      }
      return Status();
    };
    for (const std::string& path : history_) {
      // <first instant>_<last instant>_<level>.parquet
      const std::vector<std::string> range = Split(path.substr(FolderOf(path).size()), '_');
      const auto next = completions.lower_bound(range[0]);
      if (range.size() != 3 || next == completions.end() || next->first > range[1]) continue;
      LG_TRY(WithContext(VisitRows(context_, {.uri = UriOf(path)}, {schema, layout}, fill),
                         Printable(path)));
    }
    return {};
  }

  // The logs that the base files may lack, by group and in the order in which Hudi applies them.
  Result<std::map<std::string, std::vector<const GroupFile*>>> FindLiveLogs() {
    const bool are_by_commit = version() >= kLogsByCommitVersion;
    // A log of one commit counts if that commit names it. An earlier table's rollbacks lie in logs
    // that no commit names.
    for (const GroupFile& file : listed_) {
      if (file.is_log && (!are_by_commit || IsArchived(file.instant)))
        logs_.emplace(file.path, file);
    }
    std::erase_if(logs_, [&](const auto& log) { return replaced_.contains(log.second.group); });
    const auto base_instant = [&](const GroupFile& log) {
      const auto base = newest_.find(log.group);
      return base == newest_.end() ? std::string() : base->second.instant;
    };
    // A compaction leaves out a commit that began before it and completed after it began.
    StringMap completions;
    for (const auto& [path, log] : logs_) {
      if (!are_by_commit || log.instant >= base_instant(log)) continue;
      if (IsArchived(log.instant)) completions.emplace(log.instant, "");
    }
    LG_TRY(ReadHistory(completions));
    for (const auto& [instant, commit] : commits_) completions[instant] = commit.completed;

    std::map<std::string, std::vector<const GroupFile*>> live;
    for (const auto& [path, log] : logs_) {
      const std::string& time =
          are_by_commit ? std::max(log.instant, completions[log.instant]) : log.instant;
      if (time >= base_instant(log)) live[log.group].push_back(&log);
    }
    for (auto& [group, logs] : live) {
      std::ranges::sort(logs, {}, [](const GroupFile* log) {
        return std::tie(log->instant, log->log_version, log->path);
      });
    }
    return live;
  }

  std::string UriOf(const std::string& path) const {
    return storage::CanonicalUri(folder_ + '/' + path);
  }

  SourceFile SourceFileOf(const GroupFile& base) const {
    return {.uri = UriOf(base.path), .is_orc = base.path.ends_with(".orc"), .rows = base.rows};
  }

  // `path` is that of any file of its group.
  Status AddFile(SourceFile file, const std::string& path) {
    if (LacksPartitionColumns()) file.partition = LG_TRY(WithContext(PartitionOf(path), path));
    source_.files.push_back(std::move(file));
    return context_.CheckFileCount(source_.files.size());
  }

  Status AddMerged(const std::string& group, std::span<const GroupFile* const> files) {
    std::vector<HudiLog> logs;
    for (const GroupFile* file : files)
      logs.push_back({UriOf(file->path), file->instant, file->committed_bytes});
    const std::vector<HudiBlock> blocks =
        LG_TRY(ScanHudiLogs(context_, logs, std::bind_front(&HudiReader::StateOf, this)));
    const auto newest = newest_.find(group);
    std::optional<SourceFile> base;
    if (newest != newest_.end()) base = SourceFileOf(newest->second);
    if (blocks.empty()) return base ? AddFile(*std::move(base), newest->second.path) : Status();

    // In an earlier table, a log is named after its group's start or after a pending compaction.
    const std::string& first = base ? newest->second.instant : logs[blocks[0].log].instant;
    for (const HudiBlock& block : blocks) {
      const HudiLog& log = logs[block.log];
      const bool is_pending = begun_.contains(log.instant) && !commits_.contains(log.instant);
      if (version() >= kLogsByCommitVersion || is_pending) continue;
      if (log.instant != first || StateOf(first) == InstantState::kUncommitted)
        return Invalid("the base file of the log {} is missing", Printable(log.uri));
    }
    if (!merger_)
      merger_.emplace(context_, LG_TRY(HudiMergeRules::Of(properties_, source_.schema)),
                      schema_text_);
    for (SourceFile& file : LG_TRY(merger_->Merge(std::move(base), logs, blocks)))
      LG_TRY(AddFile(std::move(file), files[0]->path));
    return {};
  }

  Status ReadSchema() {
    if (schema_text_.empty()) return Invalid("the Hudi table records no schema");
    std::vector<Field>& fields = source_.schema.fields;
    fields = LG_TRY(ReadHudiSchema(schema_text_));
    std::vector<std::string> columns = Split(Property("hoodie.table.partition.fields"), ',');
    std::erase(columns, "");
    const std::string generator = AsciiLower(Property("hoodie.table.keygenerator.class") +
                                             Property("hoodie.table.keygenerator.type"));
    const auto is_derived = [](const std::string& name) {
      return name.contains(':') || name.contains('.');
    };
    if (!columns.empty() && (generator.contains("timestamp") || generator.contains("custom") ||
                             std::ranges::any_of(columns, is_derived))) {
      if (LacksPartitionColumns()) {
        return Unsupported("a Hudi table that derives its partitions from columns that it drops");
      }
      source_.notes.emplace_back("Hudi derives its partitions, so the table is not partitioned");
      columns.clear();
    }
    for (const std::string& name : columns) {
      if (FindNamed(fields, name) != nullptr || !LacksPartitionColumns()) continue;
      const auto created = ReadHudiSchema(Property("hoodie.table.create.schema"));
      const Field* field = created ? FindNamed(*created, name) : nullptr;
      fields.push_back(field ? *field : Field{kNoId, name, {iceberg::TypeId::kString}});
    }
    FillIds(fields);
    source_.layouts = {{fields}};
    for (const std::string& name : columns) LG_TRY(PartitionBy(source_, name));
    return {};
  }

  Result<iceberg::Partition> PartitionOf(std::string_view path) const {
    const size_t count = source_.partition_ids.size();
    iceberg::Partition partition;
    if (count == 0) return partition;
    const std::string folder(path.substr(0, path.rfind('/')));
    const std::vector<std::string> parts = count == 1 ? std::vector{folder} : Split(folder, '/');
    if (parts.size() != count) return Invalid("its folders are not the table's partitions");
    for (size_t i = 0; i < count; ++i) {
      const Field& field = *source_.schema.FindField(source_.partition_ids[i]);
      std::string text = parts[i];
      if (text.starts_with(field.name + '=')) text.erase(0, field.name.size() + 1);
      if (IsSet("hoodie.datasource.write.partitionpath.urlencode")) text = Unescape(text);
      partition.push_back(text == kHiveNull ? iceberg::Value()
                                            : LG_TRY(iceberg::ParseValue(text, field.type)));
    }
    return partition;
  }

  const Context& context_;
  const std::string& folder_;
  StringMap properties_;
  std::map<std::string, Commit> commits_;  // The completed commits, by instant.
  std::set<std::string> begun_;
  std::set<std::string> savepoints_;
  std::vector<GroupFile> listed_;
  std::map<std::string, GroupFile> newest_;  // Base files, by group.
  std::map<std::string, GroupFile> logs_;    // By path.
  std::vector<std::string> history_;         // The files of the archived timeline.
  std::optional<HudiMerger> merger_;  // Only a table with logs needs rules that are supported.
  std::set<std::string> replaced_;
  std::string schema_text_;
  Source source_;
};

}  // namespace

Result<Source> ReadHudi(const Context& context, const std::string& folder) {
  return HudiReader(context, folder).Read();
}

}  // namespace lakegate::interop::imports
