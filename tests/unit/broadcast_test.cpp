#include <future>
#include <latch>

#include "actors/generation/weight_receiver.h"
#include "actors/learner/broadcaster.h"
#include "actors/protocol/names.h"
#include "runtime/network/zmq_communicator.h"
#include "runtime/wire/buffer_pool.h"
#include "tests/support/catch.h"
#include "tests/support/post.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

// Two servers hold version 0, and a round of version 1 has begun.
struct Fixture {
  Fixture() {
    report(0, {});
    report(1, {});
    broadcaster.set_latest({0});
    create_process_group("first");
    end_round(2);
    broadcaster.set_latest({1});
    advance();
    sending = std::get<SendJob>(present(broadcaster.next_job()));
    invitations = post.sent<BroadcastBegin>();
  }
  void advance() { broadcaster.advance(now, post); }
  void report(int server, const BroadcastReady& listening) {
    broadcaster.on_ready({generation_name(server), 1}, listening, now);
  }
  void create_process_group(const std::string& process_group) {
    advance();
    REQUIRE(std::holds_alternative<CreateProcessGroupJob>(present(broadcaster.next_job())));
    broadcaster.on_group_created(ProcessGroupCreated{process_group}, now);
    advance();
    sending = std::get<SendJob>(present(broadcaster.next_job()));
    invitations = post.sent<BroadcastBegin>();
  }
  void end_round(int servers) {
    for (int i = 0; i < servers; ++i) report(i, {invitations.at(0).round});
    broadcaster.on_sent(Sent{}, post);
    advance();
  }

  Broadcaster broadcaster{10s};
  Post post;
  Instant now;
  SendJob sending;
  std::vector<BroadcastBegin> invitations;
};

TEST_CASE_METHOD(Fixture,
                 "a process group stays while its members do, and skips to the newest version") {
  CHECK(sending.group_rank.process_group == "first");
  CHECK(std::vector{invitations.at(0).group_rank.rank, invitations.at(1).group_rank.rank} ==
        std::vector{1, 2});
  broadcaster.set_latest({2});
  broadcaster.set_latest({3});
  advance();
  CHECK_FALSE(broadcaster.next_job());
  end_round(2);
  CHECK(std::get<SendJob>(present(broadcaster.next_job())).group_rank.process_group == "first");
  CHECK(post.sent<BroadcastBegin>().at(0).version == PolicyVersion{3});
}

TEST_CASE_METHOD(Fixture, "a late joiner gets the current version, in a new process group") {
  end_round(2);
  CHECK_FALSE(broadcaster.next_job());
  report(2, {});
  create_process_group("second");
  CHECK(sending.group_rank.size == 4);
  CHECK(invitations.at(2).version == PolicyVersion{1});

  // If that fails, the others get it again: they may have dropped it to make room.
  broadcaster.lost({generation_name(2), 1});
  advance();
  broadcaster.on_sent(Sent{"it was called off"}, post);
  create_process_group("third");
  CHECK(sending.group_rank.size == 3);
}

TEST_CASE_METHOD(Fixture, "the others go on without a server that is dead or silent") {
  SECTION("dead") { broadcaster.lost({generation_name(1), 1}); }
  SECTION("silent") { now += 3s; }
  report(0, {1});
  advance();
  CHECK(sending.stop.stop_requested());
  CHECK(post.sent<DestroyProcessGroup>().size() == 2);
  broadcaster.on_sent(Sent{"it was called off"}, post);
  create_process_group("second");
  CHECK(sending.group_rank.size == 2);
  CHECK_FALSE(sending.stop.stop_requested());
  CHECK(post.sent<Warning>().empty());
}

TEST_CASE_METHOD(Fixture, "broadcasts that keep failing end the trial with the first cause") {
  now += 11s;
  report(0, {2});
  report(1, {1});
  advance();
  broadcaster.on_sent(Sent{}, post);
  for (int failure = 2; failure <= 5; ++failure) {
    create_process_group(std::to_string(failure));
    broadcaster.on_sent(Sent{"a symptom"}, post);
  }
  CHECK(mentions(post.sent<FatalError>().at(0).cause,
                 "generation-1 did not finish it within 10s (deadlines.broadcast)"));
}

TEST_CASE("weights are swapped in only whole, and none arrive during a swap") {
  WeightReceiver receiver({Transport::kNccl});
  Post post;
  receiver.invited({1, {"a", 1, 2}, {5}});
  const auto job = std::get<ReceiveJob>(present(receiver.next_job()));
  receiver.invited({2, {"b", 1, 2}, {5}});
  CHECK(job.stop.stop_requested());
  receiver.finished({std::nullopt, "it was called off"}, post);
  CHECK_FALSE(receiver.begin_swap());
  CHECK(post.sent<MissedRound>().at(0).round == 1);

  REQUIRE(receiver.next_job());
  receiver.finished({StagedWeights{{5}, {}}}, post);
  receiver.confirmed({1});
  CHECK_FALSE(receiver.begin_swap());
  receiver.confirmed({2});
  CHECK(present(receiver.begin_swap()).version == PolicyVersion{5});
  receiver.invited({3, {"c", 1, 3}, {5}});  // For a joiner.
  CHECK_FALSE(receiver.next_job());
  receiver.end_swap();
  REQUIRE(receiver.next_job());
  receiver.finished({StagedWeights{{5}, {}}}, post);
  receiver.confirmed({3});
  CHECK_FALSE(receiver.begin_swap());
  CHECK(post.sent<BroadcastReady>().back().round == 3);
}

