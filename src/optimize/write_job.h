#pragma once

#include <cstdint>

#include "optimize/context.h"
#include "state/jobs.h"

// A write job pins the files that a maintenance job writes, until a commit names them.
namespace lakegate::optimize {

// Begins a write job and notes it in `job`, after abandoning one that a crash has left there.
Status StartWriteJob(const Context& context, state::Job& job);

// Ends a write job that has not landed, which it then never can, and hands its files to the
// Collector. Does nothing to one that has landed.
Status AbandonWriteJob(const Context& context, int64_t table_id, int64_t instant_ms);

}  // namespace lakegate::optimize
