#include "sources/replica/table_reader.h"

#include <future>

#include "base/guarded.h"

namespace lakegate::sources::replica {

Status ReadTable(Snapshot& snapshot, const SourceTable& source,
                 const std::vector<iceberg::Field>& fields, int rescued_id, const TakeBatch& take) {
  const std::vector<std::string> parts = LG_TRY(snapshot.Divide(source));
  const auto read = [&](size_t reader) -> Status {
    const auto builder = LG_TRY(RowBuilder::Make(fields, rescued_id));
    LG_TRY(snapshot.Read(reader, source, parts[reader], [&](Row row) -> Status {
      if (row.size() != fields.size())
        return Fail(ErrorKind::kUnavailable, "a row has other columns than its table");
      builder->Add(row);
      return builder->size_bytes() < kBatchBytes ? Status()
                                                 : take(reader, *builder, builder->Take());
    }));
    return builder->rows() == 0 ? Status() : take(reader, *builder, builder->Take());
  };
  std::vector<std::future<Status>> readers;
  readers.reserve(parts.size());
  for (size_t i = 0; i < parts.size(); ++i)
    readers.push_back(
        std::async(std::launch::async, [&read, i] { return Guarded([&] { return read(i); }); }));
  for (auto& reader : readers) LG_TRY(reader.get());
  return {};
}

}  // namespace lakegate::sources::replica
