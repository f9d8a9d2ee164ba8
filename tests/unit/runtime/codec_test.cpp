#include <random>

#include "actors/protocol/protocol.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"

namespace sluice {
namespace {

using Wire = Codec<Message>;

GroupReady ready() {
  return {
      {7}, {1, 2}, group_of({1, 2}, {{3}, {4, 5}, {6}}, {0.5, std::nullopt, 1}), {{"m", 2}}, {}};
}

Packet encode(const Message& message) { return Wire::encode({{{"rollout-0", 42}, {3}}, message}); }

Frame frame_of(std::string_view bytes) { return Frame(std::vector(bytes.begin(), bytes.end())); }

TEST_CASE("a message carries its sender and the recovery number") {
  const auto [origin, message, sequence] = Wire::decode(encode(ready()));
  CHECK(origin.sender == ActorId{"rollout-0", 42});
  CHECK(origin.recovery == Recovery{3});
  const auto& decoded = std::get<GroupReady>(message);
  CHECK(decoded.prompt == PromptId{1, 2});
  CHECK(std::get<TextGroup>(decoded.group).rewards == Rewards{0.5, std::nullopt, 1});
  CHECK(decoded.metrics.at("m") == 2);
  CHECK(values_of(std::get<TextGroup>(decoded.group).tree.tokens) ==
        std::vector<Token>{1, 2, 3, 4, 5, 6});
}

TEST_CASE("arrays are not copied") {
  const GroupReady sent = ready();
  const auto received = std::get<GroupReady>(Wire::decode(encode(sent)).message);
  CHECK(std::get<TextGroup>(received.group).tree.tokens.span().data() ==
        std::get<TextGroup>(sent.group).tree.tokens.span().data());
}

TEST_CASE("a field that the receiver does not know is passed over") {
  Packet packet = encode(AskLeases{});
  packet[1] = frame_of(
      "\x82\xa3new\xc3\xa5"
      "count\x09");
  CHECK(std::get<AskLeases>(Wire::decode(packet).message).count == 9);
}

TEST_CASE("what is malformed is refused") {
  Packet packet = encode(ready());
  SECTION("no body") { packet.resize(1); }
  SECTION("an array missing") { packet.resize(packet.size() - 2); }
  SECTION("an array cut inside a value") { packet.back() = frame_of("abc"); }
  SECTION("arrays that do not match the lengths") { packet[3] = frame_of("abcd"); }
  SECTION("five bytes that declare billions") { packet[1] = frame_of("\xdd\xff\xff\xff\xff"); }
  SECTION("another protocol") { packet[0] = frame_of("\x81\xa8protocol\x02"); }
  SECTION("an unknown type") { packet[0] = frame_of("\x82\xa8protocol\x01\xa4type\xa1x"); }
  SECTION("a batch that holds a message which may not be batched") {
    packet = encode(MessageBatch{});
    packet[1] = frame_of("\x81\xa8messages\x91\x92\xadmessage_batch\x80");
  }
  CHECK_THROWS_AS(Wire::decode(packet), MalformedMessage);
}

TEST_CASE("damaged bytes decode or are refused, and nothing else") {
  int refused = 0;
  for (int seed = 0; seed < 5000; ++seed) {
    std::mt19937 random(seed);
    Packet packet = encode(ready());
    Frame& frame = packet[random() % 2];
    std::vector<char> bytes = values_of(frame);
    bytes[random() % bytes.size()] = static_cast<char>(random());
    frame = Frame(bytes);
    try {
      static_cast<void>(Wire::decode(packet));
    } catch (const MalformedMessage&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace sluice
