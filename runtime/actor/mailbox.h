#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "runtime/actor/directory.h"
#include "runtime/actor/sockets.h"

namespace sluice {

// An actor's sockets: an inbox that only this user's processes can reach, and a queue to each peer
// on this host and to the relay, which forwards messages to other hosts. Sending never blocks, so
// the actors' protocol must bound the queues.
class Mailbox {
 public:
  Mailbox(const std::string& name, Directory directory);

  // Returns whether the name is in the directory, or was there at an earlier call.
  [[nodiscard]] bool knows(const std::string& name);
  void follow_moves();  // Picks up changed addresses. Call this between receiving and sending.
  // Drops the packet if the directory has no such name.
  void send(const std::string& to, Packet packet);
  [[nodiscard]] std::optional<Packet> receive() { return receive_packet(inbox_); }

  // Sleeps until a packet arrives, one of `descriptors` can be read, or `timeout` has passed.
  void wait(std::span<const int> descriptors, Duration timeout) {
    wait_for_input({&inbox_}, descriptors, timeout);
  }

 private:
  const std::optional<Directory::Entry>& entry_of(const std::string& name);

  Directory directory_;
  File changes_;
  std::int64_t changes_seen_ = 0;
  std::set<std::string> known_;
  std::map<std::string, std::optional<Directory::Entry>> entries_;
  zmq::context_t context_ = new_context();
  zmq::socket_t inbox_;
  std::map<std::string, zmq::socket_t> queues_;  // The outgoing sockets, by address.
};

}  // namespace sluice
