#include "api/flight/otlp_service.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>

#include "api/ingest_options.h"
#include "api/tracing.h"
#include "base/guarded.h"
#include "base/log.h"
#include "base/log_context.h"
#include "sources/otlp/logs.h"

namespace lakegate::api {
namespace {

std::string MetadataOf(const grpc::ServerContext& call, const char* name) {
  const auto found = call.client_metadata().find(name);
  return found == call.client_metadata().end()
             ? ""
             : std::string(found->second.begin(), found->second.end());
}

// It takes its requests as bytes, so that none is parsed before its caller and its size are known.
class OtlpService final : public grpc::Service {
 public:
  OtlpService(server::Lake& lake, access::Authority& authority, access::Limiter& limiter)
      : lake_(lake), authority_(authority), limiter_(limiter) {
    using namespace grpc::internal;  // NOLINT(google-build-using-namespace)
    AddMethod(new RpcServiceMethod(
        "/opentelemetry.proto.collector.logs.v1.LogsService/Export", RpcMethod::NORMAL_RPC,
        new RpcMethodHandler<OtlpService, grpc::ByteBuffer, grpc::ByteBuffer>(&OtlpService::Export,
                                                                              this)));
  }

  grpc::Status Export(grpc::ServerContext* call, const grpc::ByteBuffer* request,
                      grpc::ByteBuffer* response) {
    const Result<access::CallerPtr> caller =
        authority_.Authenticate(MetadataOf(*call, "authorization"));
    if (FailedWith(caller, ErrorKind::kForbidden))
      return {grpc::UNAUTHENTICATED, caller.error().message};
    const Status done =
        Guarded([&]() -> Status { return Ingest(*call, *LG_TRY(caller), *request, *response); });
    if (done) return grpc::Status::OK;
    const Error& error = done.error();
    if (!sources::otlp::IsWorthRetrying(error))
      return {
          error.kind == ErrorKind::kForbidden ? grpc::PERMISSION_DENIED : grpc::INVALID_ARGUMENT,
          error.message};
    if (error.kind != ErrorKind::kOverloaded) LogError("OTLP: {}", error.message);
    return {grpc::UNAVAILABLE, error.message};
  }

 private:
  Status Ingest(const grpc::ServerContext& call, const access::Caller& caller,
                const grpc::ByteBuffer& request, grpc::ByteBuffer& response) {
    const catalog::TableName table =
        LG_TRY(sources::otlp::TableOf(MetadataOf(call, sources::otlp::kTableHeader)));
    const auto audit = [&](access::Outcome outcome) {
      if (authority_.is_on())
        authority_.audit().Record(
            {caller.name(), "ingest", {access::ScopeText(table)}, "otlp", outcome});
    };
    if (Status allowed = caller.Require(access::Level::kWrite, table); !allowed) {
      audit(access::Outcome::kRefused);
      return allowed;
    }
    const RequestScope scope(
        {.id = RequestIdFrom(MetadataOf(call, "x-request-id")), .principal = caller.name()});
    const access::Meters meters = limiter_.Find(caller.name(), {&table.space, 1});
    if (const auto refusal =
            meters.Admit(/*has_body=*/true).or_else([&] { return meters.RefuseGrowth(); }))
      return Fail(ErrorKind::kOverloaded, "{}", refusal->message);
    meters.CountBytes(static_cast<int64_t>(request.Length()));
    StringMap none;
    const IngestOptions options = LG_TRY(TakeIngestOptions(lake_, caller, table, {}, none));
    grpc::Slice bytes;
    if (std::cmp_greater(request.Length(), sources::otlp::kMaxBodyBytes) ||
        !request.DumpToSingleSlice(&bytes).ok())
      return Fail(ErrorKind::kTooLarge, "a request may have up to {}",
                  FormatSize(sources::otlp::kMaxBodyBytes));
    StringSource body({reinterpret_cast<const char*>(bytes.begin()), bytes.size()});
    const grpc::Slice reply(LG_TRY(sources::otlp::IngestLogs(lake_.gateway(), table, body,
                                                             sources::otlp::Encoding::kProtobuf,
                                                             options.terms, options.source)));
    response = grpc::ByteBuffer(&reply, 1);
    audit(access::Outcome::kDone);
    return {};
  }

  server::Lake& lake_;
  access::Authority& authority_;
  access::Limiter& limiter_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeOtlpService(server::Lake& lake, access::Authority& authority,
                                               access::Limiter& limiter) {
  return std::make_shared<OtlpService>(lake, authority, limiter);
}

}  // namespace lakegate::api
