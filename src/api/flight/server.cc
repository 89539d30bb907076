#include "api/flight/server.h"

#include <arrow/flight/server.h>
#include <arrow/flight/server_auth.h>
#include <arrow/flight/server_middleware.h>
#include <arrow/record_batch.h>
#include <grpcpp/server_builder.h>

#include "api/flight/call.h"
#include "api/flight/otlp_service.h"
#include "api/flight/pass.h"
#include "api/flight/put.h"
#include "api/flight/request.h"
#include "api/flight/sql_service.h"
#include "api/http/listener.h"
#include "api/http/tls.h"
#include "api/tracing.h"
#include "base/guarded.h"
#include "base/log.h"
#include "base/log_context.h"
#include "base/scheduler.h"
#include "base/text.h"
#include "server/reads.h"

namespace lakegate::api {
namespace {

namespace flight = arrow::flight;

// An endpoint costs a planning pass and a call, so each gets at least this much of either.
constexpr int64_t kMinEndpointBytes = 2 * kMiB;
constexpr int64_t kMinEndpointFiles = 32;
constexpr int kHandshakeTimeoutMs = 10 * kSecondMs;

Result<FlightRequest> RequestOf(const flight::FlightDescriptor& descriptor) {
  return descriptor.type == flight::FlightDescriptor::PATH ? RequestFromPath(descriptor.path)
                                                           : RequestFromJson(descriptor.cmd);
}

int CountEndpoints(const FlightRequest& request, const scan::PlanCounts& counts) {
  // Shares could not agree on which rows make up a limit.
  if (request.query.limit) return 1;
  const int64_t worthwhile =
      std::max(counts.bytes / kMinEndpointBytes, counts.files / kMinEndpointFiles);
  const int most = std::min(CoreCount(), kMaxFlightEndpoints);
  return request.endpoints.value_or(std::clamp<int64_t>(worthwhile, 1, most));
}

class Batches final : public arrow::RecordBatchReader {
 public:
  Batches(const flight::ServerCallContext& call, std::unique_ptr<scan::Read> rows)
      : call_(call), rows_(std::move(rows)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return rows_->stream().arrow_schema(); }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    const RequestScope scope(request_);
    for (batch->reset(); *batch == nullptr && !has_ended_;) {
      if (call_.is_cancelled()) return arrow::Status::Cancelled("the scan was cancelled");
      ARROW_ASSIGN_OR_RAISE(scan::Chunk chunk, ToFlight(rows_->Next()));
      *batch = std::move(chunk.batch);
      has_ended_ = chunk.is_last;
    }
    return arrow::Status::OK();
  }

 private:
  const flight::ServerCallContext& call_;
  const std::unique_ptr<scan::Read> rows_;
  // Batches are read after the handler has returned.
  const RequestScope::Fields request_ = RequestScope::Current();
  bool has_ended_ = false;
};

// Arrow gives a stream a thread and reads its first message before any handler sees it, so a
// caller without a token is turned away here.
class Gate final : public flight::ServerMiddlewareFactory {
 public:
  explicit Gate(access::Authority& authority) : authority_(authority) {}

  arrow::Status StartCall(const flight::CallInfo& /*info*/, const flight::ServerCallContext& call,
                          std::shared_ptr<flight::ServerMiddleware>* /*middleware*/) override {
    Pass pass(authority_, call, "");
    const Status known = pass.Authenticate();
    if (known) return arrow::Status::OK();
    const RequestScope scope = TraceCall(call);
    return ToFlight(known.error(), pass);
  }

 private:
  access::Authority& authority_;
};

// The JDBC driver begins with a handshake, in which nothing is left to do once the gate has passed
// it.
class EmptyHandshake final : public flight::ServerAuthHandler {
 public:
  arrow::Status Authenticate(const flight::ServerCallContext& /*call*/,
                             flight::ServerAuthSender* /*out*/,
                             flight::ServerAuthReader* /*in*/) override {
    return arrow::Status::OK();
  }
  arrow::Status IsValid(const flight::ServerCallContext& /*call*/, const std::string& /*token*/,
                        std::string* /*identity*/) override {
    return arrow::Status::OK();
  }
};

class Service final : public flight::FlightServerBase {
 public:
  Service(server::Reads& reads, server::SqlService& sql, access::Authority& authority,
          access::Limiter& limiter)
      : reads_(reads),
        authority_(authority),
        limiter_(limiter),
        puts_(reads.lake(), limiter),
        otlp_(MakeOtlpService(reads.lake(), authority, limiter)),
        sql_(MakeFlightSql(sql, authority, limiter)) {}

