#pragma once

#include <memory>
#include <vector>

#include "storage/remote/remote_store.h"
#include "storage/remote/settings.h"

namespace lakegate::storage {

// Objects beneath the roots, and nowhere else. Opening sends no request.
Result<std::unique_ptr<ObjectStore>> OpenS3Store(const S3Settings& settings,
                                                 std::vector<RemoteName> roots, UploadSpace& space);

}  // namespace lakegate::storage
