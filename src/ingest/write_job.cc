#include "ingest/write_job.h"

#include "state/files.h"

namespace lakegate::ingest {

WriteJob::~WriteJob() {
  if (kept_ || instant_ms_ == 0) return;
  // What stays behind is an orphan, which maintenance removes.
  for (const std::string& path : paths_) std::ignore = env_.store.Delete(path);
  std::ignore = env_.database.Write(
      [&](state::Sql& sql) { return EndWriteJob(sql, table_id_, instant_ms_); });
}

Result<std::unique_ptr<datafile::TableWriter>> WriteJob::OpenWriter(
    const commit::TableVersion& table) {
  if (instant_ms_ == 0) {
    table_id_ = table.id;
    Result<int64_t> begun = env_.database.Write(
        [&](state::Sql& sql) { return BeginWriteJob(sql, table.id, env_.clock.NowMs()); });
    // A pin with no files changes nothing that a user can see.
    if (FailedWith(begun, ErrorKind::kUnknownOutcome)) begun.error().kind = ErrorKind::kUnavailable;
    instant_ms_ = LG_TRY(std::move(begun));
  }
  return datafile::TableWriter::Open(env_.store, env_.random, cpu_, table.metadata,
                                     table.metadata.schema(),
                                     {.instant_ms = instant_ms_,
                                      .memory_bytes = memory_bytes_,
                                      .spool_directory = env_.spool_directory,
                                      .io = &env_.io});
}

Result<std::vector<iceberg::DataFile>> WriteJob::Finish(datafile::TableWriter& writer) {
  std::vector<iceberg::DataFile> files = LG_TRY(writer.Finish());
  for (const iceberg::DataFile& file : files) paths_.push_back(file.path);
  return files;
}

}  // namespace lakegate::ingest