  arrow::Status Listen(flight::FlightServerOptions options) {
    options.builder_hook = [this](void* builder) {
      auto& server = *static_cast<grpc::ServerBuilder*>(builder);
      server.RegisterService(otlp_.get());
      server.SetMaxReceiveMessageSize(static_cast<int>(puts_.max_batch_bytes()));
      server.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeTimeoutMs);
      // With its probes, gRPC widens each stream's window for as long as the client keeps up.
      const auto window_bytes = static_cast<int>(puts_.read_ahead_bytes());
      server.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
      server.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, window_bytes);
      server.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, window_bytes);
    };
    options.middleware.emplace_back("gate", std::make_shared<Gate>(authority_));
    options.auth_handler = std::make_shared<EmptyHandshake>();
    return Init(options);
  }

  arrow::Status DoPut(const flight::ServerCallContext& call,
                      std::unique_ptr<flight::FlightMessageReader> reader,
                      std::unique_ptr<flight::FlightMetadataWriter> writer) override {
    const RequestScope scope = TraceCall(call);
    if (IsFlightSql(reader->descriptor().cmd))
      return sql_->DoPut(call, std::move(reader), std::move(writer));
    Pass pass(authority_, call, "ingest");
    const Status status = Guarded([&] { return puts_.Serve(call, pass, *reader, *writer); });
    return status ? arrow::Status::OK() : ToFlight(status.error(), pass);
  }

  arrow::Status GetFlightInfo(const flight::ServerCallContext& call,
                              const flight::FlightDescriptor& descriptor,
                              std::unique_ptr<flight::FlightInfo>* info) override {
    const RequestScope scope = TraceCall(call);
    if (IsFlightSql(descriptor.cmd)) return sql_->GetFlightInfo(call, descriptor, info);
    ARROW_ASSIGN_OR_RAISE(FlightRequest request,
                          Admit(call, [&] { return RequestOf(descriptor); }));
    // Several endpoints have to agree on a snapshot.
    if (request.endpoints > 1 && !request.query.snapshot_id && !request.query.as_of_ms)
      request.query.ref = request.query.ref.value_or("main");
    ARROW_ASSIGN_OR_RAISE(const server::OpenRead read,
                          ToFlight(reads_.Scan(request.table, request.query, std::nullopt)));
    // No snapshot has the staged rows, so one ticket reads them as they are by then.
    if (read.has_staged_rows) {
      request.endpoints = 1;
    } else {
      request.query.snapshot_id = read.snapshot_id;
    }
    request.query.schema_id = read.schema_id;
    request.query.last_column_id = read.last_column_id;
    // The table may get its first snapshot before the ticket is used.
    if (!read.snapshot_id && !read.has_staged_rows) request.query.limit = 0;
    std::vector<flight::FlightEndpoint> endpoints(CountEndpoints(request, *read.counts));
    request.share = {0, static_cast<int>(endpoints.size())};
    for (flight::FlightEndpoint& endpoint : endpoints) {
      endpoint.ticket = flight::Ticket(ToTicket(request));
      ++request.share.index;
    }
    constexpr int64_t kUnknown = -1;
    ARROW_ASSIGN_OR_RAISE(
        auto made,
        flight::FlightInfo::Make(*read.rows->stream().arrow_schema(), descriptor, endpoints,
                                 kUnknown, kUnknown, /*ordered=*/false, ToText(read.Report())));
    *info = std::make_unique<flight::FlightInfo>(std::move(made));
    return arrow::Status::OK();
  }

  arrow::Status GetSchema(const flight::ServerCallContext& call,
                          const flight::FlightDescriptor& descriptor,
                          std::unique_ptr<flight::SchemaResult>* schema) override {
    const RequestScope scope = TraceCall(call);
    if (IsFlightSql(descriptor.cmd)) return sql_->GetSchema(call, descriptor, schema);
    ARROW_ASSIGN_OR_RAISE(const FlightRequest request,
                          Admit(call, [&] { return RequestOf(descriptor); }));
    ARROW_ASSIGN_OR_RAISE(const server::OpenRead read,
                          ToFlight(reads_.Scan(request.table, request.query, std::nullopt)));
    return flight::SchemaResult::Make(*read.rows->stream().arrow_schema()).Value(schema);
  }

  arrow::Status DoGet(const flight::ServerCallContext& call, const flight::Ticket& ticket,
                      std::unique_ptr<flight::FlightDataStream>* stream) override {
    const RequestScope scope = TraceCall(call);
    if (IsFlightSql(ticket.ticket)) return sql_->DoGet(call, ticket, stream);
    ARROW_ASSIGN_OR_RAISE(const FlightRequest request,
                          Admit(call, [&] { return RequestFromJson(ticket.ticket); }));
    ARROW_ASSIGN_OR_RAISE(
        server::OpenRead read,
        ToFlight(reads_.Scan(request.table, request.query, std::nullopt, request.share)));
    *stream = std::make_unique<flight::RecordBatchStream>(
        std::make_shared<Batches>(call, std::move(read.rows)));
    return arrow::Status::OK();
  }

  arrow::Status DoAction(const flight::ServerCallContext& call, const flight::Action& action,
                         std::unique_ptr<flight::ResultStream>* result) override {
    const RequestScope scope = TraceCall(call);
    return sql_->DoAction(call, action, result);
  }

 private:
  // The request of a caller who may read its table.
  arrow::Result<FlightRequest> Admit(const flight::ServerCallContext& call,
                                     const std::function<Result<FlightRequest>()>& parse) {
    Pass pass(authority_, call, "scan");
    Result<FlightRequest> request = pass.Authenticate().and_then(parse);
    if (!request) return ToFlight(request.error(), pass);
    const Status allowed = pass.Require(access::Level::kRead, request->table);
    if (!allowed) return ToFlight(allowed.error());
    const access::Meters meters = limiter_.Find(pass.caller().name(), {&request->table.space, 1});
    if (const auto refusal = meters.Admit(/*has_body=*/false))
      return ToFlight(Refuse(call, *refusal).error());
    return *std::move(request);
  }

  server::Reads& reads_;
  access::Authority& authority_;
  access::Limiter& limiter_;
  Puts puts_;
  const std::shared_ptr<grpc::Service> otlp_;
  const std::unique_ptr<flight::FlightServerBase> sql_;
};

