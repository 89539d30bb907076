#include "api/flight/put.h"

#include <arrow/buffer.h>
#include <arrow/util/byte_size.h>

#include "api/flight/pass.h"
#include "api/flight/request.h"
#include "api/ingest_options.h"
#include "api/parameters.h"
#include "base/log_context.h"
#include "datafile/arrow_result.h"
#include "ingest/batch_stream.h"
#include "server/lake.h"

namespace lakegate::api {
namespace {

namespace flight = arrow::flight;
using datafile::FromArrow;

// Each takes three threads, and holds what gRPC has read ahead.
constexpr int64_t kMinStreams = 16;
constexpr int64_t kMaxStreams = 256;
constexpr int64_t kBytesPerStream = 16 * kMiB;
constexpr int64_t kMaxReadAheadBytes = 4 * kMiB;
constexpr int64_t kAdmissionWaitMs = kMinuteMs;
constexpr size_t kMaxUnreadReplies = 10'000;
constexpr int64_t kFlushWaitMs = kSecondMs;
constexpr int64_t kPaceStepMs = 100;

// The metadata stream. Writing it blocks while the client does not read, and many clients never do
// before they close, so it has a thread of its own.
class Replies {
 public:
  explicit Replies(flight::FlightMetadataWriter& writer)
      : thread_([this, &writer] { WriteAll(writer); }) {}
  ~Replies() { Close(0); }

  void Acknowledge(int64_t sequence, const ingest::Acknowledgement& accepted) {
    const std::lock_guard lock(mutex_);
    if (unread_.size() < kMaxUnreadReplies) unread_.push_back({.duplicate = true});
    Reply& reply = unread_.back();
    reply.sequence = sequence;
    reply.rows += accepted.rows;
    reply.tally.Add(accepted.tally);
    reply.dead_letters += accepted.dead_letters;
    reply.duplicate = reply.duplicate && accepted.duplicate;
    changed_.notify_all();
  }

  // The last message. Only the first call counts.
  void End(const Json& json) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(closed_, true)) last_ = ToText(json);
    changed_.notify_all();
  }

  // Whether all has been written within the wait.
  bool Close(int64_t wait_ms) {
    std::unique_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
    return changed_.wait_until(lock, DeadlineIn(wait_ms), [&] { return written_; });
  }

 private:
  struct Reply {
    int64_t sequence = 0;
    int64_t rows = 0;
    int64_t dead_letters = 0;
    bool duplicate = false;
    decode::Tally tally;
  };

  void WriteAll(flight::FlightMetadataWriter& writer) {
    std::unique_lock lock(mutex_);
    // A write fails only if the client has gone, which the reader learns too.
    const auto write = [&](const std::string& text) {
      lock.unlock();
      std::ignore = writer.WriteMetadata(arrow::Buffer(text));
      lock.lock();
    };
    while (true) {
      changed_.wait(lock, [&] { return closed_ || !unread_.empty(); });
      if (unread_.empty()) break;
      const Reply reply = unread_.front();
      unread_.pop_front();
      Json json = {{"sequence", reply.sequence},
                   {"rows", reply.rows},
                   {"duplicate", reply.duplicate},
                   {"dead-letters", reply.dead_letters}};
      ReportTally(reply.tally, json);
      write(ToText(json));
    }
    if (!last_.empty()) write(last_);
    written_ = true;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Reply> unread_;
  std::string last_;
  bool closed_ = false;
  bool written_ = false;
  std::jthread thread_;
};

Json ErrorReply(const Error& error) { return {{"error", {{"message", error.message}}}}; }

Result<PutRequest> PutRequestOf(const flight::ServerCallContext& call,
                                const flight::FlightDescriptor& descriptor) {
  PutRequest request = descriptor.type == flight::FlightDescriptor::PATH
                           ? PutRequest{LG_TRY(RequestFromPath(descriptor.path)).table}
                           : LG_TRY(PutFromJson(descriptor.cmd));
  constexpr std::string_view kPrefix = "lakegate-";
  for (const auto& [name, value] : call.incoming_headers()) {
    if (!name.starts_with(kPrefix)) continue;
    if (!request.options.emplace(name.substr(kPrefix.size()), value).second)
      return Invalid("{} is given twice", name.substr(kPrefix.size()));
  }
  return request;
}

Result<ingest::Sender> TakeSender(StringMap& options) {
  const std::string producer = TakeOption(options, "producer").value_or("");
  const std::string sequence = TakeOption(options, "sequence").value_or("");
  ingest::Sender sender = LG_TRY(ingest::Sender::Parse(producer, sequence, ""));
  if (sender.producer.empty()) sender.sequence = 1;
  return sender;
}

// Holds one stream to its limits, which may change while it lasts.
class StreamLimits {
 public:
  StreamLimits(access::Limiter& limiter, const flight::ServerCallContext& call,
               std::string principal, catalog::Namespace space)
      : limiter_(limiter),
        call_(call),
        principal_(std::move(principal)),
        space_(std::move(space)) {}

  Status Admit() const {
    const access::Meters meters = Find();
    std::optional<access::Refusal> refusal = meters.Admit(/*has_body=*/true);
    if (!refusal) refusal = meters.RefuseGrowth();
    return refusal ? Refuse(call_, *refusal) : Status();
  }

