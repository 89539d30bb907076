#include "sources/kafka/running_source.h"
#include "base/log.h"
#include "base/text.h"
#include "ingest/gateway.h"
#include "sources/kafka/positions.h"

namespace lakegate::sources::kafka {
namespace {

using state::SourceOffsets;

// Empty if each topic that is named exists.
std::string MissingTopicError(const SourceConfig& config, const Topics& topics) {
  for (const std::string& topic : config.topics) {
    if (!topic.starts_with('^') && !topics.contains(topic))
      return fmt::format("topic {} does not exist", topic);
  }
  return "";
}

// A pattern may wait for its topics, so this is no error.
Json UnmatchedNotice(const std::vector<std::string>& patterns) {
  if (patterns.empty()) return {};
  return fmt::format("no topic matches {} yet", Join(patterns, " or "));
}

void AddPartitions(const SourceOffsets& stored, const Result<SourceOffsets>& ends,
                   const std::map<state::TopicPartition, int>& owners, Json& json) {
  Json partitions = Json::array();
  int64_t total = 0;
  bool is_known = ends.has_value();
  for (const auto& [partition, end] : ends ? *ends : stored) {
    Json item = {{"topic", partition.topic}, {"partition", partition.number},
                 {"offset", nullptr},        {"end-offset", nullptr},
                 {"lag", nullptr},           {"consumer", nullptr}};
    const auto offset = stored.find(partition);
    if (offset != stored.end()) item["offset"] = offset->second.next;
    if (ends) item["end-offset"] = end.next;
    if (owners.contains(partition)) item["consumer"] = owners.at(partition);
    if (ends && offset != stored.end() && end.next >= offset->second.next &&
        !Topic{end.topic_id}.Replaces(offset->second)) {
      item["lag"] = end.next - offset->second.next;
      total += end.next - offset->second.next;
    } else {
      is_known = false;
    }
    partitions.push_back(std::move(item));
  }
  json["partitions"] = std::move(partitions);
  json["lag"] = is_known ? Json(total) : Json();
}

}  // namespace

Result<std::shared_ptr<Source>> RunningSource::Open(const SourceConfig& config,
                                                    int64_t definition_id, const Services& services,
                                                    ConsumerMemory& memory) {
  auto cluster =
      LG_TRY(WithContext(Cluster::Open(config), fmt::format("Kafka source '{}'", config.name)));
  return std::shared_ptr<RunningSource>(
      new RunningSource(config, definition_id, services, memory, std::move(cluster)));
}

RunningSource::RunningSource(const SourceConfig& config, int64_t definition_id,
                             const Services& services, ConsumerMemory& memory,
                             std::unique_ptr<Cluster> cluster)
    : feed_{config,
            services.gateway,
            services.gateway.tables(),
            services.gateway.committer(),
            services.limiter,
            memory,
            std::move(cluster),
            config.registry ? std::make_unique<SchemaRegistry>(*config.registry) : nullptr,
            definition_id} {
  memory.AddConsumers(config.consumers);
  for (int member = 0; member < config.consumers; ++member) consumers_.emplace_back(feed_, member);
}

void RunningSource::Start() {
  for (Consumer& consumer : consumers_)
    threads_.emplace_back([&consumer](const std::stop_token& stop) { consumer.Run(stop); });
}

void RunningSource::RequestStop() {
  if (std::exchange(has_memory_, false)) feed_.memory.RemoveConsumers(feed_.config.consumers);
  for (std::jthread& thread : threads_) thread.request_stop();
}

Result<Json> RunningSource::Act(std::string_view action, const StringMap& parameters) {
  if (action != "seek") return Invalid("only a database source has {}", action);
  Seek seek;
  for (const auto& [key, value] : parameters) {
    if (key == "to") {
      seek.to = value;
    } else if (key == "topic") {
      seek.topic = value;
    } else if (key == "partition") {
      seek.partition = ParseInteger(value);
      if (!seek.partition) return Invalid("'{}' is not a partition's number", Excerpt(value));
    } else {
      return Invalid("there is no parameter '{}'", Excerpt(key));
    }
  }
  if (seek.to.empty())
    return Invalid("a seek needs 'to': earliest, latest, nearest, group, a time or an offset");
  for (const auto& [partition, offset] : LG_TRY(ApplySeek(feed_, seek))) {
    LogInfo("source {} was moved to offset {} of topic {}, partition {}", feed_.config.name,
            offset.next, partition.topic, partition.number);
  }
  return Describe();
}

Result<Json> RunningSource::Describe() {
  const SourceConfig& config = feed_.config;
  std::string trouble;
  std::map<state::TopicPartition, int> owners;
  for (int member = 0; const Consumer& consumer : consumers_) {
    const Consumer::Report report = consumer.report();
    if (trouble.empty()) trouble = report.trouble;
    for (const state::TopicPartition& partition : report.partitions) owners[partition] = member;
    ++member;
  }
  const SourceOffsets stored = LG_TRY(feed_.ReadOffsets());
  const Result<BrokerProbe::Reply> found = probe_.Ask();
  if (!found) trouble = found.error().message;
  if (found && trouble.empty()) trouble = MissingTopicError(config, found->topics);
  const state::SourceControl control = LG_TRY(feed_.ReadControl());
  if (!control.error.empty()) trouble = control.error;

  Json json = {{"name", config.name},
               {"type", "kafka"},
               {"origin", feed_.definition_id == 0 ? "file" : "api"},
               {"brokers", config.brokers},
               {"format", ToString(config.format)},
               {"topics", config.topics},
               {"group", config.group},
               {"error", trouble.empty() ? Json() : Json(trouble)},
               {"rows", feed_.rows.load()},
               {"dead-letters", feed_.dead_letters.load()},
               {"fenced-batches", feed_.fenced_batches.load()}};
  json["state"] = !control.error.empty() ? "stopped"
                  : control.paused       ? "paused"
                  : trouble.empty()      ? "running"
                                         : "retrying";
  json[config.routed ? "namespace" : "table"] =
      config.routed ? catalog::ToString(config.table.space) : catalog::ToString(config.table);
  json["notice"] =
      found ? UnmatchedNotice(feed_.cluster->UnmatchedPatterns(found->topics)) : Json();
  AddPartitions(stored, found.transform([](const auto& reply) { return reply.ends; }), owners,
                json);
  return json;
}

}  // namespace lakegate::sources::kafka
