#pragma once

#include <optional>
#include <span>
#include <string>
#include <zmq.hpp>

#include "runtime/base/clock.h"
#include "runtime/wire/packet.h"

// What every ZeroMQ socket of Sluice's has in common. None lingers when it is closed.
namespace sluice {

zmq::context_t new_context(int threads = 1);
std::string new_local_address();  // An abstract Unix socket, which leaves no file.

void bind_for_this_user(zmq::socket_t& socket, const std::string& address);
void connect_once_there(zmq::socket_t& socket, const std::string& address);
zmq::socket_t unbounded_queue(zmq::context_t& context);  // A PUSH socket, yet to be connected.

// Neither waits, and neither copies a frame's bytes.
void send_packet(zmq::socket_t& socket, std::span<const Frame> frames);
[[nodiscard]] std::optional<Packet> receive_packet(zmq::socket_t& socket);

// Sleeps until one of them can be read, or `timeout` has passed.
void wait_for_input(std::initializer_list<zmq::socket_t*> sockets, std::span<const int> descriptors,
                    Duration timeout);

inline Frame frame_of(std::string_view text) { return Frame({text.begin(), text.end()}); }
inline std::string text_in(const Frame& frame) { return {frame.begin(), frame.end()}; }

}  // namespace sluice
