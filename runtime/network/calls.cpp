// Implements request-reply calls. A caller monitors its socket to tell a broken connection or a
// refused key from a slow answer.

#include "runtime/network/calls.h"

#include <spdlog/spdlog.h>

#include <cstring>

#include "runtime/config/options.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

constexpr int kMaxThreads = 8;  // Each thread encrypts a few gigabits a second.

}  // namespace

Caller::Caller(Network& network, std::string address)
    : address_(std::move(address)),
      events_(network.context(), zmq::socket_type::pair),
      socket_(network.context(), zmq::socket_type::dealer) {
  const std::string monitor = "inproc://events-" + unique_word();
  zmq_socket_monitor(socket_.handle(), monitor.c_str(),
                     ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                         ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                         ZMQ_EVENT_DISCONNECTED);
  events_.set(zmq::sockopt::rcvhwm, 0);  // ZeroMQ's thread would block on a full queue.
  connect_once_there(events_, monitor);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  network.connect(socket_, address_);
}

// The monitor is stopped first, because ZeroMQ's thread would block on an event that has no
// receiver.
Caller::~Caller() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

Packet Caller::receive(Duration deadline, const std::stop_token& stop) {
  AwakeClock clock;
  const Instant start = clock.now();
  while (true) {
    if (auto answer = receive_packet(socket_)) return std::move(*answer);
    check_connection();
    if (stop.stop_requested()) throw NoAnswer("it was called off");
    if (clock.now() - start > deadline) {
      throw NoAnswer(fmt::format("{} did not answer within {}", address_, duration_text(deadline)));
    }
    wait_for_input({&socket_, &events_}, {}, std::chrono::milliseconds(20));
  }
}

// A server with a different key simply hangs up. A server that is shutting down hangs up too, but
// only once.
void Caller::check_connection() {
  constexpr int kHangUpsToConclude = 3;
  while (const auto report = receive_packet(events_)) {
    std::uint16_t event = 0;
    std::memcpy(&event, report->front().span().data(), sizeof event);
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      was_connected_ = true;
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
      if (!was_connected_ || (socket_.get(zmq::sockopt::events) & ZMQ_POLLIN) != 0) continue;
      throw NoAnswer(fmt::format("the connection to {} broke", address_));
    } else if (event != ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL ||
               ++handshakes_failed_ == kHangUpsToConclude) {
      throw KeyRefused(fmt::format("{} refused the key, or is no trial of Sluice's", address_));
    }
  }
}

Responder::Responder(Network& network, int port)
    : socket_(network.context(), zmq::socket_type::router) {
  socket_.set(zmq::sockopt::maxmsgsize, std::int64_t{1} << 20);  // Questions are small.
  address_ = network.bind(socket_, port);
}

void Responder::serve(const Handler& handler) {
  while (auto question = receive_packet(socket_)) {
    const std::string caller = text_in(question->front());
    question->erase(question->begin());
    try {
      handler(caller, *question);
    } catch (const MalformedMessage& error) {
      spdlog::warn("ignored a malformed question: {}", error.what());
    }
  }
}

void Responder::reply(const std::string& caller, Packet answer) {
  answer.insert(answer.begin(), frame_of(caller));
  send_packet(socket_, answer);
}

Service::Service(const Access& access, Handler handler)
    : network_(access, access.ip.empty() ? 1 : std::min(cpu_count(), kMaxThreads)),
      responder_(network_),
      thread_(repeat_until_interrupted([this, handler = std::move(handler)] {
        responder_.wait();
        responder_.serve([&](const std::string& caller, const Packet& question) {
          handler(responder_, caller, question);
        });
      })) {}

}  // namespace sluice
