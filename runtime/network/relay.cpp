// Implements the relay, which carries messages between this host's actors and the relays of other
// hosts. Each packet bears the revision of its sender's routes, and waits if this host has not
// received that revision yet.

#include "runtime/network/relay.h"

#include <sys/eventfd.h>

#include <array>
#include <charconv>
#include <set>

namespace sluice {
namespace {

// Between hosts, an addressee frame and a revision frame precede a message's own frames. An actor
// sends only the addressee frame.
enum : std::uint8_t { kAddressee, kRevision, kFirstOfMessage };

constexpr int kPacketsPerTurn = 1024;
constexpr std::int64_t kCurveOverhead = 64;

}  // namespace

Relay::Relay(const Access& access, Directory directory)
    : network_(access),
      directory_(std::move(directory)),
      rerouted_(File::event_counter()),
      from_actors_(network_.context(), zmq::socket_type::pull),
      from_hosts_(network_.context(), zmq::socket_type::pull) {
  from_actors_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  from_hosts_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes + kCurveOverhead);
  bind_for_this_user(from_actors_, local_address_);
  address_ = network_.bind(from_hosts_);
  thread_ = repeat_until_interrupted([this] { turn(); });
}

void Relay::route(const Routes& routes) {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Route> before = std::exchange(routes_, {});
  for (const auto& [relay, actors] : routes.actors) {
    const bool here = relay == address_;
    for (const std::string& name : actors) {
      const auto old = before.extract(name);
      if (!old || old.mapped().here != here) {
        here ? directory_.assign(name) : directory_.forward(name, local_address_);
      }
      routes_[name] = {here ? directory_.address_of(name) : relay, here,
                       routes.urgent.contains(name)};
    }
  }
  for (const auto& [name, route] : before) directory_.remove(name);
  revision_ = routes.revision;
  ::eventfd_write(rerouted_.descriptor(), 1);
}

void Relay::turn() {
  wait_for_input({&from_actors_, &from_hosts_}, std::array{rerouted_.descriptor()},
                 std::chrono::hours(1));
  const std::scoped_lock lock(mutex_);
  if (eventfd_t count = 0; ::eventfd_read(rerouted_.descriptor(), &count) == 0) {
    std::set<std::string> in_use;
    for (const auto& [name, route] : routes_) in_use.insert(route.address);
    std::erase_if(queues_, [&](const auto& queue) { return !in_use.contains(queue.first.first); });
    for (const Packet& packet : std::exchange(early_, {})) deliver(packet);
  }
  for (int count = 0; count < kPacketsPerTurn; ++count) {
    std::optional<Packet> outgoing = receive_packet(from_actors_);
    const std::optional<Packet> incoming = receive_packet(from_hosts_);
    if (!outgoing && !incoming) return;
    if (outgoing) pass_on(std::move(*outgoing));
    if (incoming && incoming->size() > kFirstOfMessage) deliver(*incoming);
  }
}

void Relay::pass_on(Packet packet) {
  const auto route = routes_.find(text_in(packet[kAddressee]));
  if (route == routes_.end() || packet.size() == 1) return;
  packet.insert(packet.begin() + kRevision, frame_of(std::to_string(revision_)));
  if (route->second.here) return deliver(packet);  // The addressee has just moved to this host.
  send_packet(queue_for(route->second), packet);
}

void Relay::deliver(const Packet& packet) {
  if (is_early(packet)) return early_.push_back(packet);
  const auto route = routes_.find(text_in(packet[kAddressee]));
  if (route == routes_.end() || !route->second.here) return;
  const std::span message = std::span(packet).subspan(kFirstOfMessage);
  if (std::ranges::max(message, {}, &Frame::size).size() > kMaxFrameBytes) return;
  send_packet(queue_for(route->second), message);
}

// New routes arrive by way of an urgent actor, so packets for an urgent actor cannot wait for new
// routes.
bool Relay::is_early(const Packet& packet) const {
  const std::span<const char> digits = packet[kRevision].span();
  std::int64_t revision = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), revision);
  if (revision <= revision_) return false;
  const auto route = routes_.find(text_in(packet[kAddressee]));
  return route == routes_.end() || !route->second.urgent;
}

// Urgent actors have a connection of their own, so that heartbeats do not queue behind bulk data.
zmq::socket_t& Relay::queue_for(const Route& route) {
  zmq::socket_t& queue = queues_[{route.address, route.urgent}];
  if (!queue) {
    queue = unbounded_queue(network_.context());
    network_.connect(queue, route.address);
  }
  return queue;
}

}  // namespace sluice
