#include "ingest/kafka/sources.h"

#include <future>
#include <list>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "ingest/kafka/consumer.h"
#include "ingest/kafka/positions.h"

namespace lakegate::ingest {
namespace {

using kafka::Consumer;
using kafka::Feed;
using state::SourceOffsets;

// The end of each partition. A topic that is named but missing goes to `trouble`.
Result<SourceOffsets> FindEnds(const Feed& feed, std::string& trouble) {
  const kafka::Topics topics = LG_TRY(feed.cluster->FindTopics());
  for (const std::string& topic : feed.config.topics) {
    if (trouble.empty() && !topic.starts_with('^') && !topics.contains(topic))
      trouble = std::format("topic {} does not exist", topic);
  }
  return feed.cluster->Locate(topics, {kafka::Start::Kind::kLatest});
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
        !kafka::Topic{end.topic_id}.Replaces(offset->second)) {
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

struct KafkaSources::Entry {
  Result<Json> Describe() const;

  Feed feed;
  std::list<Consumer> consumers;
  std::vector<std::jthread> threads;
};

Result<Json> KafkaSources::Entry::Describe() const {
  const kafka::SourceConfig& config = feed.config;
  std::string trouble;
  std::map<state::TopicPartition, int> owners;
  for (int member = 0; const Consumer& consumer : consumers) {
    const Consumer::Report report = consumer.report();
    if (trouble.empty()) trouble = report.trouble;
    for (const state::TopicPartition& partition : report.partitions) owners[partition] = member;
    ++member;
  }
  const SourceOffsets stored = LG_TRY(feed.ReadOffsets());
  const Result<SourceOffsets> ends = FindEnds(feed, trouble);
  if (!ends) trouble = ends.error().message;
  const state::SourceControl control = LG_TRY(feed.ReadControl());
  if (!control.error.empty()) trouble = control.error;

  Json json = {{"name", config.name},
               {"type", "kafka"},
               {"format", ToString(config.format)},
               {"topics", config.topics},
               {"group", config.group},
               {"error", trouble.empty() ? Json() : Json(trouble)},
               {"rows", feed.rows.load()},
               {"dead-letters", feed.dead_letters.load()},
               {"fenced-batches", feed.fenced_batches.load()}};
  json["state"] = !control.error.empty() ? "stopped"
                  : control.paused       ? "paused"
                  : trouble.empty()      ? "running"
                                         : "retrying";
  json[config.routed ? "namespace" : "table"] =
      config.routed ? catalog::ToString(config.table.space) : catalog::ToString(config.table);
  AddPartitions(stored, ends, owners, json);
  return json;
}

KafkaSources::KafkaSources() = default;
KafkaSources::~KafkaSources() { Stop(); }

Result<std::unique_ptr<KafkaSources>> KafkaSources::Open(const Json& section, Gateway& gateway,
                                                         catalog::Tables& tables,
                                                         commit::Committer& committer) {
  auto sources = std::make_unique<KafkaSources>();
  for (const kafka::SourceConfig& config : LG_TRY(kafka::ParseSources(section))) {
    auto cluster = LG_TRY(
        WithContext(kafka::Cluster::Open(config), std::format("Kafka source '{}'", config.name)));
    auto registry =
        config.registry ? std::make_unique<kafka::SchemaRegistry>(*config.registry) : nullptr;
    std::unique_ptr<Entry> entry(new Entry{
        Feed{config, gateway, tables, committer, std::move(cluster), std::move(registry)}});
    LG_TRY(entry->feed.database().Write(
        [&](state::Sql& sql) { return OpenSource(sql, config.name); }));
    for (int member = 0; member < config.consumers; ++member)
      entry->consumers.emplace_back(entry->feed, member);
    sources->entries_.push_back(std::move(entry));
  }
  return sources;
}

void KafkaSources::Start() {
  for (const auto& entry : entries_) {
    for (Consumer& consumer : entry->consumers)
      entry->threads.emplace_back([&consumer](const std::stop_token& stop) { consumer.Run(stop); });
  }
}

void KafkaSources::Stop() {
  for (const auto& entry : entries_) {
    for (std::jthread& thread : entry->threads) thread.request_stop();
  }
  for (const auto& entry : entries_) entry->threads.clear();
}

Result<KafkaSources::Entry*> KafkaSources::Find(std::string_view name) {
  for (const auto& entry : entries_) {
    if (entry->feed.config.name == name) return entry.get();
  }
  return Fail(ErrorKind::kNotFound, "there is no source '{}'", Excerpt(name));
}

Result<Json> KafkaSources::List() {
  // Side by side, since each may wait for brokers that are down.
  std::vector<std::future<Result<Json>>> answers;
  answers.reserve(entries_.size());
  for (const auto& entry : entries_)
    answers.push_back(std::async(std::launch::async, &Entry::Describe, entry.get()));
  Json sources = Json::array();
  for (auto& answer : answers) sources.push_back(LG_TRY(answer.get()));
  return Json{{"sources", std::move(sources)}};
}

Result<Json> KafkaSources::Describe(std::string_view name) {
  return LG_TRY(Find(name))->Describe();
}

Result<Json> KafkaSources::Pause(std::string_view name) {
  const Entry* entry = LG_TRY(Find(name));
  LG_TRY(entry->feed.database().Write([&](state::Sql& sql) { return PauseSource(sql, name); }));
  LogInfo("source {} is paused", name);
  return entry->Describe();
}

Result<Json> KafkaSources::Resume(std::string_view name) {
  const Entry* entry = LG_TRY(Find(name));
  LG_TRY(entry->feed.database().Write([&](state::Sql& sql) { return ResumeSource(sql, name); }));
  LogInfo("source {} is resumed", name);
  return entry->Describe();
}

Result<Json> KafkaSources::Seek(std::string_view name, const StringMap& parameters) {
  Entry* entry = LG_TRY(Find(name));
  kafka::Seek seek;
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
  for (const auto& [partition, offset] : LG_TRY(ApplySeek(entry->feed, seek))) {
    LogInfo("source {} was moved to offset {} of topic {}, partition {}", name, offset.next,
            partition.topic, partition.number);
  }
  return entry->Describe();
}

}  // namespace lakegate::ingest
