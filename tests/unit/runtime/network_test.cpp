#include <atomic>
#include <cstring>

#include "runtime/actor/mailbox.h"
#include "runtime/base/random.h"
#include "runtime/network/delta.h"
#include "runtime/network/discovery.h"
#include "runtime/network/relay.h"
#include "runtime/network/stream_protocol.h"
#include "runtime/network/stream_reader.h"
#include "runtime/network/stream_source.h"
#include "runtime/wire/buffer_pool.h"
#include "runtime/wire/serialize.h"
#include "tests/support/catch.h"
#include "tests/support/temporary_folder.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

struct Fixture {
  Fixture() { create_key_unless_there(access.key_file); }

  // Version n differs from the one before in a bit of every 100th value of 2 bytes.
  static std::vector<char> version(int number, std::int64_t size = (5 << 19) + 2) {
    std::vector<char> bytes(size);
    for (std::int64_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i * 7);
    for (std::int64_t n = 1; n <= number; ++n) {
      for (std::int64_t i = n; i < size; i += 200) bytes[i] ^= 1;
    }
    return bytes;
  }
  StreamSource::Lookup newest_only() {
    return [this](const std::string& name) -> std::optional<Frame> {
      if (name != std::to_string(newest)) return std::nullopt;
      return Frame(version(newest));
    };
  }
  // Returns the share of its bytes that travelled.
  static double fetch(StreamReader& reader, const std::string& address, int number) {
    const auto fetched = present(reader.fetch(address, std::to_string(number)));
    REQUIRE(std::ranges::equal(fetched.bytes, version(number)));
    return static_cast<double>(fetched.bytes_received) / static_cast<double>(fetched.bytes.size());
  }

  TemporaryFolder folder;
  Access access{"127.0.0.1", folder.path() / "key"};
  std::atomic<int> newest = 0;
};

TEST_CASE("changes give back every bit, whatever their number and place") {
  const int seed = GENERATE(range(0, 200));
  const int width = seed % 2 == 0 ? 2 : 4;
  const double share = std::array{0.0, 0.0005, 0.02, 0.3, 1.0}[seed % 5];
  std::vector<char> before(width * (1 + (random_bits({seed}) % 3000)));
  std::vector<char> after = before;
  for (std::int64_t i = 0; i < std::ssize(after); ++i) {
    if (random_fraction({seed, i}) < share) after[i] = static_cast<char>(0x80);  // As -0 is to 0.
  }
  const auto changes = encode_changes(before, after, width);
  CHECK((share < 1 || !changes));
  if (share > 0.1 && !changes) return;
  apply_changes(present(changes), before, width);
  CHECK(before == after);
}

TEST_CASE("changes that lead out of their chunk are refused") {
  std::vector<char> chunk(8);
  const std::string changes =
      GENERATE(as<std::string>(), "\x04xx", "\x03x", "\xff\xff\xff\xff\xff\xff", "\x80");
  CHECK_THROWS_AS(apply_changes(changes, chunk, 2), MalformedMessage);
}

TEST_CASE_METHOD(Fixture, "a reader gets everything once, and then only what has changed") {
  const StreamSource source(access, newest_only(), 2, 3min);
  StreamReader first(access, 3min, host_buffer);
  StreamReader second(access, 3min, host_buffer);
  CHECK(fetch(first, source.address(), 0) > 1);
  CHECK(fetch(first, source.address(), ++newest) < 0.02);
  CHECK(fetch(second, source.address(), newest) > 1);
  CHECK(fetch(second, source.address(), ++newest) < 0.02);
  ++newest;
  CHECK(fetch(first, source.address(), newest) < 0.04);
  CHECK_FALSE(first.fetch(source.address(), "0"));
  const StreamSource successor(access, newest_only(), 2, 3min);
  CHECK(fetch(first, successor.address(), ++newest) > 1);
}

TEST_CASE_METHOD(Fixture, "a reader that stalls delays no other, and can still finish") {
  const StreamSource source(access, newest_only(), 2, 3min);
  Network network(access);
  Caller slow(network, source.address());
  const auto chunk_is_found = [&](std::int64_t index) {
    slow.send({Frame(to_msgpack(stream::AskChunk{"0", "", index}))});
    return from_msgpack<stream::Chunk>(slow.receive(3min).at(0).span()).found;
  };
  REQUIRE(chunk_is_found(0));
  StreamReader quick(access, 3min, host_buffer);
  for (int i = 0; i < 3; ++i) fetch(quick, source.address(), ++newest);
  CHECK(chunk_is_found(1));
}

