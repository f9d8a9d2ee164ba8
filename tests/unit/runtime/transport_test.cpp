#include "actors/protocol/protocol.h"
#include "runtime/actor/loop.h"
#include "runtime/os/shared_memory.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"
#include "tests/support/temporary_folder.h"

namespace sluice {
namespace {

struct NumberedJob {
  static constexpr auto kName = "numbered";
  int number = 0;
};

// It finishes a job once its gate has a value.
struct GatedEngine {
  static constexpr EngineTraits kTraits{};
  int run(NumberedJob job) { return job.number + gate.get_future().get(); }
  std::promise<int> gate;
};

struct Listener {
  static constexpr ActorTraits kTraits{.compute_lane = true};
  using Inbox = std::variant<AskLeases>;
  void on(const ActorId& /*from*/, const AskLeases& ask, Instant /*now*/, Outbox& /*out*/) {
    heard.push_back(ask.count);
  }
  static void tick(Instant /*now*/, Outbox& /*out*/) {}

  std::optional<std::variant<NumberedJob>> next_job() { return std::exchange(job, std::nullopt); }
  void finished(int result, Instant /*now*/, Outbox& /*out*/) { heard.push_back(result); }

  std::optional<NumberedJob> job;
  std::vector<int> heard;
};

struct Fixture {
  Fixture() {
    directory.assign("sender");
    directory.assign("listener");
  }
  static Packet ask(int count, Recovery recovery = {1}) {
    return Codec<Message>::encode({{{"sender", 1}, recovery}, AskLeases{count}});
  }

  TemporaryFolder folder;
  Directory directory{folder.path()};
  Listener listener;
  Origin self{{"listener", 1}, {1}};
};

TEST_CASE_METHOD(Fixture, "messages wait, in order, for a peer that has yet to start") {
  Mailbox sender("sender", directory);
  for (int i = 0; i < 5000; ++i) sender.send("listener", ask(i));
  Loop<Message, Listener> loop(listener, self, directory, std::nullopt);
  while (listener.heard.size() < 5000) loop.turn();
  CHECK(std::ranges::is_sorted(listener.heard));
}

TEST_CASE_METHOD(Fixture, "garbage, strangers, other roles and earlier recoveries are ignored") {
  Mailbox sender("sender", directory);
  Loop<Message, Listener> loop(listener, self, directory, std::nullopt);
  sender.send("listener", {Frame({'\xc1', 'x'}), Frame()});
  sender.send("listener", Codec<Message>::encode({self, StopTraining{}}));
  sender.send("listener", Codec<Message>::encode({{{"stranger", 1}, {1}}, AskLeases{1}}));
  sender.send("listener", ask(1, {0}));
  sender.send("listener", ask(2));
  while (listener.heard.empty()) loop.turn();
  CHECK(listener.heard == std::vector{2});
}

TEST_CASE_METHOD(Fixture, "an actor answers and beats while it computes") {
  GatedEngine engine;
  Mailbox sender("sender", directory);
  Loop<Message, Listener> loop(listener, self, directory, "sender");
  loop.compute_with(engine);
  listener.job = NumberedJob{100};
  sender.send("listener", ask(1));
  for (double busy = 0; busy == 0 || listener.heard.empty();) {
    loop.turn();
    if (const auto packet = sender.receive()) {
      busy = std::get<Heartbeat>(Codec<Message>::decode(*packet).message).job_seconds;
    }
  }
  engine.gate.set_value(5);
  while (listener.heard.size() < 2) loop.turn();
  CHECK(listener.heard == std::vector{1, 105});
}

TEST_CASE("a publication outlives its publisher for those who have it, and for nobody else") {
  std::optional<SharedMemorySegment> publication(3);
  publication->write(0, std::string_view("one"));
  const SharedHandle first = publication->handle();
  const Frame mapped = present(map_publication(first));
  publication.emplace(3);
  REQUIRE(publication->handle().descriptor == first.descriptor);
  CHECK(values_of(mapped) == std::vector{'o', 'n', 'e'});
  CHECK_FALSE(map_publication(first));
  publication.reset();
  CHECK_FALSE(map_publication(first));
}

TEST_CASE("a publication's memory is used again, but never under a reader") {
  SharedMemorySegment publication(3);
  publication.write(2, std::string_view("e"));
  publication.write(0, std::string_view("on"));
  const SharedHandle first = publication.handle();
  std::optional<Frame> mapped = map_publication(first);
  CHECK_FALSE(publication.renew());
  CHECK(values_of(present(mapped)) == std::vector{'o', 'n', 'e'});
  CHECK_FALSE(map_publication(first));

  mapped.reset();
  REQUIRE(publication.renew());
  publication.write(0, std::string_view("two"));
  CHECK(publication.handle().inode == first.inode);
  CHECK_FALSE(map_publication(first));
  CHECK(values_of(present(map_publication(publication.handle()))) == std::vector{'t', 'w', 'o'});
}

}  // namespace
}  // namespace sluice
