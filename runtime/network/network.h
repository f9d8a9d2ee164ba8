#pragma once

#include <optional>
#include <string>
#include <thread>

#include "runtime/actor/sockets.h"
#include "runtime/network/access.h"
#include "runtime/network/key.h"

namespace sluice {

// Binds and connects a trial's ZeroMQ sockets. Only this class puts a socket on TCP, always with
// CURVE encryption and with a ZAP (authentication) handler that admits only the trial's key.
// Destroy the sockets before their Network.
class Network {
 public:
  // `threads` I/O threads share the connections and the encryption. Throws UserError if the key is
  // unusable.
  explicit Network(const Access& access, int threads = 1);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network() { interrupt(); }

  [[nodiscard]] zmq::context_t& context() { return context_; }

  // Returns the bound address. Port 0 picks any free port. Throws std::system_error.
  std::string bind(zmq::socket_t& socket, int port = 0) const;
  void connect(zmq::socket_t& socket, const std::string& address) const;

  // Makes every call on this network's sockets throw zmq::error_t.
  void interrupt() { context_.shutdown(); }

 private:
  void secure(zmq::socket_t& socket, bool as_server) const;

  std::string ip_;
  std::optional<Key> key_;
  zmq::context_t context_;
  std::jthread authenticator_;
};

// Starts a thread that repeats `work` until the Network that it uses is interrupted.
template <class Work>
std::jthread repeat_until_interrupted(Work work) {
  return std::jthread([work = std::move(work)]() mutable {
    try {
      while (true) work();
    } catch (const zmq::error_t& error) {
      if (error.num() != ETERM) throw;
    }
  });
}

}  // namespace sluice
