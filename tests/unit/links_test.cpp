#include <numeric>
#include <random>

#include "actors/protocol.h"
#include "runtime/driver.h"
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
    for (const auto& parcel : reader.take()) sender.receive(parcel.envelope, [](const auto&) {});
  }
  void exchange() {
    sender.tick();
    for (const auto& parcel : sender.take()) read(parcel.envelope);
    answer();
  }
  [[nodiscard]] std::vector<int> all_from(int first) const {
    std::vector<int> numbers(sent - first);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
  }

  Links<Message> sender{{"sender", 1}};
  Links<Message> reader{{"reader", 1}};
  int sent = 0;
  std::vector<int> heard;
};

TEST_CASE_METHOD(Fixture, "messages arrive once and in order, whatever the network does") {
  std::mt19937 random(GENERATE(range(0, 20)));
  for (int round = 0; round < 60; ++round) {
    if (round < 10) send(10);
    sender.tick();
    auto parcels = sender.take();
    std::ranges::shuffle(parcels, random);
    for (const auto& parcel : parcels) {
      for (auto copies = random() % 3; copies > 0; --copies) read(parcel.envelope);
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
  reader = Links<Message>({"reader", 2});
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
  const auto letters = out.take_batched([](const std::string&) { return false; });
  REQUIRE(letters.size() == 6);
  CHECK(std::get<AskLeases>(letters[0].message).count == 3);
  CHECK(std::get<Train>(letters[1].message).leases == std::vector<LeaseId>{{1}, {2}});
  CHECK(std::get<Train>(letters[1].message).complete);
  CHECK(std::get<Train>(letters[2].message).step == Step{2});
  CHECK(std::get<AskLeases>(letters[4].message).count == 4);
}

struct Listener {
  using Inbox = std::variant<AskLeases, GroupStored, GiveUp>;
  void on(const ActorId& /*from*/, const AskLeases& ask, Instant /*now*/, Outbox& /*out*/) {
    heard.push_back(-ask.count);
  }
  void on(const ActorId& /*from*/, const auto& news, Instant /*now*/, Outbox& /*out*/) {
    heard.push_back(news.lease.value);
  }
  void tick(Instant /*now*/, Outbox& /*out*/) {}
  std::vector<std::int64_t> heard;
};

TEST_CASE("small messages go together, in order, to a peer that says that it reads them so") {
  const bool says_so = GENERATE(true, false);
  Listener listener;
  Driver<Message, Listener> sender(listener, {{"sender", 1}, {}}, std::nullopt);
  Driver<Message, Listener> reader(listener, {{"reader", 1}, {}}, std::nullopt);
  const auto carry = [&] {
    const auto parcels = sender.take();
    for (const auto& parcel : parcels)
      reader.receive(Codec<Message>::decode(Codec<Message>::encode(parcel.envelope)), {});
    return parcels.size();
  };
  std::vector<std::int64_t> sent;
  const auto send_pairs = [&](int count) {
    for (int i = 1; i <= count; ++i) {
      sender.outbox().send("reader", GroupStored{{i}, {}});
      sender.outbox().send("reader", AskLeases{i});
      sent.insert(sent.end(), {i, -i});
    }
  };
  send_pairs(2);
  CHECK(carry() == 4);

  sender.tick({});
  carry();
  for (auto& parcel : reader.take()) {
    std::get<Receipt>(parcel.envelope.message).reads_several &= says_so;
    sender.receive(parcel.envelope, {});
  }
  send_pairs(Several::kMost);
  GiveUp other;
  other.lease = {1000};
  sender.outbox().send("reader", other);
  sent.push_back(1000);
  send_pairs(1);
  CHECK(carry() == (says_so ? 4 : (2 * Several::kMost) + 3));
  CHECK(listener.heard == sent);
}

}  // namespace
}  // namespace sluice
