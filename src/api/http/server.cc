#include "api/http/server.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "api/http/connection.h"
#include "api/http/listener.h"
#include "api/http/response_writer.h"
#include "api/http/socket.h"
#include "base/log.h"

namespace lakegate::api {
namespace {

// The stack is only address space, of which a request touches a few pages. It is large because
// handlers recurse through documents.
constexpr size_t kStackBytes = kMiB;
constexpr int kThreadsForNodes = 256;
constexpr int kThreadsForPublic = 64;
// A connection that has been quiet for less time may be about to send, so it is not closed to make
// room.
constexpr int64_t kMinQuietMs = kSecondMs;
constexpr size_t kMaxRefusedHeld = 256;
constexpr int kRefusedHoldMs = 1000;
// How late a connection may be closed after its timeout.
constexpr int kSweepMs = 1000;
constexpr std::chrono::milliseconds kAcceptPause(250);

// One thread watches the listener and all connections that have no request. A connection that has
// input gets a thread, which hands the connection back after the last request.
class ThreadedServer final : public Server {
 public:
  ThreadedServer(Listener listener, FileDescriptor watched, FileDescriptor stop_event,
                 const ServerLimits& limits, const Exposure& exposure,
                 std::optional<TlsIdentity> tls)
      : listener_(std::move(listener)),
        watched_(std::move(watched)),
        context_{.limits = limits,
                 .exposure = exposure,
                 .tls = std::move(tls),
                 .stop_event = std::move(stop_event)} {}

  ~ThreadedServer() override {
    ThreadedServer::Stop(0);
    std::unique_lock lock(mutex_);
    all_served_.wait(lock, [&] { return busy_.empty(); });
    if (last_finished_) pthread_join(*last_finished_, nullptr);
  }

  std::string url() const override {
    return (context_.tls ? "https://" : "http://") + listener_.authority;
  }

  void Start(const Router& router) override {
    context_.router = &router;
    LG_CHECK(Watch(listener_.descriptor, nullptr) && Watch(context_.stop_event, nullptr));
    watcher_ = std::thread([this] { WatchUntilStopped(); });
  }

  bool Stop(int64_t wait_ms) override {
    context_.stopping = true;
    eventfd_write(context_.stop_event.get(), 1);
    if (watcher_.joinable()) watcher_.join();
    listener_.descriptor = FileDescriptor();

    std::unique_lock lock(mutex_);
    for (Connections* parked : {&silent_, &idle_}) {
      while (!parked->empty()) CloseFirst(*parked);
    }
    if (all_served_.wait_until(lock, DeadlineIn(wait_ms), [&] { return busy_.empty(); }))
      return true;
    ready_.clear();
    for (const Connection& connection : busy_) connection.socket.Cut();
    return false;
  }

 private:
  struct Connection;
  using Connections = std::list<Connection>;

  struct Connection {
    ThreadedServer* server;
    Socket socket;
    Visit visit = {.is_first = true};
    // While the connection is watched: when it may be closed to make room, and when it times out.
    Deadline expendable_at;
    Deadline close_at;
    Connections::iterator position;
  };

  // A refused connection is kept open for a moment, so that the client gets to read the reason.
  struct Refused {
    Socket socket;
    Deadline close_at;
  };

  bool Watch(const FileDescriptor& descriptor, Connection* connection) {
    epoll_event event{.events = EPOLLIN, .data = {.ptr = connection}};
    return epoll_ctl(watched_.get(), EPOLL_CTL_ADD, descriptor.get(), &event) == 0;
  }

  // A handler may have kept the descriptor, so closing ours would not end the watch.
  void Unwatch(const Connection& connection) {
    epoll_ctl(watched_.get(), EPOLL_CTL_DEL, connection.socket.descriptor()->get(), nullptr);
  }

