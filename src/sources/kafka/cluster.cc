#include "sources/kafka/cluster.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace lakegate::sources::kafka {
namespace {

constexpr int kTimeoutMs = 3 * kSecondMs;

Result<std::shared_ptr<regex_t>> Compile(const std::string& pattern) {
  auto compiled = std::make_unique<regex_t>();
  if (regcomp(compiled.get(), pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    return Invalid("'{}' is not a POSIX extended regular expression", Excerpt(pattern));
  return std::shared_ptr<regex_t>(compiled.release(), [](regex_t* regex) {
    regfree(regex);
    delete regex;
  });
}

std::string IdOf(const rd_kafka_TopicDescription_t* topic) {
  const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(topic);
  const auto high = static_cast<uint64_t>(rd_kafka_Uuid_most_significant_bits(id));
  const auto low = static_cast<uint64_t>(rd_kafka_Uuid_least_significant_bits(id));
  return (high | low) == 0 ? "" : fmt::format("{:016x}{:016x}", high, low);
}

// Gives the offsets that Kafka did not find those of `fallback`.
Offsets Or(Offsets offsets, const Offsets& fallback) {
  for (auto& [partition, offset] : offsets) {
    if (offset < 0) offset = fallback.at(partition);
  }
  return offsets;
}

}  // namespace

Result<std::unique_ptr<Cluster>> Cluster::Open(const SourceConfig& source) {
  auto cluster = std::make_unique<Cluster>();
  for (const std::string& topic : source.topics) {
    if (topic.starts_with('^')) {
      cluster->patterns_[topic] = LG_TRY(Compile(topic));
    } else {
      cluster->names_.insert(topic);
    }
  }
  cluster->client_ = LG_TRY(Client::Open(source));
  return cluster;
}

Result<std::set<std::string>> Cluster::MatchPatterns() const {
  std::set<std::string> names;
  if (patterns_.empty()) return names;
  const rd_kafka_metadata_t* all = nullptr;
  LG_TRY(client_->Check(rd_kafka_metadata(client_->get(), 1, nullptr, &all, kTimeoutMs),
                        "list Kafka's topics"));
  const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owned(all);
  for (const rd_kafka_metadata_topic_t& topic : std::span(all->topics, all->topic_cnt)) {
    const auto matches = [&](const std::shared_ptr<regex_t>& pattern) {
      return regexec(pattern.get(), topic.topic, 0, nullptr, 0) == 0;
    };
    const bool is_internal = std::string_view(topic.topic).starts_with("__");
    if (!is_internal && std::ranges::any_of(std::views::values(patterns_), matches))
      names.insert(topic.topic);
  }
  return names;
}

Result<Topics> Cluster::FindTopics() const {
  std::set<std::string> names = LG_TRY(MatchPatterns());
  names.insert_range(names_);
  return Describe(names);
}

std::vector<std::string> Cluster::UnmatchedPatterns(const Topics& topics) const {
  std::vector<std::string> unmatched;
  for (const auto& [text, pattern] : patterns_) {
    const auto matches = [&](const std::string& topic) {
      return regexec(pattern.get(), topic.c_str(), 0, nullptr, 0) == 0;
    };
    if (std::ranges::none_of(std::views::keys(topics), matches)) unmatched.push_back(text);
  }
  return unmatched;
}

Result<Topics> Cluster::Describe(const std::set<std::string>& names) const {
  // Failed connections leave events, which would pile up.
  rd_kafka_poll(client_->get(), 0);
  Topics topics;
  if (names.empty()) return topics;
  std::vector<const char*> texts;
  texts.reserve(names.size());
  for (const std::string& name : names) texts.push_back(name.c_str());
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> wanted(
      rd_kafka_TopicCollection_of_topic_names(texts.data(), texts.size()));
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(client_->get(), RD_KAFKA_ADMIN_OP_DESCRIBETOPICS));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kTimeoutMs, nullptr, 0);
  const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue(rd_kafka_queue_new(client_->get()));
  rd_kafka_DescribeTopics(client_->get(), wanted.get(), options.get(), queue.get());
  const Owned<rd_kafka_event_t, rd_kafka_event_destroy> reply(
      rd_kafka_queue_poll(queue.get(), 2 * kTimeoutMs));
  LG_TRY(client_->Check(reply ? rd_kafka_event_error(reply.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT,
                        "reach Kafka"));
  size_t count = 0;
  const rd_kafka_TopicDescription_t** found = rd_kafka_DescribeTopics_result_topics(
      rd_kafka_event_DescribeTopics_result(reply.get()), &count);
  for (const rd_kafka_TopicDescription_t* topic : std::span(found, count)) {
    const std::string name = rd_kafka_TopicDescription_name(topic);
    const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    LG_TRY(client_->Check(code, "describe topic " + name));
    size_t partitions = 0;
    rd_kafka_TopicDescription_partitions(topic, &partitions);
    topics[name] = {IdOf(topic), static_cast<int32_t>(partitions)};
  }
  return topics;
}

Result<PartitionList> Cluster::ListAt(Offsets partitions, int64_t time_ms) const {
  for (int64_t& time : std::views::values(partitions)) time = time_ms;
  PartitionList list = ToList(partitions);
  LG_TRY(client_->Check(rd_kafka_offsets_for_times(client_->get(), list.get(), kTimeoutMs),
                        "ask Kafka for offsets"));
  return list;
}

Result<Offsets> Cluster::OffsetsAt(const Offsets& partitions, int64_t time_ms) const {
  return FromList(*LG_TRY(ListAt(partitions, time_ms)));
}

Result<Offsets> Cluster::Committed(const Offsets& partitions) const {
  const PartitionList list = ToList(partitions);
  LG_TRY(client_->Check(rd_kafka_committed(client_->get(), list.get(), kTimeoutMs),
                        "read the group's offsets"));
  return FromList(*list);
}

Result<state::SourceOffsets> Cluster::Locate(const Topics& topics, const Start& place) const {
  using Kind = Start::Kind;
  Offsets offsets;
  for (const auto& [name, topic] : topics) {
    for (int32_t number = 0; number < topic.partitions; ++number) offsets[{name, number}] = 0;
  }
  state::SourceOffsets located;
  if (offsets.empty()) return located;
  // The protocol takes these two in place of a time. The end comes before the search by time, so
  // that a record which arrives in between is not skipped.
  if (place.kind != Kind::kLatest) {
    const bool from_end = place.kind == Kind::kTime;
    offsets =
        LG_TRY(OffsetsAt(offsets, from_end ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING));
  }
  if (place.kind == Kind::kTime) offsets = Or(LG_TRY(OffsetsAt(offsets, place.time_ms)), offsets);
  if (place.kind == Kind::kGroup) offsets = Or(LG_TRY(Committed(offsets)), offsets);
  // An end comes with its leader's epoch. It is asked last, so that the log had reached each
  // offset.
  const PartitionList ends = LG_TRY(ListAt(offsets, RD_KAFKA_OFFSET_END));
  if (place.kind == Kind::kLatest) offsets = LG_TRY(FromList(*ends));
  for (const auto& [partition, offset] : offsets) {
    if (offset < 0) {
      return Fail(ErrorKind::kUnavailable, "Kafka gave no offset for topic {}, partition {}",
                  partition.topic, partition.number);
    }
    located[partition] = {topics.at(partition.topic).id, offset};
  }
  for (const rd_kafka_topic_partition_t& end : std::span(ends->elems, ends->cnt))
    located.at({end.topic, end.partition}).epoch = rd_kafka_topic_partition_get_leader_epoch(&end);
  return located;
}

}  // namespace lakegate::sources::kafka
