#pragma once

#include <cstdint>
#include <memory>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "decode/findings.h"
#include "decode/plan.h"
#include "decode/shape.h"
#include "decode/text_options.h"

// Arrow data from a client, whose fields are known by name.
namespace lakegate::decode {

// Brings a valid batch into the plan's Arrow form. It refuses any value that would change, except
// for times that the policy lets it cut. Errors count rows on from `rows_before`.
Result<std::shared_ptr<arrow::RecordBatch>> Conform(const arrow::RecordBatch& batch,
                                                    const Plan& plan, const TextOptions& options,
                                                    int64_t rows_before, Findings& findings,
                                                    arrow::MemoryPool* pool);

// Whether a column of this type may have values that only rescuing or widening would let in.
bool MayNeedRescue(const arrow::Field& field, const Node& parent, const RowPolicy& policy);

}  // namespace lakegate::decode