TEST_CASE_METHOD(Fixture, "an update waits for the round, and the next round for the update") {
  CHECK_FALSE(broadcaster.acquire(post));
  end_round(2);
  CHECK(broadcaster.acquire(post));
  report(2, {});
  advance();
  CHECK_FALSE(broadcaster.next_job());
  broadcaster.release();
  create_process_group("second");
}

TEST_CASE("a server that updates in place decodes nothing from a round's start until its commit") {
  WeightReceiver receiver({Transport::kNccl, /*in_place=*/true});
  Post post;
  const auto receive = [&](std::int64_t round, PolicyVersion version) {
    REQUIRE(receiver.next_job());
    receiver.finished({StagedWeights{version, {}}}, post);
    CHECK_FALSE(receiver.may_decode());
    receiver.confirmed({round});
    REQUIRE(receiver.begin_swap());
    receiver.end_swap();
    CHECK(receiver.may_decode());
  };
  receiver.invited({1, {"a", 1, 2}, {5}});
  receive(1, {5});

  receiver.invited({2, {"a", 1, 2}, {6}});
  CHECK_FALSE(receiver.next_job(/*is_decoding=*/true));
  REQUIRE(receiver.next_job());
  receiver.finished({std::nullopt, "it broke"}, post);
  CHECK_FALSE(receiver.may_decode());
  receiver.invited({3, {"b", 1, 2}, {6}});
  receive(3, {6});
}

TEST_CASE("a server ignores an invitation that was meant for the process before it") {
  WeightReceiver receiver({.transport = Transport::kCudaIpc, .start = 8});
  receiver.invited({1, {"a", 1, 2}, {5}, /*start=*/7});
  CHECK_FALSE(receiver.next_job());
}

TEST_CASE("a pool lends a buffer again only once it is back") {
  int made = 0;
  BufferPool pool([&] { return std::make_shared<char>(++made); }, 1);
  CHECK(made == 1);
  BufferPool::Buffer served = pool.borrow();
  for (int update = 0; update < 10; ++update) {
    const BufferPool::Buffer staged = pool.borrow();
    CHECK(staged != served);
    served = staged;
  }
  CHECK(made == 2);
}

TEST_CASE("a process group on ZeroMQ broadcasts, gathers and sums, in order and over many pieces") {
  constexpr int kSize = 3'000'001;
  const Rendezvous rendezvous({});
  std::latch all_done(3);
  const auto member = [&](int rank) {
    std::vector<char> bytes(kSize, static_cast<char>(rank));
    std::vector<float> values(kSize, static_cast<float>(rank + 1));
    std::vector<char> gathered(kSize);
    std::vector<double> totals{1, static_cast<double>(rank)};
    const auto process_group =
        join_zmq_group({rendezvous.process_group(), rank, 3}, {{}, 3min}, {});
    process_group->broadcast(bytes, 2);
    constexpr int kPart = 1'200'000;
    process_group->reduce_scatter(values, kPart);
    const std::vector own(part_of_rank(rank, std::span(gathered), kPart).size(),
                          static_cast<char>(rank));
    process_group->all_gather(own, gathered, kPart);
    process_group->all_reduce(totals);
    process_group->wait();
    all_done.arrive_and_wait();  // What a member that leaves has queued is dropped.
    return std::ranges::count(bytes, 2) == kSize && totals == std::vector{3.0, 3.0} &&
           std::ranges::all_of(part_of_rank(rank, std::span(values), kPart),
                               [](float sum) { return sum == 6; }) &&
           std::ranges::is_sorted(gathered) &&
           std::ranges::count(gathered, 2) == kSize - (2 * kPart);
  };
  std::vector<std::future<bool>> members;
  for (const int rank : {2, 0, 1}) members.push_back(std::async(std::launch::async, member, rank));
  for (auto& result : members) CHECK(result.get());
}

TEST_CASE("a wait for a member that never comes has a deadline") {
  std::vector<char> bytes(10);
  const Rendezvous rendezvous({});
  const auto process_group =
      join_zmq_group({rendezvous.process_group(), GENERATE(0, 1), 3}, {{}, 20ms}, {});
  process_group->broadcast(bytes, 0);
  CHECK_THROWS_AS(process_group->wait(), CollectiveFailed);
}

}  // namespace
}  // namespace sluice