class RunningServer final : public FlightServer {
 public:
  RunningServer(std::unique_ptr<Service> service, std::string origin)
      : service_(std::move(service)), origin_(std::move(origin)) {}

  ~RunningServer() override {
    const auto now = std::chrono::system_clock::now();
    std::ignore = service_->Shutdown(&now);
  }

  std::string url() const override { return fmt::format("{}:{}", origin_, service_->port()); }

 private:
  const std::unique_ptr<Service> service_;
  const std::string origin_;
};

}  // namespace

Result<std::unique_ptr<FlightServer>> FlightServer::Start(
    const std::string& address, server::Reads& reads, server::SqlService& sql,
    access::Authority& authority, access::Limiter& limiter, const Exposure& exposure) {
  const auto in_use = [&] {
    return Fail(ErrorKind::kUnavailable,
                "cannot serve Arrow Flight on {}; give --flight-listen another address, or off",
                Excerpt(address));
  };
  // gRPC would take any address, and explains a failure only in its own log.
  if (const auto trial = ListenOn(address, exposure); !trial) {
    if (trial.error().kind == ErrorKind::kUnavailable) return in_use();
    return Fail(trial.error().kind, "--flight-listen: {}", trial.error().message);
  }
  const size_t colon = address.rfind(':');
  std::string host = AsciiLower(address.substr(0, colon));
  if (host == "localhost") host = "127.0.0.1";
  auto service = std::make_unique<Service>(reads, sql, authority, limiter);
  const std::string origin = (exposure.uses_tls() ? "grpc+tls://" : "grpc://") + host;
  const auto location = flight::Location::Parse(origin + address.substr(colon));
  if (!location.ok()) return in_use();
  flight::FlightServerOptions options(*location);
  if (exposure.uses_tls()) {
    const TlsIdentity tls = LG_TRY(TlsIdentity::Load(exposure));
    options.tls_certificates.push_back({tls.cert_pem(), tls.key_pem()});
  }
  if (!service->Listen(options).ok()) return in_use();
  return std::make_unique<RunningServer>(std::move(service), origin);
}

}  // namespace lakegate::api
