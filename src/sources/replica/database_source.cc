#include "sources/replica/database_source.h"

#include <future>
#include <thread>
#include "base/guarded.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sources/replica/session.h"
#include "sources/sleep.h"

namespace lakegate::sources::replica {
namespace {

using state::Replication;
using state::Sql;
using TableStatus = state::Replica::Status;

constexpr int64_t kLookEveryMs = 200;
constexpr int64_t kLeaseMs = 6 * kSecondMs;
constexpr int64_t kRenewEveryMs = kSecondMs;
constexpr int64_t kLongestRetryMs = 5 * kSecondMs;
// How long a session may have to last before a repeated failure counts as over.
constexpr auto kLongestProof = std::chrono::minutes(5);
constexpr int64_t kCheckReplyWaitMs = 20 * kSecondMs;
constexpr int64_t kProbeWaitMs = 3 * kSecondMs;

class DatabaseSource final : public Source {
 public:
  DatabaseSource(const Services& services, Settings settings, OpenDatabase open,
                 int64_t definition_id, std::string address)
      : services_(services),
        settings_(std::move(settings)),
        open_(open),
        definition_id_(definition_id),
        address_(std::move(address)) {}

  void Start() override {
    supervisor_ = std::jthread([this](const std::stop_token& stop) { Supervise(stop); });
  }
  void RequestStop() override { supervisor_.request_stop(); }
  void Join() override { supervisor_ = {}; }

  Status Check() override {
    const auto database = LG_TRY(open_(settings_, {}));
    if (const Status fit = database->Check(); !fit) return Invalid("{}", fit.error().message);
    return database->CheckTables();
  }

  // The runner must have let go first, or it could make its slot again.
  Status Release() override {
    LG_TRY(state().Write([&](Sql& sql) { return PauseSource(sql, settings_.name); }));
    const auto is_leased = [&](Sql& sql) -> Result<bool> {
      return LG_TRY(GetReplication(sql, settings_.name)).lease_until_ms > LG_TRY(SharedNowMs(sql));
    };
    for (const Deadline deadline = DeadlineIn(kLeaseMs);
         LG_TRY(state().Read(is_leased)) && !HasPassed(deadline);)
      Sleep(kLookEveryMs / 4, {});
    return LG_TRY(open_(settings_, {}))->Release();
  }

  Result<Json> Act(std::string_view action, const StringMap& parameters) override {
    const char* known = action == "check" ? "id" : "table";
    if (action == "seek") return Invalid("only a Kafka source can seek; this one has resync");
    for (const std::string& name : std::views::keys(parameters)) {
      if (name != known) return Invalid("there is no parameter '{}'", Excerpt(name));
    }
    const std::string value = parameters.empty() ? "" : parameters.begin()->second;
    if (action == "check") return AwaitCheck(ParseInteger(value).value_or(0));
    LG_TRY(state().Write([&](Sql& sql) { return Resync(sql, value); }));
    return Describe();
  }

  Result<Json> Describe() override {
    Json json = LG_TRY(state().Read([&](Sql& sql) { return Report(sql); }));
    // It is asked of the database, since a slot holds the log also while no node reads it.
    std::stop_source give_up;
    auto held = std::async(std::launch::async, [&]() -> Result<std::optional<int64_t>> {
      return LG_TRY(open_(settings_, give_up.get_token()))->HeldLogBytes();
    });
    held.wait_until(DeadlineIn(kProbeWaitMs));
    give_up.request_stop();
    const std::optional<int64_t> bytes = held.get().value_or(std::nullopt);
    json["held-log-bytes"] = bytes ? Json(*bytes) : Json();
    return json;
  }

 private:
  table::Environment& env() const { return services_.gateway.committer().env(); }
  state::Database& state() const { return env().database; }

