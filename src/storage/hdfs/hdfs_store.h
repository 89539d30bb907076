#pragma once

#include <memory>
#include <vector>

#include "storage/remote/remote_store.h"
#include "storage/remote/settings.h"

namespace lakegate::storage {

// Files beneath the roots, and nowhere else. Opening sends no request.
Result<std::unique_ptr<ObjectStore>> OpenHdfsStore(const HdfsSettings& settings,
                                                   std::vector<RemoteName> roots,
                                                   UploadSpace& space);

}  // namespace lakegate::storage
