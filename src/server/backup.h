#pragma once

#include <string>
#include <vector>

#include "base/byte_stream.h"
#include "base/file_descriptor.h"
#include "server/options.h"
#include "storage/object_store.h"

// Backups of the state, which are taken while servers run; see docs/reference/state.md.
//
// Beside the state, a backup holds each table's metadata and its staged objects, which a busy table
// deletes within seconds. Its attachment "backup" is JSON with "version": 1.
namespace lakegate::server {

inline constexpr std::string_view kBackupFileName = "lakegate.db";

// Gives an unnamed file. The locations in `options` must be absolute.
Result<FileDescriptor> MakeBackup(const Options& options, storage::ObjectStore& store);
Status SendBackup(const FileDescriptor& backup, ByteSink& sink);

}  // namespace lakegate::server
