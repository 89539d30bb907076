#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "api/flight/server.h"
#include "api/http/router.h"
#include "api/http/server.h"
#include "api/maintenance_routes.h"
#include "api/read_routes.h"
#include "api/routes.h"
#include "api/source_routes.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "service/data_folder.h"
#include "service/lake.h"
#include "service/maintenance.h"
#include "service/options.h"
#include "service/reads.h"

namespace lakegate::cli {
namespace {

// Together they leave time to publish within the 30 seconds that orchestrators allow by default.
constexpr int64_t kFinishRequestsMs = 15 * kSecondMs;
constexpr int64_t kUnwindRequestsMs = 5 * kSecondMs;

constexpr const char* kDefaultFlightAddress = "127.0.0.1:8815";

// Holds SIGTERM and SIGINT back until Wait. Make it before any thread, so that all inherit that.
class StopSignal {
 public:
  StopSignal() {
    main_thread_ = pthread_self();
    sigemptyset(&signals_);
    struct sigaction action = {};
    // A library may have started a thread before main, which would then get the signal.
    action.sa_handler = [](int number) { pthread_kill(main_thread_, number); };
    action.sa_flags = SA_RESTART;
    for (const int number : {SIGTERM, SIGINT}) {
      sigaddset(&signals_, number);
      sigaction(number, &action, nullptr);
    }
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // After this, Ctrl-C ends the process at once, which loses no acknowledged row.
  void Wait() {
    int number = 0;
    sigwait(&signals_, &number);
    std::signal(SIGINT, SIG_DFL);
    sigdelset(&signals_, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }

 private:
  static inline std::atomic<pthread_t> main_thread_;
  sigset_t signals_{};
};

// Gives the limit now in force.
rlim_t RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
}

Result<service::Options> ReadOptions(const Arguments& arguments) {
  service::Options options;
  options.data_directory = arguments.Text("--data");
  if (options.data_directory.empty()) return Invalid("--data must name a folder");
  options.state_url = arguments.Text("--state");
  options.sections = arguments.sections;
  options.warehouse = arguments.Text("--warehouse");
  options.allowed_locations = arguments.All("--allow-location");
  if (std::ranges::contains(options.allowed_locations, "")) {
    return Invalid("--allow-location must name a folder");
  }
  options.memory_limit_bytes = LG_TRY(arguments.SizeBytes("--memory-limit"));
  options.storage_write_delay_ms = LG_TRY(arguments.DurationMs("--storage-write-delay"));
  if (!arguments.Has("--maintenance")) return options;
  const std::string maintenance = arguments.Text("--maintenance");
  if (maintenance != "on" && maintenance != "off") {
    return Invalid("--maintenance is on or off, not '{}'", Excerpt(maintenance));
  }
  options.run_maintenance = maintenance == "on";
  return options;
}

// Null if it is off. The default port being taken is no error: a machine may run several servers.
Result<std::unique_ptr<api::FlightServer>> StartFlight(const std::string& address,
                                                       service::Reads& reads) {
  if (address == "off") return nullptr;
  auto flight = WithContext(api::FlightServer::Start(address, reads), "--flight-listen");
  if (address != kDefaultFlightAddress || !FailedWith(flight, ErrorKind::kUnavailable)) {
    return flight;
  }
  LogWarning("Arrow Flight is off: {}", flight.error().message);
  return nullptr;
}

// The examples are not indented, so that they can be pasted.
void PrintWelcome(const std::string& url, const api::FlightServer* flight,
                  const service::Options& options) {
  const std::string text =
      std::format(R"(Lakegate {0} is listening on {1} with its data in {2}
{3}
Send a row:

curl -d '{{"id": 1, "message": "hello"}}' '{1}/api/v1/tables/demo.events/rows'

Read it in Python, after pip install "pyiceberg[pyarrow]":

from pyiceberg.catalog import load_catalog
catalog = load_catalog("lakegate", uri="{1}")
print(catalog.load_table("demo.events").scan().to_arrow().to_pylist())

)",
                  Version(), url, Printable(options.data_directory),
                  flight == nullptr ? "" : std::format("Arrow Flight is on {}\n", flight->url()));
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

Status Drain(api::Server& server, service::Lake& lake) {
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

Status Serve(const Arguments& arguments) {
  const service::Options options = LG_TRY(ReadOptions(arguments));
  StopSignal stop;
  std::signal(SIGPIPE, SIG_IGN);
  // A write past `ulimit -f` then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  api::ServerLimits limits;
  // The other half is for tables' files.
  limits.max_connections =
      static_cast<int>(std::min<rlim_t>(limits.max_connections, RaiseOpenFileLimit() / 2));

  // Declared first, since the server must go before them; opened after it, so that a wrong address
  // leaves no folder behind.
  std::unique_ptr<service::Lake> lake;
  std::optional<service::Reads> reads;
  std::optional<service::Maintenance> maintenance;
  std::unique_ptr<ingest::KafkaSources> sources;
  api::Router router;
  const auto server = LG_TRY(api::Server::Listen(arguments.Text("--listen"), limits));
  lake = LG_TRY(service::Lake::Open(options));
  api::AddMaintenanceRoutes(router, *lake, maintenance.emplace(*lake));
  api::AddRoutes(router, *lake);
  sources = LG_TRY(ingest::KafkaSources::Open(options.sections.value("kafka", Json()),
                                              lake->gateway(), lake->tables(), lake->committer()));
  api::AddSourceRoutes(router, *sources);
  api::AddReadRoutes(router, reads.emplace(*lake));
  auto flight = LG_TRY(StartFlight(arguments.Text("--flight-listen"), *reads));
  server->Start(router);
  maintenance->Start();
  sources->Start();
  PrintWelcome(server->url(), flight.get(), lake->options());

  stop.Wait();
  sources->Stop();
  flight.reset();
  maintenance->Stop();
  return Drain(*server, *lake);
}

Status Work(const Arguments& arguments) {
  const service::Options options = LG_TRY(ReadOptions(arguments));
  StopSignal stop;
  std::signal(SIGXFSZ, SIG_IGN);
  RaiseOpenFileLimit();
  const auto lake = LG_TRY(service::Lake::Open(options, service::Lake::Role::kWorker));
  service::Maintenance maintenance(*lake, service::Lake::Role::kWorker);
  maintenance.Start();
  LogInfo("maintaining the tables of {}", lake->options().data_directory);
  stop.Wait();
  return {};
}

Status MoveState(const Arguments& arguments) {
  if (!arguments.Has("--state")) return Invalid("--state must name the PostgreSQL database");
  const int64_t rows =
      LG_TRY(service::DataFolder::MoveState(arguments.Text("--data"), arguments.Text("--state")));
  std::puts(std::format("Moved {} rows. Start the server with the same --state.", rows).c_str());
  return {};
}

}  // namespace

Command ServeCommand() {
  const service::Options defaults;
  std::vector<Parameter> parameters = {
      {"--data", "DIR", "Holds temporary files and the SQLite state", defaults.data_directory},
      {"--state", "URL", "Keep the state in PostgreSQL: postgresql://user@host/database"},
      {"--listen", "HOST:PORT", "A loopback address; port 0 picks a free one", "127.0.0.1:8181"},
      {"--flight-listen", "HOST:PORT", "For Arrow Flight: a loopback address, or off",
       kDefaultFlightAddress},
      {"--warehouse", "URI", "Where new tables go (default: warehouse within --data)"},
      {.name = "--allow-location",
       .value = "URI",
       .help = "Another folder where tables may keep files; repeatable",
       .repeated = true},
      {"--memory-limit", "SIZE", "For rows in flight and caches",
       FormatSize(defaults.memory_limit_bytes)},
      {"--maintenance", "on|off", "Whether this server compacts and cleans tables", "on"},
      {"--storage-write-delay", "TIME", "Added to each write, to imitate an object store", "0ms"}};
  for (Parameter& parameter : parameters) parameter.setting = true;
  return {"serve", "Run the server", std::move(parameters), Serve};
}

Command WorkerCommand() {
  std::vector<Parameter> parameters = ServeCommand().parameters;
  std::erase_if(parameters, [](const Parameter& parameter) {
    return parameter.name.ends_with("listen") || parameter.name == "--maintenance";
  });
  return {"worker", "Maintain a server's tables in a separate process", std::move(parameters),
          Work};
}

Command MoveStateCommand() {
  std::vector<Parameter> parameters = ServeCommand().parameters;
  std::erase_if(parameters, [](const Parameter& parameter) {
    return parameter.name != "--data" && parameter.name != "--state";
  });
  return {"move-state", "Move a stopped server's state from SQLite to PostgreSQL",
          std::move(parameters), MoveState};
}

}  // namespace lakegate::cli
