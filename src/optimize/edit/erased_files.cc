#include "optimize/edit/erased_files.h"

#include "cluster/cluster.h"
#include "datafile/parquet_reader.h"
#include "gc/collector.h"
#include "gc/deletion_filter.h"
#include "gc/losses.h"
#include "gc/past_versions.h"
#include "ingest/stage/stager.h"
#include "optimize/orphans.h"
#include "state/garbage.h"
#include "state/spares.h"
#include "storage/server_folders.h"
#include "storage/uri.h"

namespace lakegate::optimize {
namespace {

using state::Sql;
using storage::ObjectInfo;

constexpr int64_t kMaxManifestBytes = 256 * kMiB;
// Object stores round a file's time to seconds, and their clock may be ahead of ours.
constexpr int64_t kFileTimeSlackMs = 2 * kSecondMs;

std::string_view NameOf(std::string_view uri) { return uri.substr(uri.rfind('/') + 1); }

// Each level names files of the one before, and is judged once those have gone.
enum class Level { kFile, kManifest, kList };

Level LevelOf(std::string_view uri) {
  if (!uri.ends_with(".avro")) return Level::kFile;
  return NameOf(uri).starts_with("snap-") ? Level::kList : Level::kManifest;
}

class TraceSearch {
 public:
  TraceSearch(const Context& context, const Intake& intake, const table::TableVersion& table,
              const ErasureTarget& target, int64_t began_ms)
      : context_(context),
        intake_(intake),
        table_(table),
        target_(target),
        began_ms_(began_ms),
        folder_(storage::CanonicalUri(table.metadata.location)),
        needed_(context.manifests) {}

  Result<std::vector<KeptFile>> Run() {
    if (LG_TRY(context_.mirrors_are_restarting(table_.id)))
      return std::vector<KeptFile>{{folder_, "its mirrors have not been removed yet", true}};
    LG_TRY(intake_.collector.CollectAll(table_.id, needed_));
    LG_TRY(ReturnLoans());
    std::vector<ObjectInfo> strays;
    LG_TRY(context_.store().List(folder_, [&](const ObjectInfo& file) {
      if (!needed_.Contains(file.uri) && !storage::HasMirrorFolder(file.uri.substr(folder_.size())))
        strays.push_back(file);
      return context_.CheckRunning();
    }));
    const auto filter = LG_TRY(gc::DeletionFilter::Load(context_, table_.id, folder_,
                                                        gc::DeletionFilter::Search::kAllTables));
    std::vector<ObjectInfo> staged = strays;
    std::erase_if(staged, [&](const ObjectInfo& file) {
      return !file.uri.ends_with(".staged") || !IsOlder(file);
    });
    LG_TRY(DeleteStaged(filter, staged));
    for (const Level level : {Level::kFile, Level::kManifest, Level::kList}) {
      std::vector<std::string> traces;
      for (const ObjectInfo& file : strays) {
        if (LevelOf(file.uri) == level && LG_TRY(MayHoldErasedRows(file)))
          traces.push_back(file.uri);
      }
      LG_TRY(Delete(filter, std::move(traces)));
    }
    return std::move(kept_);
  }

 private:
  bool IsOlder(const ObjectInfo& file) const {
    return file.modified_ms < began_ms_ + kFileTimeSlackMs;
  }

  // The source of a clone can delete a file only once the clone has given it back.
  Status ReturnLoans() {
    auto uris = LG_TRY(
        context_.database().Read([&](Sql& sql) { return ListBorrowedFiles(sql, table_.id); }));
    LG_TRY(Refresh());
    std::erase_if(uris, [&](const std::string& uri) { return needed_.Contains(uri); });
    return context_.database().Write([&](Sql& sql) -> Status {
      for (const std::string& uri : uris) LG_TRY(ReturnBorrowedFile(sql, table_.id, uri));
      return {};
    });
  }

  // Takes in the commits since the last call.
  Status Refresh() {
    LG_TRY(needed_.Add(*LG_TRY(context_.committer.Head(table_.id))));
    return AddVersionsUntil(context_, table_.id, INT64_MAX, needed_);
  }

