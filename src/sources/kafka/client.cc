#include "sources/kafka/client.h"

#include <syslog.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace lakegate::sources::kafka {
namespace {

using Conf = Owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;

constexpr int kSeekWaitMs = 5 * kSecondMs;
constexpr int kLeaveWaitMs = kSecondMs;
constexpr int kLeaveRounds = 3;
constexpr int64_t kLogQuietMs = kMinuteMs;

StringMap DefaultProperties(const SourceConfig& source) {
  StringMap defaults = {{"client.id", "lakegate-" + source.name},
                        {"check.crcs", "true"},
                        {"log.connection.close", "false"},
                        {"log.thread.name", "false"},
                        {"topic.metadata.refresh.interval.ms", "10000"},
                        // With so short a queue, the default pause of 1 s would set the pace.
                        {"queued.max.messages.kbytes", "8192"},
                        {"fetch.queue.backoff.ms", "10"}};
  // After a crash the group waits this long for the dead member. The newer protocol refuses it.
  const auto protocol = source.properties.find("group.protocol");
  if (protocol == source.properties.end() || protocol->second == "classic")
    defaults["session.timeout.ms"] = "10000";
  return defaults;
}

StringMap FixedProperties(const SourceConfig& source) {
  return {{"bootstrap.servers", source.brokers},
          {"metadata.broker.list", source.brokers},
          {"group.id", source.group},
          {"isolation.level", "read_committed"},
          {"auto.offset.reset", "error"},
          {"enable.auto.commit", "false"},
          {"enable.auto.offset.store", "false"},
          // Its offset lies past the markers and aborted records at a partition's end.
          {"enable.partition.eof", "true"},
          // Nothing would drain the queue.
          {"log.queue", "false"}};
}

Result<StringMap> PropertiesOf(const SourceConfig& source, int member) {
  StringMap properties = DefaultProperties(source);
  const StringMap fixed = FixedProperties(source);
  for (const auto& [name, value] : source.properties) {
    // librdkafka takes a topic's properties with or without this prefix.
    const std::string bare = name.starts_with("topic.") ? name.substr(sizeof "topic." - 1) : name;
    if (fixed.contains(bare) || bare == "auto.commit.enable") {
      return Invalid(
          "the property '{}' cannot be set: it follows from 'brokers', 'group' or 'start', or "
          "reading exactly once depends on it",
          name);
    }
    properties[name] = name == "group.instance.id" ? fmt::format("{}-{}", value, member) : value;
  }
  properties.insert_range(fixed);
  return properties;
}

}  // namespace

PartitionList ToList(const Offsets& offsets) {
  PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size())));
  for (const auto& [partition, offset] : offsets) {
    rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.number)
        ->offset = offset;
  }
  return list;
}

PartitionList ToList(const state::SourceOffsets& offsets) {
  PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size())));
  for (const auto& [partition, offset] : offsets) {
    auto* item =
        rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.number);
    item->offset = offset.next;
    rd_kafka_topic_partition_set_leader_epoch(item, offset.epoch);
  }
  return list;
}

Result<Offsets> FromList(const rd_kafka_topic_partition_list_t& list) {
  Offsets offsets;
  for (const rd_kafka_topic_partition_t& item : std::span(list.elems, list.cnt)) {
    if (item.err != RD_KAFKA_RESP_ERR_NO_ERROR) {
      return Fail(ErrorKind::kUnavailable, "topic {}, partition {}: {}", item.topic, item.partition,
                  rd_kafka_err2str(item.err));
    }
    offsets[{item.topic, item.partition}] = item.offset;
  }
  return offsets;
}

Result<std::unique_ptr<Client>> Client::Open(const SourceConfig& source, int member,
                                             OnRebalance on_rebalance, const StringMap& overrides) {
  auto client = std::make_unique<Client>();
  client->source_ = source.name;
  client->on_rebalance_ = std::move(on_rebalance);
  Conf conf(rd_kafka_conf_new());
  char error[512] = "";
  StringMap properties = overrides;
  properties.insert_range(LG_TRY(PropertiesOf(source, member)));
  for (const auto& [name, value] : properties) {
    const rd_kafka_conf_res_t result =
        rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), error, sizeof error);
    if (result == RD_KAFKA_CONF_UNKNOWN) return Invalid("librdkafka has no property '{}'", name);
    // It quotes only values of numbers and enumerations, which are no secrets.
    if (result != RD_KAFKA_CONF_OK) return Invalid("the property '{}': {}", name, error);
  }
  rd_kafka_conf_set_opaque(conf.get(), client.get());
  rd_kafka_conf_set_log_cb(conf.get(), Log);
  if (client->on_rebalance_) rd_kafka_conf_set_rebalance_cb(conf.get(), Rebalance);
  client->handle_ = rd_kafka_new(RD_KAFKA_CONSUMER, conf.get(), error, sizeof error);
  if (client->handle_ == nullptr) return Invalid("{}", error);
  std::ignore = conf.release();
  if (client->on_rebalance_) rd_kafka_poll_set_consumer(client->handle_);
  return client;
}

