#include "cluster/node.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "cluster/assignments.h"
#include "cluster/peers.h"
#include "state/staging.h"

namespace lakegate::cluster {
namespace {

using state::Sql;

constexpr int64_t kMinLeaseMs = 500;
constexpr int64_t kMaxLeaseMs = 10 * kMinuteMs;
constexpr int64_t kBeatsPerLease = 5;
// Longer than a committer works on any request.
constexpr int64_t kMaxSendMs = 5 * kMinuteMs;
// Extra time in which the committer can itself answer that the wait has run out.
constexpr int64_t kAskSlackMs = kSecondMs;
constexpr int64_t kTurnWaitMs = 20 * kSecondMs;
constexpr int64_t kQuietMs = kMinuteMs;

Result<std::string> CheckUrl(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  const size_t host_at = url.starts_with("http://") ? 7 : url.starts_with("https://") ? 8 : 0;
  if (host_at == 0 || url.find_first_of("/@?# ", host_at) != std::string::npos ||
      Printable(url) != url) {
    return Invalid("--advertise must be a URL like https://node1.example.com:8181, with no path");
  }
  for (const std::string_view wildcard : {"0.0.0.0:", "[::]:"}) {
    if (!std::string_view(url).substr(host_at).starts_with(wildcard)) continue;
    std::array<char, 256> name{};
    if (gethostname(name.data(), name.size() - 1) != 0)
      return Invalid("this machine has no name; give --advertise");
    url.replace(host_at, wildcard.size() - 1, name.data());
  }
  return url;
}

constexpr std::string_view kLocalScheme = "file://";

// Gives an id that tells a shared folder from another machine's folder with the same path. The id
// is the name of the one entry of _lakegate/folder-id, which the first node puts in place with an
// atomic rename.
Result<std::string> IdOfFolder(const std::filesystem::path& warehouse) {
  namespace fs = std::filesystem;
  const fs::path place = warehouse / "_lakegate" / "folder-id";
  std::error_code error;
  if (fs::directory_iterator(place, error) == fs::directory_iterator()) {
    const std::string id = Random().Uuid();
    const fs::path draft = place.parent_path() / id;
    if (fs::create_directories(draft, error)) std::ofstream(draft / id).close();
    fs::rename(draft, place, error);
    fs::remove_all(draft, error);
  }
  const fs::directory_iterator entry(place, error);
  if (entry != fs::directory_iterator()) return entry->path().filename().string();
  return Fail(ErrorKind::kUnavailable, "cannot write to {}", place.string());
}

class ClusterNode final : public Cluster {
 public:
  ClusterNode(NodeFoundation base, const NodeOptions& options)
      : database_(base.database),
        scheduler_(base.scheduler),
        random_(base.random),
        transport_(std::move(base.transport)),
        lease_ms_(options.lease_ms),
        process_id_(options.process_id),
        members_(std::move(base.leases), base.clock, random_,
                 {.process_id = process_id_, .url = options.url, .warehouse = options.warehouse},
                 lease_ms_),
        assignments_(database_, base.clock, members_, lease_ms_) {}

  ~ClusterNode() override {
    if (!beats_) return;
    upkeep_.reset();
    beats_.reset();
    if (const Status left = members_.Leave(); !left)
      LogWarning("this node's tables wait for its lease to end: {}", left.error().message);
  }

  Status Start() {
    LG_TRY(members_.Join());
    const int64_t pause_ms = lease_ms_ / kBeatsPerLease;
    beats_.emplace(scheduler_, "cannot renew this node's lease", pause_ms,
                   [this] { return members_.Beat(); });
    // This work is a separate chore, since it may wait for other writers and must not delay a beat.
    upkeep_.emplace(scheduler_, "cannot look after this node's tables", pause_ms, [this] {
      return RenewPauses().and_then([this] { return assignments_.Balance(); });
    });
    return {};
  }

  bool is_shared() const override { return true; }
  bool HasPeers() const override { return members_.HasPeers(); }
  int64_t process_id() const override { return process_id_; }
  bool DoesChores() const override { return members_.IsFirst(); }

  Result<LeasePtr> LeaseOf(int64_t table_id) override {
    return assignments_.LeaseOf(table_id, std::nullopt);
  }
  Result<LeasePtr> LeaseOf(int64_t table_id, int64_t token) override {
    return assignments_.LeaseOf(table_id, token);
  }

  Answer Send(const Lease& lease, Message message) override {
    return Exchange(lease, std::move(message), kMaxSendMs);
  }

