// Implements the ZeroMQ helpers, including the zero-copy conversion between frames and ZeroMQ
// messages.

#include "runtime/actor/sockets.h"

#include <unistd.h>

#include <cerrno>
#include <vector>

#include "runtime/base/errors.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

zmq::message_t lend(const Frame& frame) {
  constexpr std::int64_t kWorthALoan = 1024;
  if (frame.size() < kWorthALoan) return {frame.begin(), frame.end()};
  const auto give_back = [](void*, void* loan) { delete static_cast<Frame*>(loan); };
  return {const_cast<char*>(frame.span().data()), frame.span().size(), give_back, new Frame(frame)};
}

Frame borrow(zmq::message_t message) {
  auto owner = std::make_shared<const zmq::message_t>(std::move(message));
  return {{owner->data<char>(), owner->size()}, owner};
}

}  // namespace

zmq::context_t new_context(int threads) {
  // ZeroMQ's default of 1,023 sockets would limit the number of actors on a host.
  constexpr int kMaxSockets = 1 << 14;
  return zmq::context_t(threads, kMaxSockets);
}

std::string new_local_address() { return "ipc://@sluice-" + unique_word(); }

void bind_for_this_user(zmq::socket_t& socket, const std::string& address) {
  // An abstract socket has no file permissions, so peers are filtered by user id.
  const uid_t user = ::geteuid();
  if (zmq_setsockopt(socket.handle(), ZMQ_IPC_FILTER_UID, &user, sizeof user) != 0) {
    throw_errno("keep other users from the socket");
  }
  socket.set(zmq::sockopt::linger, 0);
  socket.bind(address);
}

void connect_once_there(zmq::socket_t& socket, const std::string& address) {
  socket.set(zmq::sockopt::linger, 0);
  // A negative interval means that the caller has turned reconnection off.
  if (socket.get(zmq::sockopt::reconnect_ivl) >= 0) {
    socket.set(zmq::sockopt::reconnect_ivl, 5);  // The intervals are in milliseconds.
    socket.set(zmq::sockopt::reconnect_ivl_max, 100);
  }
  socket.connect(address);
}

zmq::socket_t unbounded_queue(zmq::context_t& context) {
  zmq::socket_t socket(context, zmq::socket_type::push);
  socket.set(zmq::sockopt::sndhwm, 0);
  return socket;
}

void send_packet(zmq::socket_t& socket, std::span<const Frame> frames) {
  for (const Frame& frame : frames) {
    INVARIANT(frame.size() <= kMaxFrameBytes);  // The limits on config values guarantee this.
    const auto more = &frame == &frames.back() ? zmq::send_flags::none : zmq::send_flags::sndmore;
    // A send fails only if the peer broke the protocol, after which ZeroMQ does not reconnect. Such
    // a peer is treated as dead.
    if (!socket.send(lend(frame), more | zmq::send_flags::dontwait)) return;
  }
}

std::optional<Packet> receive_packet(zmq::socket_t& socket) {
  Packet packet;
  packet.reserve(2);
  for (bool more = true; more;) {
    zmq::message_t part;
    if (!socket.recv(part, zmq::recv_flags::dontwait)) return std::nullopt;
    more = part.more();
    packet.push_back(borrow(std::move(part)));
  }
  return packet;
}

void wait_for_input(std::initializer_list<zmq::socket_t*> sockets, std::span<const int> descriptors,
                    Duration timeout) {
  std::vector<zmq_pollitem_t> items;
  for (zmq::socket_t* socket : sockets) items.push_back({socket->handle(), 0, ZMQ_POLLIN, 0});
  for (const int descriptor : descriptors) items.push_back({nullptr, descriptor, ZMQ_POLLIN, 0});
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(timeout, Duration{}));
  if (zmq_poll(items.data(), static_cast<int>(items.size()), wait.count()) < 0 && errno != EINTR) {
    throw zmq::error_t();
  }
}

}  // namespace sluice