  Result<Json> Report(Sql& sql) const {
    const state::SourceControl control = LG_TRY(GetSourceControl(sql, settings_.name));
    const Replication replication = LG_TRY(GetReplication(sql, settings_.name));
    const Json report = ParseJson(replication.report).value_or(Json::object());
    const bool is_live = replication.lease_until_ms > LG_TRY(SharedNowMs(sql));
    std::string error = control.error.empty() && is_live && control.running()
                            ? report.value("trouble", "")
                            : control.error;
    bool is_copying = !is_live || !report.value("has-surveyed", false);
    bool is_unequal = false;
    Json tables = Json::array();
    for (const auto& [origin, replica] : LG_TRY(ListReplicas(sql, settings_.name))) {
      constexpr const char* kNames[] = {"copying", "copying", "streaming", "blocked", "dropped"};
      const bool differs = replica.status == TableStatus::kStreaming && !replica.reason.empty();
      tables.push_back(
          {{"source-table", origin},
           {"table", ToString(catalog::TableName{settings_.space, replica.name})},
           {"state", differs ? "different" : kNames[std::to_underlying(replica.status)]},
           {"reason", replica.reason.empty() ? Json() : Json(replica.reason)}});
      is_copying = is_copying || replica.status <= TableStatus::kCopied;
      if (error.empty() && (differs || replica.status == TableStatus::kBlocked ||
                            replica.reason.starts_with(kCopyFailed))) {
        error = fmt::format("table {}: {}", origin, replica.reason);
        is_unequal = true;
      }
    }
    const int64_t as_of_ms = report.value("current-as-of-ms", int64_t{0});
    return Json{
        {"name", settings_.name},
        {"type", settings_.type},
        {"origin", "api"},
        {"database", address_},
        {"namespace", catalog::ToString(settings_.space)},
        {"state", !control.error.empty() ? "stopped"
                  : control.paused       ? "paused"
                  : is_unequal           ? "degraded"
                  : !error.empty()       ? "retrying"
                  : is_copying           ? "copying"
                                         : "running"},
        {"error", error.empty() ? Json() : Json(error)},
        {"rows", report.value("rows", int64_t{0})},
        {"lag-ms",
         as_of_ms == 0 ? Json() : Json(std::max<int64_t>(0, env().clock.NowMs() - as_of_ms))},
        {"last-check", ParseJson(replication.check_result).value_or(Json())},
        {"tables", std::move(tables)}};
  }

  // Without a table it starts afresh, which is the way on from a lost slot or log.
  Status Resync(Sql& sql, const std::string& table) const {
    Replication replication = LG_TRY(GetReplication(sql, settings_.name));
    bool is_found = table.empty();
    for (auto& [origin, replica] : LG_TRY(ListReplicas(sql, settings_.name))) {
      const bool is_named = table == origin || table == replica.name ||
                            table == ToString(catalog::TableName{settings_.space, replica.name});
      if ((!table.empty() && !is_named) || replica.status == TableStatus::kDropped) continue;
      is_found = true;
      LG_TRY(SaveReplica(
          sql, settings_.name, origin,
          {TableStatus::kStale, replica.name, replica.table_id, "", "", "someone asked for it"}));
    }
    if (!is_found)
      return Fail(ErrorKind::kNotFound, "source '{}' has no table '{}'", settings_.name,
                  Excerpt(table));
    if (table.empty()) {
      replication.position = replication.rewind = "";
      LG_TRY(ResumeSource(sql, settings_.name));
    }
    ++replication.session;
    return SaveReplication(sql, settings_.name, replication);
  }

  // Waits a while for the result of a check. The id 0 starts a new check.
  Result<Json> AwaitCheck(int64_t id) const {
    if (id == 0) {
      id = LG_TRY(state().Write([&](Sql& sql) -> Result<int64_t> {
        Replication replication = LG_TRY(GetReplication(sql, settings_.name));
        replication.check_result.clear();
        ++replication.check_id;
        LG_TRY(SaveReplication(sql, settings_.name, replication));
        return replication.check_id;
      }));
    }
    for (const Deadline deadline = DeadlineIn(kCheckReplyWaitMs);; Sleep(kLookEveryMs / 2, {})) {
      const Json report = LG_TRY(state().Read([&](Sql& sql) { return Report(sql); }));
      Json result = report["last-check"].is_object() ? report["last-check"] : Json::object();
      const bool is_done = !result.empty();
      const std::string status = report["state"];
      if (!is_done && (status == "paused" || status == "stopped" || status == "retrying"))
        return Fail(ErrorKind::kConflict, "the source is {}, so it cannot be checked{}", status,
                    report["error"].is_null() ? "" : ": " + report.value("error", ""));
      result.update({{"id", id}, {"done", is_done}});
      if (is_done || HasPassed(deadline)) return result;
    }
  }

  Status EndLease(Sql& sql) const {
    Replication replication = LG_TRY(GetReplication(sql, settings_.name));
    if (replication.runner != runner_ || std::exchange(replication.lease_until_ms, 0) == 0)
      return {};
    return SaveReplication(sql, settings_.name, replication);
  }

  // A session that fails again and again with no progress must not look well in between.
  bool IsWell() const {
    return progress_.is_streaming && (HasPassed(well_at_) || progress_.rows != rows_at_start_);
  }

