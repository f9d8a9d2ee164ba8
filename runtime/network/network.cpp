// Binds and connects a trial's ZeroMQ sockets. TCP connections are encrypted with CURVE. Both ends
// use the trial's one key pair, and a server admits only clients that have it.

#include "runtime/network/network.h"

#include <system_error>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

// Answers one authentication request, whose frames are defined by ZeroMQ's RFC 27.
void answer_zap(zmq::socket_t& handler, const std::string& admitted) {
  enum : std::uint8_t {
    kVersion,
    kRequestId,
    kDomain,
    kAddress,
    kIdentity,
    kMechanism,
    kClientKey,
    kCount
  };
  wait_for_input({&handler}, {}, std::chrono::hours(1));
  const std::optional<Packet> request = receive_packet(handler);
  if (!request) return;
  const bool known = request->size() == kCount && text_in((*request)[kMechanism]) == "CURVE" &&
                     text_in((*request)[kClientKey]) == admitted;
  send_packet(handler, Packet{request->at(kVersion),
                              request->at(kRequestId),
                              frame_of(known ? "200" : "400"),
                              {},
                              {},
                              {}});
}

std::string decode_z85(const std::string& text) {
  std::string bytes(text.size() * 4 / 5, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(bytes.data()), text.c_str());
  return bytes;
}

}  // namespace

Network::Network(const Access& access, int threads)
    : ip_(access.ip), context_(new_context(threads)) {
  if (!access.key_file.empty()) key_ = read_key(access.key_file);
  if (ip_.empty()) return;
  INVARIANT(key_.has_value());
  zmq::socket_t handler(context_, zmq::socket_type::rep);
  handler.set(zmq::sockopt::linger, 0);
  handler.bind("inproc://zeromq.zap.01");
  authenticator_ = repeat_until_interrupted(
      [handler = std::move(handler), admitted = decode_z85(key_->public_half)]() mutable {
        answer_zap(handler, admitted);
      });
}

std::string Network::bind(zmq::socket_t& socket, int port) const {
  if (ip_.empty()) {
    bind_for_this_user(socket, new_local_address());
    return socket.get(zmq::sockopt::last_endpoint);
  }
  secure(socket, /*as_server=*/true);
  try {
    socket.bind(fmt::format("tcp://{}:{}", ip_, port));
  } catch (const zmq::error_t& error) {
    if (error.num() == ETERM) throw;
    throw std::system_error(error.num(), std::generic_category(),
                            fmt::format("cannot listen on {}:{}", ip_, port));
  }
  return socket.get(zmq::sockopt::last_endpoint);
}

void Network::connect(zmq::socket_t& socket, const std::string& address) const {
  if (!address.starts_with("ipc://")) secure(socket, /*as_server=*/false);
  connect_once_there(socket, address);
}

void Network::secure(zmq::socket_t& socket, bool as_server) const {
  if (!key_) throw UserError("a trial on the network needs its key: --key-file");
  namespace option = zmq::sockopt;
  socket.set(option::linger, 0);
  socket.set(option::curve_secretkey, key_->secret_half);
  if (as_server) {
    socket.set(option::curve_server, true);
    socket.set(option::zap_domain, "sluice");
  } else {
    socket.set(option::curve_publickey, key_->public_half);
    socket.set(option::curve_serverkey, key_->public_half);
    // Without a timeout, the kernel's own retries grow to be a minute apart.
    socket.set(option::connect_timeout, 3000);
  }
  // Without keepalives, a lost host's connections would stay open forever.
  socket.set(option::tcp_keepalive, 1);
  socket.set(option::tcp_keepalive_idle, 60);
}

}  // namespace sluice
