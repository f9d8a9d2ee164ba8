#pragma once

#include <functional>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "runtime/network/network.h"

// Request-reply calls over ZeroMQ, for traffic other than actors' messages: commands, hosts that
// join, and bulk data. A request is called a question, and a reply an answer.
namespace sluice {

class NoAnswer : public std::runtime_error {
  using std::runtime_error::runtime_error;
};
class KeyRefused : public NoAnswer {
  using NoAnswer::NoAnswer;
};

// The client side of a call. Several questions may be outstanding at once. A caller is unusable
// after it has thrown NoAnswer.
class Caller {
 public:
  Caller(Network& network, std::string address);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller();

  [[nodiscard]] const std::string& address() const { return address_; }
  void send(const Packet& question) { send_packet(socket_, question); }
  // Throws NoAnswer at the deadline, on `stop`, or as soon as the connection breaks.
  Packet receive(Duration deadline, const std::stop_token& stop = {});

 private:
  void check_connection();

  std::string address_;
  zmq::socket_t events_;
  zmq::socket_t socket_;
  bool was_connected_ = false;
  int handshakes_failed_ = 0;
};

// The server side of a call. Its owner must call `serve` whenever the socket has input.
class Responder {
 public:
  // A handler calls `reply`, at once or later. If the handler throws MalformedMessage, the question
  // is dropped.
  using Handler = std::function<void(const std::string& caller, const Packet& question)>;

  explicit Responder(Network& network, int port = 0);

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] int descriptor() const { return socket_.get(zmq::sockopt::fd); }
  void wait() { wait_for_input({&socket_}, {}, std::chrono::hours(1)); }
  void serve(const Handler& handler);  // Handles all the questions that are waiting.
  void reply(const std::string& caller, Packet answer);

 private:
  zmq::socket_t socket_;
  std::string address_;
};

// Runs a Responder on a thread of its own. Only that thread calls the handler.
class Service {
 public:
  using Handler = std::function<void(Responder&, const std::string& caller, const Packet&)>;

  Service(const Access& access, Handler handler);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() { network_.interrupt(); }

  [[nodiscard]] const std::string& address() const { return responder_.address(); }

 private:
  Network network_;
  Responder responder_;
  std::jthread thread_;
};

}  // namespace sluice
