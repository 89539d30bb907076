#include "cli/serve.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "api/access_check.h"
#include "api/access_routes.h"
#include "api/compression.h"
#include "api/console/routes.h"
#include "api/dead_letter_routes.h"
#include "api/flight/server.h"
#include "api/history_routes.h"
#include "api/http/router.h"
#include "api/http/server.h"
#include "api/import_routes.h"
#include "api/limit_check.h"
#include "api/limit_routes.h"
#include "api/lock_routes.h"
#include "api/maintenance_routes.h"
#include "api/monitor_routes.h"
#include "api/node_routes.h"
#include "api/read_routes.h"
#include "api/reconcile_routes.h"
#include "api/routes.h"
#include "api/source_routes.h"
#include "api/sql_routes.h"
#include "api/tracing.h"
#include "api/writers/writer_routes.h"
#include "base/log.h"
#include "base/log_context.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/server_flags.h"
#include "cli/stop_signal.h"
#include "cluster/cluster.h"
#include "optimize/spark/hand_off.h"
#include "server/lake.h"
#include "server/maintenance.h"
#include "server/options.h"
#include "server/reads.h"

namespace lakegate::cli {
namespace {

// Together, these two leave time to publish within the 30 seconds that orchestrators allow by
// default.
constexpr int64_t kFinishRequestsMs = 15 * kSecondMs;
constexpr int64_t kUnwindRequestsMs = 5 * kSecondMs;

// Gives the limit now in force.
rlim_t RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
}

Result<std::unique_ptr<optimize::SparkHandOff>> OpenSpark(const server::Options& options) {
  return WithContext(optimize::SparkHandOff::Open(options.sections, options.advertised_url,
                                                  options.data_directory),
                     "[spark]");
}

// Null if it is off. The default port being taken is no error: a machine may run several servers.
Result<std::unique_ptr<api::FlightServer>> StartFlight(
    const std::string& address, server::Reads& reads, server::SqlService& sql,
    access::Authority& authority, access::Limiter& limiter, const api::Exposure& exposure) {
  if (address == "off") return nullptr;
  auto flight =
      WithContext(api::FlightServer::Start(address, reads, sql, authority, limiter, exposure),
                  "--flight-listen");
  if (address != kDefaultFlightAddress || !FailedWith(flight, ErrorKind::kUnavailable)) {
    return flight;
  }
  LogWarning("Arrow Flight is off: {}", flight.error().message);
  return nullptr;
}

// The examples are not indented, so that they can be pasted.
void PrintWelcome(const std::string& url, const api::FlightServer* flight,
                  const server::Options& options) {
  const std::string text =
      fmt::format(R"(Lakegate {0} is listening on {1} with its data in {2}
The console is at {1}/
{3}
Send a row:

curl -d '{{"id": 1, "message": "hello"}}' '{1}/api/v1/tables/demo.events/rows'

Read it in Python, after pip install "pyiceberg[pyarrow]":

from pyiceberg.catalog import load_catalog
catalog = load_catalog("lakegate", uri="{1}")
print(catalog.load_table("demo.events").scan().to_arrow().to_pylist())

)",
                  Version(), url, Printable(options.data_directory),
                  flight == nullptr ? "" : fmt::format("Arrow Flight is on {}\n", flight->url()));
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

Status Drain(api::Server& server, server::Lake& lake) {
  LogInfo("stopping: finishing requests, then publishing staged rows");
  bool idle = server.Stop(kFinishRequestsMs);
  if (!idle) {
    LogWarning("cut off the requests that took over {}", FormatDuration(kFinishRequestsMs));
    idle = server.Stop(kUnwindRequestsMs);
  }
  Status drained = WithContext(lake.Drain(), "staged rows are kept for the next start");
  if (idle) return drained;
  // Destructors would wait for the handlers that still run.
  LogError("stopped with requests still running{}", drained ? "" : "; " + drained.error().message);
  std::_Exit(EXIT_FAILURE);
}

Status Work(const Arguments& arguments) {
  LG_TRY(SetLogFormat(arguments.Text("--log-format")));
  const server::Options options = LG_TRY(ReadOptions(arguments));
  StopSignal stop;
  std::signal(SIGXFSZ, SIG_IGN);
  RaiseOpenFileLimit();
  const auto spark = LG_TRY(OpenSpark(options));
  const auto lake = LG_TRY(server::Lake::Open(options, server::Lake::Role::kWorker));
  server::Maintenance maintenance(*lake, server::Lake::Role::kWorker);
  maintenance.Start(spark.get());
  LogInfo("maintaining the tables of {}", lake->options().data_directory);
  stop.Wait();
  return {};
}

}  // namespace

