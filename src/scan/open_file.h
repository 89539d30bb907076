#pragma once

#include <memory>

#include "base/result.h"
#include "datafile/parquet_reader.h"
#include "iceberg/data_file.h"
#include "storage/object_store.h"

namespace lakegate::scan {

// Fails with kUnprocessable for ORC, Avro and encrypted files.
inline Status CheckReadable(const iceberg::DataFile& file) {
  if (file.key_metadata && !file.key_metadata->empty()) {
    return Fail(ErrorKind::kUnprocessable, "{} is encrypted; read this table with an engine",
                file.path);
  }
  if (file.format == "PARQUET" || file.is_deletion_vector()) return {};
  return Fail(ErrorKind::kUnprocessable,
              "{} is in {} format and Lakegate reads only Parquet; read this table with an "
              "engine, or rewrite its files as Parquet",
              file.path, file.format);
}

// A file that a snapshot names is never merely "not found".
inline Result<std::shared_ptr<storage::ObjectReader>> OpenObject(storage::ObjectStore& store,
                                                                 const iceberg::DataFile& file) {
  LG_TRY(CheckReadable(file));
  auto object = store.Open(file.path);
  if (!FailedWith(object, ErrorKind::kNotFound)) return object;
  return Fail(ErrorKind::kCorrupt,
              "{} is missing; if its snapshot has expired since the read began, read again, and "
              "otherwise run `lakegate verify`",
              file.path);
}

inline Result<std::unique_ptr<datafile::ParquetReader>> OpenParquet(
    storage::ObjectStore& store, const iceberg::DataFile& file,
    const datafile::ParquetReadOptions& options) {
  return WithContext(datafile::ParquetReader::Open(LG_TRY(OpenObject(store, file)), options),
                     file.path);
}

}  // namespace lakegate::scan
