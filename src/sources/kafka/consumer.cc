#include "sources/kafka/consumer.h"

#include <cstring>

#include "base/guarded.h"
#include "base/log.h"
#include "base/text.h"
#include "sources/kafka/positions.h"
#include "sources/sleep.h"

namespace lakegate::sources::kafka {
namespace {

constexpr const char* kQueueProperty = "queued.max.messages.kbytes";
constexpr int kPollWaitMs = 100;
constexpr int kMessagesPerPoll = 4096;
constexpr int64_t kControlEveryMs = 250;
constexpr int64_t kLookForTopicsMs = kSecondMs;
constexpr int64_t kFirstPauseMs = 50;
constexpr int64_t kLongestPauseMs = 5 * kSecondMs;

}  // namespace

Consumer::Report Consumer::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

void Consumer::BackOff(const Error& error, const std::stop_token& stop) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(report_.trouble, error.message) != error.message)
      LogWarning("source {} will try again: {}", feed_.config.name, error.message);
  }
  pause_ms_ = std::clamp(2 * pause_ms_, kFirstPauseMs, kLongestPauseMs);
  Sleep(pause_ms_, stop);
}

void Consumer::NoteProgress() {
  pause_ms_ = 0;
  const std::lock_guard lock(mutex_);
  report_.trouble.clear();
}

void Consumer::Run(const std::stop_token& stop) {
  const std::string& name = feed_.config.name;
  while (!stop.stop_requested()) {
    Status status = Guarded([&] { return TakePart(stop); });
    ClearBatch();
    positions_.clear();
    subscription_.clear();
    client_ = nullptr;  // Rebalance sees it null while the client leaves the group.
    if (FailedWith(status, ErrorKind::kInvalid)) {
      const std::string reason = Printable(status.error().message);
      LogError("source {} has stopped: {}", name, reason);
      status = feed_.database().Write([&](state::Sql& sql) -> Status {
        // A seek since then may have been the remedy.
        if (LG_TRY(feed_.ControlIn(sql)).revision != revision_) return {};
        return StopSource(sql, name, reason);
      });
    }
    if (!status) {
      BackOff(status.error(), stop);
      continue;
    }
    NoteProgress();
    Sleep(kControlEveryMs, stop);
  }
}

Status Consumer::TakePart(const std::stop_token& stop) {
  if (!LG_TRY(feed_.ReadControl()).running()) return {};
  LG_TRY(ApplyStart(feed_));
  revision_ = LG_TRY(feed_.ReadControl()).revision;
  assignment_ = revocation_ = {};
  subscribe_at_ = {};
  sizes_ = feed_.memory.sizes();
  // The source's own property comes first.
  StringMap queue;
  if (!feed_.config.properties.contains(kQueueProperty))
    queue[kQueueProperty] = std::to_string(sizes_.queue_bytes / kKiB);
  auto opened =
      Client::Open(feed_.config, member_, std::bind_front(&Consumer::Rebalance, this), queue);
  // The source was opened with the same properties, so the trouble is this machine's, and may pass.
  if (!opened) return Fail(ErrorKind::kUnavailable, "{}", opened.error().message);
  client_ = *std::move(opened);
  handle_ = client_->get();
  return Consume(stop);
}

Status Consumer::Consume(const std::stop_token& stop) {
  for (Deadline control_at; !stop.stop_requested();) {
    if (HasPassed(control_at)) {
      const state::SourceControl control = LG_TRY(feed_.ReadControl());
      if (!control.running()) return {};
      // Sources were added, and only a new client can have a shorter queue.
      if (feed_.memory.sizes().queue_bytes * 3 < sizes_.queue_bytes * 2) return {};
      if (std::exchange(revision_, control.revision) != control.revision) LG_TRY(Rewind());
      control_at = DeadlineIn(kControlEveryMs);
    }
    if (HoldBack(stop)) continue;
    Status status = Advance();
    LG_TRY(assignment_);
    if (status) continue;
    if (status.error().kind == ErrorKind::kInvalid ||
        rd_kafka_fatal_error(handle_, nullptr, 0) != 0)
      return status;
    ClearBatch();
    BackOff(status.error(), stop);
    LG_TRY(Rewind());
    control_at = {};
  }
  return {};
}

