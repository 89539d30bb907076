#include "storage/object_store.h"

namespace lakegate::storage {

Status ObjectStore::Put(std::string_view uri, std::string_view bytes) {
  const auto writer = LG_TRY(Create(uri));
  LG_TRY(writer->Write(bytes));
  return writer->Finish();
}

Result<std::string> ObjectStore::Get(std::string_view uri, int64_t max_bytes) {
  const auto reader = LG_TRY(Open(uri));
  if (reader->size() > max_bytes) {
    return Fail(ErrorKind::kTooLarge, "{} is larger than {}", uri, FormatSize(max_bytes));
  }
  std::string bytes(reader->size(), '\0');
  LG_TRY(reader->ReadAt(0, bytes));
  return bytes;
}

}  // namespace lakegate::storage