  // Takes or renews the lease. Gives the session that this node may run, or 0.
  Result<int64_t> Lease(Sql& sql, bool starts_session) {
    const state::SourceControl control = LG_TRY(GetSourceControl(sql, settings_.name));
    if (!control.running() || control.definition_id != definition_id_) {
      if (starts_session) LG_TRY(EndLease(sql));
      return 0;
    }
    Replication replication = LG_TRY(GetReplication(sql, settings_.name));
    const int64_t now_ms = LG_TRY(SharedNowMs(sql));
    const bool is_ours = replication.runner == runner_;
    // A server that is alone need not wait for the lease of its earlier self.
    if (!is_ours && replication.lease_until_ms > now_ms && is_shared_) return 0;
    progress_.wanted_check = replication.check_result.empty() ? replication.check_id : 0;
    if (is_ours && !starts_session &&
        replication.lease_until_ms > now_ms + kLeaseMs - kRenewEveryMs &&
        has_reported_well_ == IsWell())
      return replication.session;
    if (!is_ours || starts_session) ++replication.session;
    replication.runner = runner_;
    replication.lease_until_ms = now_ms + kLeaseMs;
    has_reported_well_ = IsWell();
    if (has_reported_well_) trouble_.clear();
    replication.report = ToText({{"trouble", trouble_},
                                 {"has-surveyed", has_reported_well_},
                                 {"rows", progress_.rows + progress_.copied_rows},
                                 {"current-as-of-ms", progress_.current_as_of_ms.load()}});
    LG_TRY(SaveReplication(sql, settings_.name, replication));
    return replication.session;
  }

  void NoteFailure(const Error& error, const Context& context) {
    const std::string message = Printable(error.message);
    if (std::exchange(trouble_, message) != message)
      LogWarning("source {}: {}", settings_.name, message);
    if (error.kind != ErrorKind::kInvalid) return;
    std::ignore = state().Write([&](Sql& sql) -> Status {
      LG_TRY(context.Fence(sql));
      return StopSource(sql, settings_.name, message);
    });
  }

  void Supervise(const std::stop_token& stop) {
    std::optional<Context> context;
    std::future<Status> outcome;
    std::jthread session;
    Deadline start_at;
    int64_t retry_ms = 0;
    std::string last_failure;
    Deadline::duration proof{};
    for (; !stop.stop_requested(); Sleep(kLookEveryMs, stop)) {
      if (context && outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
        session = {};
        const Status status = is_interrupted_ ? Status() : outcome.get();
        const std::string failure =
            status || progress_.rows != rows_at_start_ ? "" : status.error().message;
        const bool is_stuck = std::exchange(last_failure, failure) == failure && !failure.empty();
        retry_ms = is_stuck ? std::min(2 * retry_ms + kLookEveryMs, kLongestRetryMs) : 0;
        proof = progress_.is_streaming.exchange(false) && is_stuck
                    ? std::min<Deadline::duration>(2 * (DeadlineIn(0) - start_at), kLongestProof)
                    : Deadline::duration();
        start_at = DeadlineIn(retry_ms);
        if (!status) NoteFailure(status.error(), *context);
        context.reset();
      }
      const bool starts = !context && HasPassed(start_at);
      const int64_t number = state()
                                 .Write([&](Sql& sql) { return Lease(sql, starts); })
                                 .value_or(context ? context->session : 0);
      if (context && number != context->session) {
        is_interrupted_ = true;
        session.request_stop();
      }
      if (!starts || number == 0) continue;
      is_interrupted_ = false;
      start_at = DeadlineIn(0);
      well_at_ = start_at + proof;
      rows_at_start_ = progress_.rows;
      context.emplace(services_, settings_, open_, definition_id_, number);
      std::packaged_task<Status(std::stop_token)> task([&](const std::stop_token& own) {
        return Guarded([&] { return RunSession(*context, progress_, own); });
      });
      outcome = task.get_future();
      session = std::jthread(std::move(task));
    }
    session = {};
    std::ignore = state().Write([&](Sql& sql) { return EndLease(sql); });
  }

  const Services services_;
  const Settings settings_;
  const OpenDatabase open_;
  const int64_t definition_id_;
  const std::string address_;
  const int64_t runner_ = env().random.PositiveId();
  const bool is_shared_ = env().cluster.is_shared();
  Progress progress_;
  // These belong to the supervisor.
  Deadline well_at_;
  int64_t rows_at_start_ = 0;
  std::string trouble_;
  bool has_reported_well_ = false;
  bool is_interrupted_ = false;
  std::jthread supervisor_;
};

}  // namespace

Result<std::shared_ptr<Source>> OpenDatabaseSource(const Services& services, Settings settings,
                                                   OpenDatabase open, int64_t definition_id) {
  std::string address = LG_TRY(open(settings, {}))->address();
  return std::make_shared<DatabaseSource>(services, std::move(settings), open, definition_id,
                                          std::move(address));
}

}  // namespace lakegate::sources::replica