  void WatchUntilStopped() {
    pthread_setname_np(pthread_self(), "accept");
    std::array<epoll_event, 256> events;
    while (!context_.stopping) {
      const int count = epoll_wait(watched_.get(), events.data(), events.size(), kSweepMs);
      bool may_accept = false;
      std::unique_lock lock(mutex_);
      // Events are handled before any connection is closed, since an event may point to that
      // connection.
      for (const epoll_event& event : std::span(events.data(), std::max(count, 0))) {
        may_accept = may_accept || event.data.ptr == nullptr;
        if (event.data.ptr != nullptr) Wake(*static_cast<Connection*>(event.data.ptr));
      }
      for (Connections* parked : {&silent_, &idle_}) {
        while (!parked->empty() && HasPassed(parked->front().close_at)) CloseFirst(*parked);
      }
      StartThreads();
      lock.unlock();
      if (may_accept) Accept();
      while (!refused_.empty() &&
             (refused_.size() > kMaxRefusedHeld || HasPassed(refused_.front().close_at))) {
        refused_.pop_front();
      }
    }
    refused_.clear();
  }

  void Accept() {
    FileDescriptor accepted(accept4(listener_.descriptor.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!accepted) {
      if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) return;
      LogWarning("cannot accept a connection: {}", ErrnoText(errno));
      std::this_thread::sleep_for(kAcceptPause);
      return;
    }
    const Socket socket(std::move(accepted));
    if (const Status admitted = Admit(socket); !admitted) {
      // With TLS no refusal is sent, since a handshake would hold up the accepting of other
      // connections.
      if (context_.tls || !WriteResponse(socket, ErrorResponse(admitted.error()), {})) return;
      socket.EndOutput();
      refused_.push_back({socket, DeadlineIn(kRefusedHoldMs)});
    }
  }

  Status Admit(const Socket& socket) {
    const std::lock_guard lock(mutex_);
    const ServerLimits& limits = context_.limits;
    const size_t open = silent_.size() + idle_.size() + ready_.size() + busy_.size();
    if (std::cmp_greater_equal(open, limits.max_connections) && !MakeRoom()) {
      return Fail(ErrorKind::kOverloaded, "the server has reached its limit of {} connections",
                  limits.max_connections);
    }
    Connection& connection = silent_.emplace_back(this, socket);
    connection.position = std::prev(silent_.end());
    connection.expendable_at = DeadlineIn(kMinQuietMs);
    connection.close_at =
        DeadlineIn(context_.tls ? limits.handshake_timeout_ms : limits.idle_timeout_ms);
    if (Watch(*connection.socket.descriptor(), &connection)) return {};
    const std::string cause = ErrnoText(errno);
    silent_.pop_back();
    return Fail(ErrorKind::kOverloaded, "the server cannot watch another connection: {}", cause);
  }

  // The next six require the mutex.
  void CloseFirst(Connections& parked) {
    Unwatch(parked.front());
    parked.front().socket.EndOutput();
    parked.pop_front();
  }

  void Wake(Connection& connection) {
    Unwatch(connection);
    ready_.splice(ready_.end(), connection.visit.is_first ? silent_ : idle_, connection.position);
  }

  bool MakeRoom() {
    for (Connections* parked : {&silent_, &idle_}) {
      if (parked->empty() || !HasPassed(parked->front().expendable_at) ||
          parked->front().socket.AwaitInput(0, context_.stop_event)) {
        continue;
      }
      CloseFirst(*parked);
      return true;
    }
    return false;
  }

  std::optional<Room> RoomLeft() {
    if (threads_[Room::kForAll] < context_.limits.max_requests) return Room::kForAll;
    if (threads_[Room::kForNodes] < kThreadsForNodes) return Room::kForNodes;
    if (threads_[Room::kForPublic] < kThreadsForPublic) return Room::kForPublic;
    return std::nullopt;
  }