  // Whether it is a whole Parquet file whose columns only a name mapping could tell.
  bool HasUnknownColumns(const std::string& uri) const {
    if (table_.metadata.Property(iceberg::kNameMappingProperty)) return false;
    const auto opens = [&](const iceberg::NameMapping* mapping) {
      const auto object = context_.store().Open(uri);
      return object && datafile::ParquetReader::Open(*object, {.name_mapping = mapping});
    };
    const iceberg::NameMapping no_names;
    return !opens(nullptr) && opens(&no_names);
  }

  // A file that cannot be read may be one that an engine is still writing. If it is the server's
  // own, a crash has cut it short.
  Result<bool> MayHoldErasedRows(const ObjectInfo& file) {
    const bool is_older = IsOlder(file);
    const auto unless_unreadable = [&](Result<bool> holds) -> Result<bool> {
      if (holds || !gc::IsDamage(holds.error())) return holds;
      return !gc::InstantOf(file.uri).empty() && is_older;
    };
    if (file.uri.ends_with(".parquet")) {
      const iceberg::DataFile data{.path = file.uri, .spec_id = -1, .record_count = INT64_MAX};
      // The newest files may be those of rows that came after the erasure.
      if (!is_older && gc::InstantOf(file.uri).empty()) return false;
      if (gc::InstantOf(file.uri).empty() && HasUnknownColumns(file.uri)) {
        kept_.push_back({file.uri, "no snapshot names it, and it has no field ids"});
        return false;
      }
      for (const iceberg::Schema& schema : table_.metadata.schemas) {
        const bool is_current = &schema == &table_.metadata.schema();
        if (!is_current && target_.HasItsFieldsIn(schema)) continue;
        if (LG_TRY(unless_unreadable(
                target_.Find({{.file = data}}, is_current ? nullptr : &schema)
                    .transform([](const auto& rows) { return !rows.isEmpty(); })))) {
          return true;
        }
      }
      return false;
    }
    // An old summary may count the files of a partition under the partition's value.
    if (const auto version = gc::VersionOf(file.uri)) {
      const auto& log = table_.metadata.metadata_log;
      return version < gc::VersionOf(log.empty() ? table_.metadata_location : log.front().file);
    }
    if (!is_older) return false;
    if (NameOf(file.uri).starts_with("partition-stats-")) return true;
    const bool is_data = !storage::IsWithin(file.uri, storage::CanonicalUri(table::MetadataFolder(
                                                          folder_, table_.metadata.properties)));
    if (file.uri.ends_with(".orc") || (is_data && file.uri.ends_with(".avro"))) {
      kept_.push_back({file.uri, "no snapshot names it, and the server cannot read its format"});
      return false;
    }
    return file.uri.ends_with(".avro") ? unless_unreadable(HasErasedBounds(file)) : false;
  }

  // The bounds in a manifest list are partitions' values, which only a filter on them can erase.
  Result<bool> HasErasedBounds(const ObjectInfo& file) {
    // The server's own commits have no pin. A recent manifest may be one of theirs, unless what it
    // names has gone.
    const auto is_dead = [&](const std::string& uri) {
      return !needed_.Contains(uri) &&
             (file.modified_ms < began_ms_ - kFileTimeSlackMs ||
              FailedWith(context_.store().Open(uri), ErrorKind::kNotFound));
    };
    const std::string bytes = LG_TRY(context_.store().Get(file.uri, kMaxManifestBytes));
    if (const auto list = iceberg::DecodeManifestList(bytes)) {
      return std::ranges::any_of(*list, [&](const iceberg::ManifestFile& manifest) {
        return manifest.partitions && !manifest.partitions->empty() && is_dead(manifest.path);
      });
    }
    return std::ranges::any_of(LG_TRY(iceberg::DecodeManifest(bytes, -1)), [&](const auto& entry) {
      return target_.MayBeIn(entry.file) && is_dead(entry.file.path);
    });
  }

