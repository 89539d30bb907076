#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <librdkafka/rdkafka.h>

#include "base/clock.h"
#include "sources/kafka/config.h"
#include "state/offsets.h"

namespace lakegate::sources::kafka {

// Owns an object of librdkafka.
template <typename T, auto kDestroy>
struct Destroy {
  void operator()(T* object) const { kDestroy(object); }
};
template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroy<T, kDestroy>>;

using Offsets = std::map<state::TopicPartition, int64_t>;
using PartitionList = Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;
using Message = Owned<rd_kafka_message_t, rd_kafka_message_destroy>;

PartitionList ToList(const Offsets& offsets);
// With their epochs.
PartitionList ToList(const state::SourceOffsets& offsets);
// Fails with kUnavailable if any of them has an error.
Result<Offsets> FromList(const rd_kafka_topic_partition_list_t& list);

// One librdkafka handle with a source's settings. It joins the group only if it subscribes.
class Client {
 public:
  // Runs within a poll, and must tell librdkafka the outcome.
  using OnRebalance = std::function<void(bool assigned, rd_kafka_topic_partition_list_t& list)>;

  // Fails with kInvalid if a property is wrong. `member` numbers the source's consumers.
  static Result<std::unique_ptr<Client>> Open(const SourceConfig& source, int member = 0,
                                              OnRebalance on_rebalance = nullptr,
                                              const StringMap& overrides = {});
  // Leaves the group, if it can be reached.
  ~Client();

  rd_kafka_t* get() const { return handle_; }
  int64_t IntegerProperty(const char* name) const;

  // Moves partitions that are being fetched. Unlike an assignment, this has their leaders validate
  // the epochs before anything more is fetched.
  Status Seek(const state::SourceOffsets& offsets) const;

  // kUnavailable, with the latest connection failure, which says more than a time-out does.
  Status Check(rd_kafka_resp_err_t code, std::string_view action) const;
  // The same, and destroys `error`, which may be null.
  Status Check(rd_kafka_error_t* error, std::string_view action) const;

 private:
  void LeaveGroup() const;
  static void Log(const rd_kafka_t* handle, int level, const char* facility, const char* text);
  static void Rebalance(rd_kafka_t* handle, rd_kafka_resp_err_t event,
                        rd_kafka_topic_partition_list_t* list, void* client);

  std::string source_;
  OnRebalance on_rebalance_;
  mutable std::mutex mutex_;
  std::string failure_;
  // When each of librdkafka's facilities may write to the log again.
  std::map<std::string, Deadline> quiet_until_;
  rd_kafka_t* handle_ = nullptr;
};

}  // namespace lakegate::sources::kafka
