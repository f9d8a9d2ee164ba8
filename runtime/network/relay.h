#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "runtime/actor/directory.h"
#include "runtime/network/network.h"
#include "runtime/network/routes.h"

namespace sluice {

// Forwards actors' messages between hosts, on a thread of its own. Actors have only local sockets,
// and two hosts have two connections each way however many actors they run. One connection is for
// heartbeats, which thus never queue behind bulk data.
//
// A packet from a host with newer routes waits until this host has those routes too. Otherwise an
// actor could get a message sent after a peer moved, and answer the process that was left behind.
class Relay {
 public:
  Relay(const Access& access, Directory directory);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { network_.interrupt(); }

  [[nodiscard]] const std::string& address() const { return address_; }

  // Rewrites the host's directory of actor addresses to match `routes`. An actor that stays on this
  // host keeps its address.
  void route(const Routes& routes);

 private:
  struct Route {
    // The actor's address if the actor is on this host, and otherwise the address of its host's
    // relay.
    std::string address;
    bool here = false;
    bool urgent = false;
  };

  void turn();
  void pass_on(Packet packet);
  void deliver(const Packet& packet);
  [[nodiscard]] bool is_early(const Packet& packet) const;
  zmq::socket_t& queue_for(const Route& route);

  Network network_;
  Directory directory_;
  File rerouted_;  // An event counter that wakes the thread when the routes change.
  zmq::socket_t from_actors_;
  zmq::socket_t from_hosts_;
  std::string local_address_ = new_local_address();
  std::string address_;

  std::mutex mutex_;  // Guards revision_ and routes_.
  std::int64_t revision_ = 0;
  std::map<std::string, Route> routes_;

  // The outgoing sockets, by address and urgency.
  std::map<std::pair<std::string, bool>, zmq::socket_t> queues_;
  std::deque<Packet> early_;
  std::jthread thread_;
};

}  // namespace sluice