  // An object without a ticket has been published, unless its request is still under way.
  Status DeleteStaged(const gc::DeletionFilter& filter, std::span<const ObjectInfo> objects) {
    // This node's requests are waited for. Another node's are given time.
    if (!objects.empty()) intake_.stager.Pause(table_.id).reset();
    const int64_t settled_ms =
        context_.env().cluster.HasPeers() ? context_.NowMs() - kMinOrphanAgeMs : INT64_MAX;
    std::set<std::string> ticketed;
    std::vector<state::Spare> spares;
    LG_TRY(context_.database().Read([&](Sql& sql) -> Status {
      ticketed.insert_range(LG_TRY(ListStagedUris(sql, table_.id)) |
                            std::views::transform(storage::CanonicalUri));
      spares = LG_TRY(ListSpares(sql, table_.id));
      return {};
    }));
    auto deletable =
        objects | std::views::transform(&ObjectInfo::uri) | std::ranges::to<std::vector>();
    LG_TRY(filter.KeepDeletable(deletable));
    std::ranges::sort(deletable);
    for (const ObjectInfo& object : objects) {
      if (ticketed.contains(object.uri)) {
        if (object.modified_ms < began_ms_ - kFileTimeSlackMs)
          kept_.push_back({object.uri, "it belongs to a transaction that has not ended"});
      } else if (!std::ranges::binary_search(deletable, object.uri)) {
        continue;  // It is another table's.
      } else if (object.modified_ms > settled_ms) {
        kept_.push_back({object.uri, "another node may be staging it", true});
      } else {
        LG_TRY(context_.store().Delete(object.uri));
      }
    }
    for (const state::Spare& spare : spares) {
      if (!ticketed.contains(storage::CanonicalUri(spare.original)))
        kept_.push_back({spare.uri, "it is a spare copy of staged rows", true});
    }
    return {};
  }

  // An engine may be about to commit one of the files, so each is barred before the last look.
  Status Delete(const gc::DeletionFilter& filter, std::vector<std::string> uris) {
    if (uris.empty()) return {};
    // In a folder that is known by two paths, a file that the table needs looks like a stray.
    gc::LiveFiles namesakes(context_.manifests, gc::LiveFiles::Match::kName);
    LG_TRY(namesakes.Add(table_));
    const std::vector<std::string> found = uris;
    std::erase_if(uris, [&](const std::string& uri) { return namesakes.Contains(uri); });
    LG_TRY(filter.KeepDeletable(uris));
    const std::set<std::string> deletable(uris.begin(), uris.end());
    LG_TRY(context_.database().Write([&](Sql& sql) -> Status {
      sql.QueueFor(table_.id);
      for (const std::string& uri : uris)
        LG_TRY(BarFile(sql, table_.id, uri, context_.NowMs() + kDefaultOrphanAgeMs));
      return {};
    }));
    LG_TRY(Refresh());
    for (const std::string& uri : found) {
      if (needed_.Contains(uri)) {
        LG_TRY(context_.database().Write([&](Sql& sql) { return ForgetDeadFile(sql, uri); }));
      } else if (deletable.contains(uri)) {
        LG_TRY(context_.store().Delete(uri));
      } else if (LG_TRY(context_.database().Read(
                     [&](Sql& sql) { return IsBorrowedByAnother(sql, table_.id, uri); }))) {
        kept_.push_back({uri, "another table uses it"});
      } else if (gc::InstantOf(uri) <= gc::InstantText(began_ms_)) {
        kept_.push_back({uri, "a write that has not ended, or another table, uses it"});
      }
    }
    return {};
  }

  const Context& context_;
  const Intake& intake_;
  const table::TableVersion& table_;
  const ErasureTarget& target_;
  const int64_t began_ms_;
  const std::string folder_;
  gc::LiveFiles needed_;
  std::vector<KeptFile> kept_;
};

}  // namespace

Result<std::vector<KeptFile>> DeleteErasedFiles(const Context& context, const Intake& intake,
                                                const table::TableVersion& table,
                                                const ErasureTarget& target, int64_t began_ms) {
  return TraceSearch(context, intake, table, target, began_ms).Run();
}

}  // namespace lakegate::optimize
