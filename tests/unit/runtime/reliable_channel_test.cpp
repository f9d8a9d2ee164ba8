#include <numeric>
#include <random>

#include "actors/protocol/protocol.h"
#include "tests/support/catch.h"

namespace sluice {
namespace {

struct Fixture {
  void send(int count) {
    for (int i = 0; i < count; ++i) sender.send("reader", {}, AskLeases{sent++});
  }
  void read(const Envelope<Message>& envelope) {
    reader.receive(envelope, [&](const Envelope<Message>& next) {
      heard.push_back(std::get<AskLeases>(next.message).count);
    });
  }
  void answer() {
    for (const auto& delivery : reader.take())
      sender.receive(delivery.envelope, [](const auto&) {});
  }
  void exchange() {
    sender.tick();
    for (const auto& delivery : sender.take()) read(delivery.envelope);
    answer();
  }
  [[nodiscard]] std::vector<int> all_from(int first) const {
    std::vector<int> numbers(sent - first);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
  }

  ReliableChannel<Message> sender{{"sender", 1}};
  ReliableChannel<Message> reader{{"reader", 1}};
  int sent = 0;
  std::vector<int> heard;
};

TEST_CASE_METHOD(Fixture, "messages arrive once and in order, whatever the network does") {
  std::mt19937 random(GENERATE(range(0, 20)));
  for (int round = 0; round < 60; ++round) {
    if (round < 10) send(10);
    sender.tick();
    auto deliveries = sender.take();
    std::ranges::shuffle(deliveries, random);
    for (const auto& delivery : deliveries) {
      for (auto copies = random() % 3; copies > 0; --copies) read(delivery.envelope);
    }
    answer();
  }
  CHECK(heard == all_from(0));
}

TEST_CASE_METHOD(Fixture, "a slow reader is sent nothing twice, and a quiet link costs nothing") {
  send(10);
  for (int tick = 0; tick < 100; ++tick) sender.tick();
  exchange();
  sender.tick();
  CHECK(sender.take().empty());
  CHECK(heard == all_from(0));
}

TEST_CASE_METHOD(Fixture, "what a dead reader had not confirmed goes to its successor") {
  send(3);
  exchange();
  send(2);
  static_cast<void>(sender.take());
  reader = ReliableChannel<Message>({"reader", 2});
  heard.clear();
  send(1);
  exchange();
  exchange();
  CHECK(heard == all_from(3));
}

TEST_CASE("small messages go together, up to a limit and within one recovery") {
  Fixture f;
  f.send(MessageBatch::kMaxSent + 2);
  f.sender.send("reader", {1}, AskLeases{f.sent++});  // Never with those of another recovery.
  const auto deliveries = f.sender.take();
  REQUIRE(deliveries.size() == 3);
  for (const int index : {1, 2, 0, 1})
    f.read(Codec<Message>::decode(Codec<Message>::encode(deliveries[index].envelope)));
  CHECK(f.heard == f.all_from(0));
}

}  // namespace
}  // namespace sluice