// The records wait in Kafka. After a long hold the group has dropped this member, whose next poll
// fails, and which then joins again at the stored offsets.
bool Consumer::HoldBack(const std::stop_token& stop) {
  if (flush_at_ != Deadline::max()) return false;
  const access::Meters meters = feed_.meters();
  const std::optional<std::string> why_full = meters.WhyFull();
  if (std::exchange(was_full_, why_full.has_value()) && !why_full) NoteProgress();
  if (why_full) {
    BackOff({ErrorKind::kOverloaded, *why_full}, stop);
    return true;
  }
  const int64_t wait_ms = meters.BodyWaitMs();
  if (wait_ms > 0) Sleep(std::min(wait_ms, kControlEveryMs), stop);
  return wait_ms > 0;
}

Status Consumer::Advance() {
  if (HasPassed(subscribe_at_)) LG_TRY(Subscribe());
  LG_TRY(Poll());
  return IsFull() || HasPassed(flush_at_) ? Flush() : Status();
}

// Names only topics that exist, so that a missing one cannot hold up the others.
Status Consumer::Subscribe() {
  const Result<Topics> topics = feed_.cluster->FindTopics();
  subscribe_at_ = DeadlineIn(kLookForTopicsMs);
  // Reading goes on. Whoever asks for the source's state gets the same error.
  if (!topics) return {};
  LG_TRY(CheckNotReplaced(*topics));
  const auto names = std::views::keys(*topics) | std::ranges::to<std::set<std::string>>();
  if (names != subscription_) {
    Offsets wanted;
    for (const std::string& name : names) wanted[{name, RD_KAFKA_PARTITION_UA}] = 0;
    LG_TRY(client_->Check(names.empty() ? rd_kafka_unsubscribe(handle_)
                                        : rd_kafka_subscribe(handle_, ToList(wanted).get()),
                          "subscribe"));
    subscription_ = names;
  }
  if (names.empty()) {
    NoteProgress();
  } else {
    const int64_t every_ms = client_->IntegerProperty("topic.metadata.refresh.interval.ms");
    subscribe_at_ = std::max(subscribe_at_, DeadlineIn(every_ms));
  }
  return {};
}

void Consumer::Rebalance(bool assigned, rd_kafka_topic_partition_list_t& list) {
  const bool is_closing = client_ == nullptr;
  if (assigned) {
    Status status = is_closing ? Status() : Guarded([&] { return Assign(list); });
    if (!status) assignment_ = std::move(status);
  } else {
    if (!is_closing && revocation_) revocation_ = Guarded([&] { return Flush(); });
    ClearBatch();
    for (const rd_kafka_topic_partition_t& item : std::span(list.elems, list.cnt))
      positions_.erase({item.topic, item.partition});
  }
  // librdkafka waits for an answer in any case. A partition without a position is not read.
  const PartitionList none = ToList(Offsets());
  const auto* given = assigned && (is_closing || !assignment_) ? none.get() : &list;
  const char* protocol = rd_kafka_rebalance_protocol(handle_);
  rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
  if (protocol != nullptr && std::string_view(protocol) == "COOPERATIVE") {
    const Owned<rd_kafka_error_t, rd_kafka_error_destroy> error(
        assigned ? rd_kafka_incremental_assign(handle_, given)
                 : rd_kafka_incremental_unassign(handle_, given));
    code = rd_kafka_error_code(error.get());
  } else {
    code = rd_kafka_assign(handle_, assigned ? given : nullptr);
  }
  if (!is_closing && assignment_) assignment_ = client_->Check(code, "follow the group");
  const std::lock_guard lock(mutex_);
  report_.partitions = std::views::keys(positions_) | std::ranges::to<std::set>();
}

Status Consumer::Assign(rd_kafka_topic_partition_list_t& list) {
  const std::span items(list.elems, list.cnt);
  state::SourceOffsets offsets = LG_TRY(feed_.ReadOffsets());
  std::set<std::string> grown;
  for (const rd_kafka_topic_partition_t& item : items) {
    if (!offsets.contains({item.topic, item.partition})) grown.insert(item.topic);
  }
  if (!grown.empty()) {
    const auto first = LG_TRY(feed_.cluster->Locate(LG_TRY(feed_.cluster->Describe(grown)), {}));
    LG_TRY(feed_.database().Write([&](state::Sql& sql) -> Status {
      LG_TRY(feed_.ControlIn(sql));
      return AddOffsets(sql, feed_.config.name, first);
    }));
    offsets = LG_TRY(feed_.ReadOffsets());
  }
  for (rd_kafka_topic_partition_t& item : items) {
    const auto found = offsets.find({item.topic, item.partition});
    if (found == offsets.end()) {
      return Fail(ErrorKind::kUnavailable, "Kafka does not list partition {} of topic {}",
                  item.partition, item.topic);
    }
    item.offset = found->second.next;
    positions_[found->first] = {found->second, found->second, found->second.epoch < 0};
  }
  if (positions_.empty()) NoteProgress();
  return {};
}

