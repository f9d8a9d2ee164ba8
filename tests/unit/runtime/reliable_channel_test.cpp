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

TEST_CASE("messages are batched, but never past another to the same actor, a step or a recovery") {
  Outbox out;
  out.send("manager", AskLeases{1});
  out.send("learner", Train{{1}, {{1}}, false});
  out.send("manager", AskLeases{2});
  out.send("learner", Train{{1}, {{2}}, true});
  out.send("learner", Train{{2}, {{3}}, false});
  out.send("manager", GiveUp{});
  out.send("manager", AskLeases{4});
  out.enter({1});
  out.send("manager", AskLeases{8});
  const auto outgoing_messages = out.take_batched();
  REQUIRE(outgoing_messages.size() == 6);
  CHECK(std::get<AskLeases>(outgoing_messages[0].message).count == 3);
  CHECK(std::get<Train>(outgoing_messages[1].message).leases == std::vector<LeaseId>{{1}, {2}});
  CHECK(std::get<Train>(outgoing_messages[1].message).complete);
  CHECK(std::get<Train>(outgoing_messages[2].message).step == Step{2});
  CHECK(std::get<AskLeases>(outgoing_messages[4].message).count == 4);
}

TEST_CASE("small messages go together once the reader says that it reads them so") {
  Fixture f;
  f.send(2);
  const auto first = f.sender.take();
  CHECK(first.size() == 2);
  for (const auto& delivery : first) f.read(delivery.envelope);
  f.exchange();

  f.send(MessageBatch::kMostSent + 2);
  f.sender.send("reader", {1}, AskLeases{f.sent++});  // Never with those of another recovery.
  const auto deliveries = f.sender.take();
  REQUIRE(deliveries.size() == 3);
  for (const int index : {1, 2, 0, 1})
    f.read(Codec<Message>::decode(Codec<Message>::encode(deliveries[index].envelope)));
  CHECK(f.heard == f.all_from(0));
}

TEST_CASE("a successor that cannot read several is sent them again, one at a time") {
  Fixture f;
  f.send(1);
  f.exchange();
  f.send(3);
  REQUIRE(f.sender.take().size() == 1);  // The successor drops it, as of an unknown type.

  f.reader = ReliableChannel<Message>({"reader", 100});
  f.heard.clear();
  f.sender.tick();
  for (const auto& probe : f.sender.take()) f.read(probe.envelope);
  for (auto& receipt : f.reader.take()) {
    std::get<Receipt>(receipt.envelope.message).reads_several = false;
    f.sender.receive(receipt.envelope, [](const auto&) {});
  }
  f.send(2);
  const auto deliveries = f.sender.take();
  CHECK(deliveries.size() == 5);
  for (const auto& delivery : deliveries) f.read(delivery.envelope);
  CHECK(f.heard == f.all_from(1));
}

}  // namespace
}  // namespace sluice