  Answer Ask(const Lease& lease, std::string_view action, const Json& document,
             int64_t wait_ms) override {
    Json whole = document;
    whole["table-id"] = lease.table_id;
    whole["wait-ms"] = wait_ms;
    const std::string body = ToText(whole);
    Message message{.target = fmt::format("/api/v1/nodes/{}", action),
                    .headers = {{"content-type", "application/json"}},
                    .body = body};
    if (const std::lock_guard lock(mutex_); !node_token_.empty())
      message.headers["authorization"] = "Bearer " + node_token_;
    return Exchange(lease, std::move(message), wait_ms + kAskSlackMs);
  }

  void SetNodeToken(const std::string& token) override {
    const std::lock_guard lock(mutex_);
    node_token_ = token;
  }

  std::shared_ptr<void> AskForTurn(int64_t table_id) override {
    const LeasePtr lease = LeaseOf(table_id).value_or(nullptr);
    if (!lease || lease->is_ours) return nullptr;
    const int64_t claim = random_.PositiveId();
    if (Ask(*lease, "begin-turn", {{"claim", claim}}, kTurnWaitMs).status / 100 != 2)
      return nullptr;
    return {this, [this, lease, claim](void*) {
              Ask(*lease, "end-turn", {{"claim", claim}}, kSecondMs);
            }};
  }

  std::shared_ptr<void> PauseStaging(int64_t table_id) override {
    const std::lock_guard lock(pausing_);
    paused_.insert(table_id);
    std::ignore = StorePause(table_id, lease_ms_);  // RenewPauses tries again.
    return {this, [this, table_id](void*) {
              const std::lock_guard release(pausing_);
              paused_.erase(paused_.find(table_id));
              // If this write fails, the stored pause runs out by itself.
              if (!paused_.contains(table_id)) std::ignore = StorePause(table_id, 0);
            }};
  }

  Result<Json> Describe() override {
    return database_.Read([&](Sql& sql) -> Result<Json> {
      Json nodes = Json::array();
      for (const state::Node& node : LG_TRY(ListNodes(sql))) {
        nodes.push_back({{"url", node.url},
                         {"self", node.process_id == process_id()},
                         {"tables", LG_TRY(CountTablesOf(sql, node.id))},
                         {"joined-ago-ms", node.age_ms},
                         {"lease-left-ms", std::max<int64_t>(0, node.left_ms)}});
      }
      std::sort(nodes.begin(), nodes.end(),
                [](const Json& a, const Json& b) { return a["url"] < b["url"]; });
      return nodes;
    });
  }

 private:
  Answer Exchange(const Lease& lease, Message message, int64_t wait_ms) {
    message.headers[std::string(kLeaseHeader)] = std::to_string(lease.token);
    message.gives_up = [this, &lease, own = std::move(message.gives_up)] {
      // A question about no table may go to a node that has joined since the last beat.
      return (lease.table_id != 0 && !members_.Lives(lease.node_id)) || (own && own());
    };
    Answer answer = transport_(lease.url, message, wait_ms);
    if (answer.fate != Answer::Fate::kAnswered) assignments_.Forget(lease);
    if (answer.status != 0) return answer;
    const std::lock_guard lock(mutex_);
    if (HasPassed(quiet_until_)) {
      quiet_until_ = DeadlineIn(kQuietMs);
      LogWarning("node {} does not answer: {}", lease.url, answer.body);
    }
    return answer;
  }

  Status StorePause(int64_t table_id, int64_t duration_ms) {
    return database_.Write(
        [&](Sql& sql) { return state::PauseStaging(sql, table_id, duration_ms); });
  }

  Status RenewPauses() {
    const std::lock_guard lock(pausing_);
    for (const int64_t table_id : paused_) LG_TRY(StorePause(table_id, lease_ms_));
    return {};
  }

  state::Database& database_;
  Scheduler& scheduler_;
  Random& random_;
  const Transport transport_;
  const int64_t lease_ms_;
  const int64_t process_id_;
  Membership members_;
  Assignments assignments_;

  std::mutex mutex_;
  std::string node_token_;
  Deadline quiet_until_;
  std::mutex pausing_;
  std::multiset<int64_t> paused_;

  std::optional<Chore> beats_;
  std::optional<Chore> upkeep_;
};

}  // namespace

Result<std::unique_ptr<Cluster>> JoinCluster(NodeFoundation foundation, NodeOptions options) {
  options.url = LG_TRY(CheckUrl(std::move(options.url)));
  if (options.lease_ms < kMinLeaseMs || options.lease_ms > kMaxLeaseMs) {
    return Invalid("--lease-time must be from {} to {}", FormatDuration(kMinLeaseMs),
                   FormatDuration(kMaxLeaseMs));
  }
  if (options.warehouse.starts_with(kLocalScheme))
    options.warehouse += '#' + LG_TRY(IdOfFolder(options.warehouse.substr(kLocalScheme.size())));
  auto node = std::make_unique<ClusterNode>(std::move(foundation), options);
  LG_TRY(node->Start());
  return node;
}

}  // namespace lakegate::cluster