bool Consumer::IsFull() const { return size_bytes_ >= sizes_.batch_bytes(); }

Status Consumer::Poll() {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      std::min(flush_at_, DeadlineIn(kPollWaitMs)) - std::chrono::steady_clock::now());
  const int wait_ms = std::max(0, static_cast<int>(left.count()));
  state::TopicPartition key;
  for (int count = 0; count < kMessagesPerPoll && !IsFull(); ++count) {
    const Message message(rd_kafka_consumer_poll(handle_, count == 0 ? wait_ms : 0));
    if (!revocation_) return std::exchange(revocation_, {});
    if (message == nullptr) break;
    key.topic = message->rkt == nullptr ? "" : rd_kafka_topic_name(message->rkt);
    key.number = message->partition;
    const auto found = positions_.find(key);
    auto* position = found == positions_.end() ? nullptr : &*found;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
        message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      return Diagnose(*message, position);
    }
    if (position == nullptr) continue;
    if (position->second.is_validated) {
      Keep(*message, *position);
      continue;
    }
    // A partition can be sought only once it is being fetched, which this message shows.
    LG_TRY(client_->Seek({{key, position->second.stored}}));
    position->second.is_validated = true;
  }
  return {};
}

// Copies the record, since a message would hold on to the whole reply that it came in.
void Consumer::Keep(const rd_kafka_message_t& message, Positions::value_type& position) {
  const bool is_end = message.err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
  const int64_t next = is_end ? message.offset : message.offset + 1;
  position.second.has_ended = is_end;
  if (next <= position.second.read.next) {
    if (flush_at_ == Deadline::max() &&
        std::ranges::all_of(std::views::values(positions_), &Position::has_ended)) {
      NoteProgress();
    }
    return;
  }
  const int32_t epoch =
      is_end ? EpochAtEnd(position.first, next) : rd_kafka_message_leader_epoch(&message);
  position.second.read.next = next;
  position.second.read.epoch = epoch;
  if (flush_at_ == Deadline::max()) flush_at_ = DeadlineIn(feed_.config.linger_ms);
  if (is_end) return;
  const auto copy = [&](const void* data, size_t size) -> std::optional<std::string_view> {
    if (data == nullptr) return std::nullopt;
    return std::string_view(
        static_cast<char*>(std::memcpy(bytes_.allocate(size + 1, 1), data, size)), size);
  };
  records_.push_back({&position.first, message.offset, epoch,
                      rd_kafka_message_timestamp(&message, nullptr),
                      copy(message.key, message.key_len), copy(message.payload, message.len)});
  size_bytes_ += static_cast<int64_t>(sizeof(Record) + message.key_len + message.len);
  rd_kafka_headers_t* headers = nullptr;
  if (!feed_.registry || rd_kafka_message_headers(&message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
    return;
  for (const auto& [name, member] : {std::pair("__key_schema_id", &Record::key_schema),
                                     {"__value_schema_id", &Record::value_schema}}) {
    const void* value = nullptr;
    size_t size = 0;
    if (rd_kafka_header_get_last(headers, name, &value, &size) != RD_KAFKA_RESP_ERR_NO_ERROR)
      continue;
    records_.back().*member = copy(value, size).value_or("");
    size_bytes_ += static_cast<int64_t>(size);
  }
}

// The end lies past transactions' markers, which a later leader than the last record's may have
// written. They reach no poll, but they move the client's position.
int32_t Consumer::EpochAtEnd(const state::TopicPartition& partition, int64_t end) const {
  const PartitionList list = ToList(Offsets{{partition, 0}});
  rd_kafka_position(handle_, list.get());
  return list->elems->offset == end ? rd_kafka_topic_partition_get_leader_epoch(list->elems) : -1;
}

// librdkafka goes on past records that it cannot read, so no error may be passed over.
Status Consumer::Diagnose(const rd_kafka_message_t& message, Positions::value_type* position) {
  LG_TRY(Flush());
  const bool is_lost = message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
                       message.err == RD_KAFKA_RESP_ERR__LOG_TRUNCATION;
  if (is_lost && position != nullptr) {
    const auto& [partition, at] = *position;
    LG_TRY(CheckTopics());
    if (LG_TRY(feed_.ReadOffsets()).at(partition) == at.stored) {
      return Invalid(
          "topic {}, partition {} no longer has offset {}: retention deleted records before they "
          "were read, or the log was cut back, so that the table has rows which Kafka has lost "
          "({}). "
          "To go on with what is left, run `lakegate sources seek {} --to nearest`, then resume",
          partition.topic, partition.number, at.stored.next, rd_kafka_message_errstr(&message),
          feed_.config.name);
    }
  }
  return Fail(ErrorKind::kUnavailable, "Kafka: {}", rd_kafka_message_errstr(&message));
}

Status Consumer::CheckNotReplaced(const Topics& topics) const {
  for (const auto& [partition, position] : positions_) {
    const auto found = topics.find(partition.topic);
    if (found == topics.end() || !found->second.Replaces(position.stored)) continue;
    return Invalid(
        "topic {} was deleted and made again, so its offsets mean other records. To read the new "
        "one from its beginning, run `lakegate sources seek {} --to nearest`, then resume",
        partition.topic, feed_.config.name);
  }
  return {};
}

Status Consumer::CheckTopics() {
  std::set<std::string> names;
  for (const auto& partition : std::views::keys(positions_)) names.insert(partition.topic);
  const Topics topics = LG_TRY(feed_.cluster->Describe(names));
  LG_TRY(CheckNotReplaced(topics));
  if (topics.size() < names.size()) {
    subscribe_at_ = {};
    return Fail(ErrorKind::kUnavailable, "a topic was deleted");
  }
  return {};
}

Status Consumer::Flush() {
  if (flush_at_ == Deadline::max()) return {};
  // Fetching does not notice a replaced topic, so only an id seen after the fetch vouches for it.
  LG_TRY(CheckTopics());
  std::span<const Record> rest = records_;
  do {
    rest = rest.subspan(LG_TRY(Land(rest)));
  } while (!rest.empty());
  feed_.meters().CountBytes(size_bytes_ - static_cast<int64_t>(records_.size() * sizeof(Record)));
  ClearBatch();
  NoteProgress();
  return {};
}

Result<size_t> Consumer::Land(std::span<const Record> records) {
  const std::string& name = feed_.config.name;
  Load load = LG_TRY(loader_.Prepare(records));
  state::SourceOffsets moves;
  if (load.records < records.size()) {
    for (const Record& record : records.first(load.records)) {
      moves[*record.partition] = {positions_.at(*record.partition).stored.topic_id,
                                  record.offset + 1, record.epoch};
    }
  } else {
    for (const auto& [partition, position] : positions_) {
      if (position.read.next > position.stored.next) moves[partition] = position.read;
    }
  }
  bool fenced = false;
  const Status landed = loader_.Accept(load, [&](state::Sql& sql) -> Status {
    if (!LG_TRY(feed_.ControlIn(sql)).running())
      return Fail(ErrorKind::kConflict, "the source was paused");
    for (const auto& [partition, next] : moves) {
      fenced = !LG_TRY(AdvanceOffset(sql, name, partition, positions_.at(partition).stored, next));
      if (!fenced) continue;
      return Fail(ErrorKind::kConflict, "the offset of topic {}, partition {} was moved by another",
                  partition.topic, partition.number);
    }
    return {};
  });
  if (fenced) ++feed_.fenced_batches;
  LG_TRY(landed);
  for (const auto& [partition, next] : moves) positions_.at(partition).stored = next;
  // Only so that Kafka's own tools show the lag.
  if (!moves.empty()) rd_kafka_commit(handle_, ToList(moves).get(), /*async=*/1);
  return load.records;
}

void Consumer::ClearBatch() {
  records_.clear();
  bytes_.release();
  size_bytes_ = 0;
  flush_at_ = Deadline::max();
}

Status Consumer::Rewind() {
  ClearBatch();
  if (positions_.empty()) return {};
  const state::SourceOffsets stored = LG_TRY(feed_.ReadOffsets());
  state::SourceOffsets offsets;
  for (auto& [partition, position] : positions_) {
    position = {stored.at(partition), stored.at(partition), true};
    offsets[partition] = position.read;
  }
  return client_->Seek(offsets);
}

}  // namespace lakegate::sources::kafka
