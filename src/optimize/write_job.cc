#include "optimize/write_job.h"

#include "datafile/instant.h"
#include "state/files.h"

namespace lakegate::optimize {

Status StartWriteJob(const Context& context, state::Job& job) {
  if (job.instant_ms != 0) LG_TRY(AbandonWriteJob(context, job.table_id, job.instant_ms));
  // On a copy, since an instant that is rolled back goes to the table's next writer.
  state::Job started = job;
  LG_TRY(context.database().Write([&](state::Sql& sql) -> Status {
    started.instant_ms = LG_TRY(BeginWriteJob(sql, job.table_id, context.NowMs()));
    started.updated_ms = context.NowMs();
    return UpdateJob(sql, started, job.runner);
  }));
  job = std::move(started);
  return {};
}

Status AbandonWriteJob(const Context& context, int64_t table_id, int64_t instant_ms) {
  const Status ended = context.database().Write(
      [&](state::Sql& sql) { return EndWriteJob(sql, table_id, instant_ms); });
  if (!ended) return ended.error().kind == ErrorKind::kConflict ? Status() : ended;
  const table::TablePtr head = LG_TRY(context.committer.Head(table_id));
  const std::string instant = gc::InstantText(instant_ms);
  std::vector<std::string> uris;
  LG_TRY(context.store().List(head->metadata.location, [&](const storage::ObjectInfo& file) {
    if (gc::InstantOf(file.uri) == instant) uris.push_back(file.uri);
    return Status();
  }));
  return context.database().Write([&](state::Sql& sql) -> Status {
    for (const std::string& uri : uris)
      LG_TRY(RecordDeadFile(sql, table_id, uri, context.NowMs(), /*asked=*/true));
    return {};
  });
}

}  // namespace lakegate::optimize