Client::~Client() {
  if (handle_ == nullptr) return;
  if (on_rebalance_) LeaveGroup();
  rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

// Before librdkafka 2.14.2, rd_kafka_consumer_close can leave the group after it has dropped its
// coordinator, and then follows a null pointer. Unsubscribing leaves while the coordinator is held,
// and destroying the handle without a close never leaves.
void Client::LeaveGroup() const {
  rd_kafka_topic_partition_list_t* subscription = nullptr;
  if (rd_kafka_subscription(handle_, &subscription) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const PartitionList topics(subscription);
  if (topics->cnt == 0 || rd_kafka_unsubscribe(handle_) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  // Nothing reports that the member has left. But the coordinator answers in order, so each
  // question waits out one step: the last commits, the revocation, and the request to leave.
  const PartitionList question = ToList(Offsets{{{topics->elems[0].topic, 0}, 0}});
  for (int round = 0; round < kLeaveRounds; ++round) {
    const Deadline deadline = DeadlineIn(kLeaveWaitMs);
    while (Message(rd_kafka_consumer_poll(handle_, 0)) && !HasPassed(deadline)) continue;
    if (rd_kafka_committed(handle_, question.get(), kLeaveWaitMs) == RD_KAFKA_RESP_ERR__TIMED_OUT)
      return;
  }
}

Status Client::Seek(const state::SourceOffsets& offsets) const {
  const PartitionList list = ToList(offsets);
  LG_TRY(Check(rd_kafka_seek_partitions(handle_, list.get(), kSeekWaitMs), "seek"));
  LG_TRY(FromList(*list));
  return {};
}

int64_t Client::IntegerProperty(const char* name) const {
  char text[32] = "";
  size_t size = sizeof text;
  rd_kafka_conf_get(rd_kafka_conf(handle_), name, text, &size);
  return ParseInteger(text).value_or(0);
}

Status Client::Check(rd_kafka_resp_err_t code, std::string_view action) const {
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return {};
  const std::lock_guard lock(mutex_);
  return Fail(ErrorKind::kUnavailable, "cannot {}: {}{}", action, rd_kafka_err2str(code),
              failure_.empty() || code > RD_KAFKA_RESP_ERR__END
                  ? ""
                  : "; the last failed connection was " + failure_);
}

Status Client::Check(rd_kafka_error_t* error, std::string_view action) const {
  const Owned<rd_kafka_error_t, rd_kafka_error_destroy> owned(error);
  return Check(rd_kafka_error_code(error), action);
}

void Client::Log(const rd_kafka_t* handle, int level, const char* facility, const char* text) {
  auto& client = *static_cast<Client*>(rd_kafka_opaque(handle));
  if (level < LOG_DEBUG) {
    const std::lock_guard lock(client.mutex_);
    // Without its timing, the same failure has the same text each time.
    const std::string_view line = text;
    if (std::string_view(facility) == "FAIL" && level <= LOG_WARNING)
      client.failure_ = line.substr(0, line.rfind(" (after "));
    // librdkafka reports each try to reach a broker that is down, many times a second.
    Deadline& quiet_until = client.quiet_until_[facility];
    if (!HasPassed(quiet_until)) return;
    quiet_until = DeadlineIn(kLogQuietMs);
  }
  WriteLog(level <= LOG_WARNING ? LogLevel::kWarning : LogLevel::kInfo,
           fmt::format("source {}: {}", client.source_, text));
}

void Client::Rebalance(rd_kafka_t* /*handle*/, rd_kafka_resp_err_t event,
                       rd_kafka_topic_partition_list_t* list, void* client) {
  static_cast<Client*>(client)->on_rebalance_(event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, *list);
}

}  // namespace lakegate::sources::kafka
