#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/result.h"
#include "base/units.h"
#include "codec/avro/decoder.h"
#include "codec/avro/schema.h"

namespace lakegate::avro {

// Calls `read` for each record of an object container file with the null, deflate, snappy or
// zstandard codec. Faults of the file are kCorrupt.
Status ReadContainer(std::string_view file,
                     const std::function<Status(Decoder&, const Node& record)>& read);

// A value from a container file's header. Empty if there is none.
std::string_view HeaderValue(std::string_view file, std::string_view key);

// Unpacks a gzip file, such as a compressed metadata.json.
Result<std::string> Gunzip(std::string_view file, int64_t max_bytes);

// zlib's checksum, as on a snappy block or a deletion vector.
uint32_t Crc32(std::string_view bytes);

// A container file that holds `count` encoded records.
std::string WriteContainer(std::string_view schema, const StringMap& metadata,
                           std::string_view records, int64_t count);

}  // namespace lakegate::avro
