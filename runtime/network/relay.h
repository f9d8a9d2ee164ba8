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

// A host's gateway for actors' messages, on a thread of its own. Actors have only local sockets,
// and two hosts have two connections each way however many actors they run: one is for heartbeats,
// which thus never queue behind bulk data.
//
// A packet from a host with newer routes waits until this host has them too. So no actor hears of
// what followed a move, and then answers the process that was left behind.
class Relay {
 public:
  Relay(const Access& access, Directory directory);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { network_.interrupt(); }

  [[nodiscard]] const std::string& address() const { return address_; }

  // Rewrites the directory to match. An actor that stays on this host keeps its address.
  void route(const Routes& routes);

 private:
  struct Route {
    std::string address;  // Of the actor if it is here, and otherwise of its host's relay.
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
  File rerouted_;  // An event counter.
  zmq::socket_t from_actors_;
  zmq::socket_t from_hosts_;
  std::string local_address_ = new_local_address();
  std::string address_;

  std::mutex mutex_;  // Guards these two.
  std::int64_t revision_ = 0;
  std::map<std::string, Route> routes_;

  std::map<std::pair<std::string, bool>, zmq::socket_t> queues_;  // By address and urgency.
  std::deque<Packet> early_;
  std::jthread thread_;
};

}  // namespace sluice