  // A stream that is too fast is slowed down, since refusing a batch would end it.
  Status Pace(const arrow::RecordBatch& batch) const {
    while (true) {
      const access::Meters meters = Find();
      if (meters.empty()) return {};
      if (const auto refusal = meters.RefuseGrowth()) return Refuse(call_, *refusal);
      const int64_t wait_ms = meters.BodyWaitMs();
      if (wait_ms == 0) {
        meters.CountBytes(arrow::util::TotalBufferSize(batch));
        return {};
      }
      if (call_.is_cancelled()) return Fail(ErrorKind::kOverloaded, "the call was cancelled");
      std::this_thread::sleep_until(DeadlineIn(std::min(wait_ms, kPaceStepMs)));
    }
  }

 private:
  access::Meters Find() const { return limiter_.Find(principal_, {&space_, 1}); }

  access::Limiter& limiter_;
  const flight::ServerCallContext& call_;
  const std::string principal_;
  const catalog::Namespace space_;
};

Status PushAll(flight::FlightMessageReader& reader, ReceiveBudget::Claim& claim,
               ingest::BatchStream& stream, const StreamLimits& limits,
               const std::function<Status()>& check_access) {
  while (true) {
    flight::FlightStreamChunk chunk = LG_TRY(FromArrow(reader.Next(), ErrorKind::kInvalid));
    if (!chunk.data && !chunk.app_metadata) return {};
    if (chunk.data) LG_TRY(limits.Pace(*chunk.data));
    LG_TRY(check_access());
    if (!chunk.data) continue;
    claim.Arrived(arrow::util::TotalBufferSize(*chunk.data));
    const bool has_metadata = chunk.app_metadata && chunk.app_metadata->size() > 0;
    LG_TRY(stream.Push(*chunk.data, /*must_copy=*/has_metadata));
  }
}

Status Put(server::Lake& lake, MemoryBudget& memory, ReceiveBudget& receiving,
           access::Limiter& limiter, const flight::ServerCallContext& call, Pass& pass,
           PutRequest request, flight::FlightMessageReader& reader, Replies& replies) {
  bool keeps_dead_letters = false;
  const auto check_access = [&]() -> Status {
    LG_TRY(pass.Authenticate());
    if (keeps_dead_letters)
      LG_TRY(pass.Require(access::Level::kWrite, ingest::DeadLetterTableOf(request.table)));
    return pass.Require(access::Level::kWrite, request.table);
  };
  LG_TRY(check_access());
  const std::string principal = pass.caller().name();
  const RequestScope scope({.id = RequestScope::Current().id, .principal = principal});
  const StreamLimits limits(limiter, call, principal, request.table.space);
  LG_TRY(limits.Admit());
  const ingest::Sender sender = LG_TRY(TakeSender(request.options));
  IngestOptions options =
      LG_TRY(TakeIngestOptions(lake, pass.caller(), request.table, sender, request.options));
  keeps_dead_letters = options.source.keeps_dead_letters;
  options.source.name = "flight";
  ReceiveBudget::Claim claim(receiving);
  LG_TRY(claim.Admit(kAdmissionWaitMs, [&] { return call.is_cancelled(); }));
  ingest::BatchStream stream(
      lake.gateway(), memory, {request.table, options.terms, options.source, request.options},
      LG_TRY(FromArrow(reader.GetSchema(), ErrorKind::kInvalid)),
      [&](int64_t sequence, const Result<ingest::Acknowledgement>& accepted) {
        if (accepted) pass.Record(principal, request.table, access::Outcome::kDone);
        // The call cannot end while it waits for a batch, and its client may be waiting for this.
        accepted ? replies.Acknowledge(sequence, *accepted)
                 : replies.End(ErrorReply(accepted.error()));
      });
  Status pushed = PushAll(reader, claim, stream, limits, check_access);
  const ingest::Acknowledgement total = LG_TRY(stream.Finish());
  if (pushed && options.waits_until_visible) {
    Json reply = Json::object();
    ReportVisibility(lake, request.table, total, reply);
    replies.End(reply);
  }
  return pushed;
}

}  // namespace

Puts::Puts(server::Lake& lake, access::Limiter& limiter)
    : lake_(lake),
      limiter_(limiter),
      max_streams_(std::clamp(lake.options().memory_limit_bytes / kBytesPerStream, kMinStreams,
                              kMaxStreams)),
      memory_(std::min(lake.options().memory_limit_bytes / 8, kGiB)),
      receiving_(lake.options().memory_limit_bytes / 2) {}

int64_t Puts::read_ahead_bytes() const {
  return std::min(lake_.options().memory_limit_bytes / 8 / max_streams_, kMaxReadAheadBytes);
}

Status Puts::Serve(const flight::ServerCallContext& call, Pass& pass,
                   flight::FlightMessageReader& reader, flight::FlightMetadataWriter& writer) {
  const int streams = ++streams_;
  const std::shared_ptr<void> counted(nullptr, [this](void*) { --streams_; });
  if (streams > max_streams_)
    return Fail(ErrorKind::kOverloaded, "{} streams are being put already", max_streams_);

  PutRequest request = LG_TRY(PutRequestOf(call, reader.descriptor()));
  Replies replies(writer);
  Status status =
      Put(lake_, memory_, receiving_, limiter_, call, pass, std::move(request), reader, replies);
  if (status) return status;
  replies.End(ErrorReply(status.error()));
  // A client that is blocked in writing reads no reply until its batches have been taken.
  for (int64_t wait_ms = kFlushWaitMs; !replies.Close(wait_ms); wait_ms = 0) {
    const auto chunk = reader.Next();
    if (!chunk.ok() || (!chunk->data && !chunk->app_metadata)) break;
  }
  return status;
}

}  // namespace lakegate::api