TEST_CASE_METHOD(Fixture, "a silent reader is forgotten only once it has missed a whole version") {
  const int missed = GENERATE(0, 1);
  const StreamSource source(access, newest_only(), 2, 0s);
  StreamReader silent(access, 3min, host_buffer);
  StreamReader other(access, 3min, host_buffer);
  fetch(silent, source.address(), 0);
  for (int i = 0; i <= missed; ++i) fetch(other, source.address(), ++newest);
  const bool got_everything = fetch(silent, source.address(), newest) > 1;
  CHECK(got_everything == (missed == 1));
}

TEST_CASE_METHOD(Fixture, "a base that has been damaged is noticed, and done without") {
  const StreamSource source(access, newest_only(), 2, 3min);
  StreamReader reader(access, 3min, host_buffer);
  const Frame base = present(reader.fetch(source.address(), "0")).bytes;
  const_cast<char&>(base[base.size() - 1]) ^= 4;
  CHECK(fetch(reader, source.address(), ++newest) > 1);
}

TEST_CASE_METHOD(Fixture, "another key is refused, also from one who knows the public half") {
  const StreamSource source(access, newest_only());
  const Access other{"", folder.path() / "other"};
  create_key_unless_there(other.key_file);
  CHECK_THROWS_AS(StreamReader(other, 3min, host_buffer).fetch(source.address(), "0"), KeyRefused);

  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  zmq::socket_t events(context, zmq::socket_type::pair);
  socket.set(zmq::sockopt::curve_serverkey, read_key(access.key_file).public_half);
  socket.set(zmq::sockopt::curve_publickey, read_key(other.key_file).public_half);
  socket.set(zmq::sockopt::curve_secretkey, read_key(other.key_file).secret_half);
  zmq_socket_monitor(socket.handle(), "inproc://events",
                     ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
  connect_once_there(events, "inproc://events");
  connect_once_there(socket, source.address());
  wait_for_input({&events}, {}, 3min);
  std::uint16_t event = 0;
  std::memcpy(&event, present(receive_packet(events)).front().span().data(), sizeof event);
  CHECK(event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
  zmq_socket_monitor(socket.handle(), nullptr, 0);
}

TEST_CASE_METHOD(Fixture, "a packet that follows a move waits until its host knows of the move") {
  const Directory here(folder.path() / "here");
  const Directory there(folder.path() / "there");
  Relay near(access, here);
  Relay far(access, there);
  Routes routes{1, {{near.address(), {"sender"}}, {far.address(), {"actor", "agent"}}}, {"agent"}};
  far.route(routes);
  ++routes.revision;
  near.route(routes);
  Mailbox sender("sender", here);
  Mailbox actor("actor", there);
  Mailbox agent("agent", there);
  const auto next_for = [](Mailbox& mailbox) {
    mailbox.wait({}, 3min);
    return text_in(present(mailbox.receive()).at(0));
  };
  sender.send("actor", {frame_of("early")});
  sender.send("agent", {frame_of("the routes")});
  CHECK(next_for(agent) == "the routes");
  CHECK_FALSE(actor.receive());
  far.route(routes);
  CHECK(next_for(actor) == "early");

  routes.actors = {{near.address(), {"sender", "actor"}}};
  near.route(routes);
  Mailbox moved("actor", here);
  sender.follow_moves();
  sender.send("actor", {frame_of("to the new one")});
  CHECK(next_for(moved) == "to the new one");
}

TEST_CASE_METHOD(Fixture, "a listing in a folder expires unless it is renewed") {
  const auto listing = listing_in(folder.path(), "e/t");
  CHECK_FALSE(listing->look_up());
  listing->renew("tcp://a:1");
  CHECK(listing->look_up() == "tcp://a:1");
  const fs::path file = folder.path() / "e/t/address";
  fs::last_write_time(file, fs::last_write_time(file) - DiscoveryStore::kLifetime - 1s);
  CHECK_FALSE(listing->look_up());
}

}  // namespace
}  // namespace sluice