Status RunServer(const Arguments& arguments,
                 const std::function<void(const std::string& url)>& on_ready) {
  LG_TRY(SetLogFormat(arguments.Text("--log-format")));
  server::Options options = LG_TRY(ReadOptions(arguments));
  const api::Exposure exposure = LG_TRY(ReadExposure(arguments));
  const access::Settings access_settings = LG_TRY(ReadAccess(arguments));
  StopSignal stop;
  std::signal(SIGPIPE, SIG_IGN);
  // A write past `ulimit -f` then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  api::ServerLimits limits;
  // The other half of the file descriptors is for tables' files.
  limits.max_connections =
      static_cast<int>(std::min<rlim_t>(limits.max_connections, RaiseOpenFileLimit() / 2));

  // These are declared before the server, which must be destroyed first. They are opened after the
  // server, so that a wrong address leaves no folder behind.
  std::unique_ptr<server::Lake> lake;
  std::unique_ptr<access::Authority> authority;
  std::unique_ptr<access::Limiter> limiter;
  std::optional<server::Reads> reads;
  std::optional<server::SqlService> sql;
  std::unique_ptr<optimize::SparkHandOff> spark;
  std::optional<server::Maintenance> maintenance;
  std::unique_ptr<sources::Sources> sources;
  std::optional<server::Monitor> monitor;
  api::Router router;
  const auto server = LG_TRY(api::Server::Listen(arguments.Text("--listen"), limits, exposure));
  if (options.advertised_url.empty()) options.advertised_url = server->url();
  spark = LG_TRY(OpenSpark(options));
  lake = LG_TRY(server::Lake::Open(options));
  authority = LG_TRY(access::Authority::Open(lake->env().database, lake->env().store,
                                             lake->options().warehouse, lake->env().clock,
                                             access_settings));
  limiter = LG_TRY(access::Limiter::Open(lake->env()));
  api::TraceRequests(router);
  router.Use(api::CompressReplies());
  router.Use(api::ShapePaimonErrors());
  router.Use(api::CheckAccess(*authority));
  api::NamePrincipals(router);
  router.Use(api::CheckLimits(*limiter, *lake, *authority));
  api::ForwardCommits(router, *lake);
  router.Use(api::AuditChanges(*authority));
  lake->env().cluster.SetNodeToken(authority->node_token());
  api::AddNodeRoutes(router, *lake, options.advertised_url);
  api::AddLockRoutes(router, *lake);
  api::AddAccessRoutes(router, *authority);
  api::AddLimitRoutes(router, *limiter, lake->env());
  api::AddMaintenanceRoutes(router, *lake, maintenance.emplace(*lake));
  api::AddHistoryRoutes(router, *lake, *maintenance);
  api::AddRoutes(router, *lake);
  api::AddImportRoutes(router, *lake);
  api::AddWriterRoutes(router, *lake, *maintenance);
  api::AddReconcileRoutes(router, *lake);
  sources = LG_TRY(
      sources::Sources::Open(lake->options().sections.value("kafka", Json()),
                             {lake->gateway(), *limiter, lake->options().memory_limit_bytes / 8},
                             {lake->options().data_directory, options.secret_key_file}));
  api::AddSourceRoutes(router, *sources);
  const server::SqlSettings sql_settings = LG_TRY(server::SqlSettings::Of(lake->options()));
  api::AddReadRoutes(router, reads.emplace(*lake, sql_settings.cache_bytes));
  const auto admit = [&](const catalog::TableName& table) -> Status {
    const auto refusal = limiter->Find("", {&table.space, 1}).Admit(/*has_body=*/false);
    return refusal ? Fail(ErrorKind::kOverloaded, "{}", refusal->message) : Status();
  };
  api::AddSqlRoutes(router, sql.emplace(*reads, sql_settings.limits, admit));
  api::AddDeadLetterRoutes(router, *reads, *maintenance);
  api::AddMonitorRoutes(router, monitor.emplace(*lake, [&] { return sources->List(); }), *limiter);
  api::AddConsoleRoutes(router, *lake);
  auto flight = LG_TRY(
      StartFlight(arguments.Text("--flight-listen"), *reads, *sql, *authority, *limiter, exposure));
  server->Start(router);
  limiter->Start(lake->scheduler());
  maintenance->Start(spark.get());
  sources->Start();
  monitor->Start();
  if (on_ready) {
    on_ready(server->url());
  } else {
    PrintWelcome(server->url(), flight.get(), lake->options());
  }

  stop.Wait();
  sources->Stop();
  flight.reset();
  maintenance->Stop();
  return Drain(*server, *lake);
}

Command ServeCommand() {
  return {"serve", "Run the server", ServerFlags(),
          [](const Arguments& arguments) { return RunServer(arguments, nullptr); }};
}

Command WorkerCommand() {
  return {"worker", "Maintain a server's tables in a separate process", WorkerFlags(), Work};
}

}  // namespace lakegate::cli