  void StartThreads() {
    for (auto room = RoomLeft(); room && !ready_.empty(); room = RoomLeft()) {
      Connection& connection = ready_.front();
      connection.visit.room = *room;
      pthread_attr_t attributes;
      pthread_attr_init(&attributes);
      pthread_attr_setstacksize(&attributes, kStackBytes);
      pthread_t thread{};
      const int code = pthread_create(&thread, &attributes, &RunVisit, &connection);
      pthread_attr_destroy(&attributes);
      // The connection then waits for a thread to end, or for the next sweep.
      if (code != 0) return;
      ++threads_[*room];
      busy_.splice(busy_.end(), ready_, connection.position);
    }
  }

  // Gives whether the connection is now watched.
  bool Park(Connection& connection) {
    if (context_.stopping || !Watch(*connection.socket.descriptor(), &connection)) return false;
    connection.visit.is_first = false;
    connection.expendable_at = DeadlineIn(kMinQuietMs);
    connection.close_at = DeadlineIn(context_.limits.idle_timeout_ms);
    idle_.splice(idle_.end(), busy_, connection.position);
    return true;
  }

  static void* RunVisit(void* argument) {
    Connection& connection = *static_cast<Connection*>(argument);
    pthread_setname_np(pthread_self(), "http");
    bool stays_open = false;
    try {
      stays_open =
          ServeConnection(connection.socket, connection.visit, connection.server->context_);
    } catch (const std::exception& exception) {
      LogError("a connection failed: {}", exception.what());
    }
    connection.server->Finish(connection, stays_open);
    return nullptr;
  }

  // Each thread joins the one that finished before it, and the destructor joins the last.
  void Finish(Connection& connection, bool stays_open) {
    std::unique_lock lock(mutex_);
    --threads_[connection.visit.room];
    if (!stays_open || !Park(connection)) {
      // A handler may have kept the descriptor, so closing ours is not enough to tell the peer.
      connection.socket.EndOutput();
      busy_.erase(connection.position);
    }
    StartThreads();
    const auto previous = std::exchange(last_finished_, pthread_self());
    if (busy_.empty()) all_served_.notify_all();
    lock.unlock();
    if (previous) pthread_join(*previous, nullptr);
  }

  Listener listener_;
  const FileDescriptor watched_;  // The epoll instance.
  ConnectionContext context_;
  std::thread watcher_;
  std::deque<Refused> refused_;  // Only the watcher's thread uses this.

  std::mutex mutex_;
  std::condition_variable all_served_;
  // Each connection is in one of these lists, oldest first. The first two lists are watched.
  Connections silent_;  // Has sent nothing yet.
  Connections idle_;    // Is between requests.
  Connections ready_;   // Has input, and waits for a thread.
  Connections busy_;    // Has a thread.
  std::map<Room, int> threads_;
  std::optional<pthread_t> last_finished_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::Listen(const std::string& address,
                                               const ServerLimits& limits,
                                               const Exposure& exposure) {
  std::optional<TlsIdentity> tls;
  if (exposure.uses_tls()) tls = LG_TRY(TlsIdentity::Load(exposure));
  Listener listener = LG_TRY(ListenOn(address, exposure));
  if (!IsLoopbackAuthority(listener.authority)) {
    if (!exposure.authenticated) {
      LogWarning("anyone who reaches {} can read and change every table", listener.authority);
    } else if (!tls) {
      LogWarning("tokens reach {} in plain text; give --tls-cert", listener.authority);
    }
  }
  FileDescriptor stop_event(eventfd(0, EFD_CLOEXEC));
  FileDescriptor watched(epoll_create1(EPOLL_CLOEXEC));
  if (!stop_event || !watched)
    return Fail(ErrorKind::kUnavailable, "cannot watch connections: {}", ErrnoText(errno));
  return std::make_unique<ThreadedServer>(std::move(listener), std::move(watched),
                                          std::move(stop_event), limits, exposure, std::move(tls));
}

}  // namespace lakegate::api
