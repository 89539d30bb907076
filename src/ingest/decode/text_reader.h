#pragma once

#include <memory>

#include "ingest/decode/body_reader.h"
#include "ingest/decode/body_source.h"
#include "ingest/decode/text_format.h"

namespace lakegate::ingest {

// `size_bytes` is the body's size, or a guess that is too high.
Result<std::unique_ptr<BodyReader>> OpenTextReader(std::unique_ptr<BodySource> body,
                                                   int64_t size_bytes,
                                                   std::unique_ptr<TextFormat> format,
                                                   const DecodeResources& resources,
                                                   RowPolicy policy);

}  // namespace lakegate::ingest
