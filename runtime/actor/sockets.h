#pragma once

#include <optional>
#include <span>
#include <string>
#include <zmq.hpp>

#include "runtime/base/clock.h"
#include "runtime/wire/packet.h"

// Helpers shared by all of Sluice's ZeroMQ sockets. A closed socket discards its unsent messages.
namespace sluice {

zmq::context_t new_context(int threads = 1);
// Returns the address of an abstract Unix socket, which leaves no file.
std::string new_local_address();

void bind_for_this_user(zmq::socket_t& socket, const std::string& address);
void connect_once_there(zmq::socket_t& socket, const std::string& address);
// Returns an unconnected PUSH socket with no limit on its queue.
zmq::socket_t unbounded_queue(zmq::context_t& context);

// These two functions never block. They share the bytes of large frames instead of copying them.
void send_packet(zmq::socket_t& socket, std::span<const Frame> frames);
[[nodiscard]] std::optional<Packet> receive_packet(zmq::socket_t& socket);

// Sleeps until a socket or a descriptor can be read, or `timeout` has passed.
void wait_for_input(std::initializer_list<zmq::socket_t*> sockets, std::span<const int> descriptors,
                    Duration timeout);

inline Frame frame_of(std::string_view text) { return Frame({text.begin(), text.end()}); }
inline std::string text_in(const Frame& frame) { return {frame.begin(), frame.end()}; }

}  // namespace sluice
