#pragma once

#include <optional>
#include <string>
#include <thread>

#include "runtime/actor/sockets.h"
#include "runtime/network/access.h"
#include "runtime/network/key.h"

namespace sluice {

// The one place where a socket is put on TCP: always with CURVE, and with a ZAP handler that admits
// the trial's key alone. Its sockets must be gone before it is.
class Network {
 public:
  // Its `threads` share the connections, and encrypt. Throws UserError if the key is of no use.
  explicit Network(const Access& access, int threads = 1);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network() { interrupt(); }

  [[nodiscard]] zmq::context_t& context() { return context_; }

  // Returns the address. Port 0 is any that is free. Throws std::system_error.
  std::string bind(zmq::socket_t& socket, int port = 0) const;
  void connect(zmq::socket_t& socket, const std::string& address) const;

  void interrupt() { context_.shutdown(); }  // Every call on its sockets then throws zmq::error_t.

 private:
  void secure(zmq::socket_t& socket, bool as_server) const;

  std::string ip_;
  std::optional<Key> key_;
  zmq::context_t context_;
  std::jthread authenticator_;
};

// A thread that runs `work` over and over until the Network that it uses is interrupted.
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
