// Plays every other actor for a real manager process, and prints the leases that it is granted in
// each second: lease-client FOLDER CONFIG SECONDS [key=value ...]. Every lease goes the whole way:
// asked for, granted, stored, put in a batch, trained and reported to the supervisor.

#include <fmt/format.h>

#include <thread>

#include "cli/process/actor_host.h"
#include "runtime/config/config_writer.h"
#include "runtime/os/disk.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

// Passes over what it has no answer to.
struct StandIn {
  static constexpr ActorTraits kTraits{};
  using Inbox = Message;
  void on(const ActorId& /*from*/, const auto& /*message*/, Instant /*now*/, Outbox& /*out*/) {}
  void tick(Instant /*now*/, Outbox& /*out*/) {}
};

struct Holder : StandIn {
  using StandIn::on;
  void on(const ActorId& /*from*/, const Grant& grant, Instant /*now*/, Outbox& out) {
    ++granted;
    out.send(kManager, GroupStored{grant.lease, {grant.version, grant.version}});
    out.send(kManager, AskLeases{1});
  }
  std::int64_t granted = 0;
};

struct InstantLearner : StandIn {
  using StandIn::on;
  static void on(const ActorId& /*from*/, const Train& train, Instant /*now*/, Outbox& out) {
    if (train.complete) out.send(kManager, Published{{published_by(train.step), {}}, {}});
  }
};

struct InstantServer : StandIn {
  using StandIn::on;
  void on(const ActorId& /*from*/, const LoadWeights& load, Instant now, Outbox& out) {
    version = load.weights.version;
    tick(now, out);
  }
  void tick(Instant /*now*/, Outbox& out) const { out.send(kManager, Serving{version}); }
  std::optional<PolicyVersion> version;
};

template <class Actor>
std::jthread play(const std::string& name, const TrialFolder& folder, const Message& first) {
  return std::jthread([=](const std::stop_token& stop) {
    Actor actor;
    Loop<Message, Actor> loop(actor, {{name, 1}, {}}, folder.directory(), std::nullopt);
    loop.outbox().send(kManager, first);
    while (!stop.stop_requested()) loop.turn();
  });
}

void measure(const TrialFolder& folder, Config config, int seconds) {
  fs::create_directories(folder.live());
  const std::string holder_name = rollout_name(0);
  for (const std::string& name : {std::string(kManager), std::string(kSupervisor),
                                  std::string(kLearner), generation_name(0), holder_name}) {
    folder.directory().assign(name);
  }
  real_disk().replace(folder.live_config(), to_yaml(config.options()));
  real_disk().replace(folder.inputs(), to_msgpack(Inputs{"", {}, std::vector(100'000, 1), 1}));
  Command command = actor_command(folder, {{kManager, 1}, {}});
  command.arguments.front() = own_executable().replace_filename("sluice");
  const ActorProcess manager(kManager, command, folder);
  const std::array others{play<StandIn>(kSupervisor, folder, Begin{}),
                          play<InstantLearner>(kLearner, folder, CaughtUp{}),
                          play<InstantServer>(generation_name(0), folder, Serving{})};

  Holder holder;
  Loop<Message, Holder> loop(holder, {{holder_name, 1}, {}}, folder.directory(), std::nullopt);
  loop.outbox().send(kManager, AskLeases{config.gate.most_in_flight()});
  for (int second = 0; second < seconds; ++second) {
    const Instant start = loop.now();
    while (loop.now() - start < std::chrono::seconds(1)) loop.turn();
    const auto granted = static_cast<double>(std::exchange(holder.granted, 0));
    fmt::print("{}\n", granted / in_seconds(loop.now() - start));
  }
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  using namespace sluice;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const int seconds = std::stoi(words.at(2));
  measure(TrialFolder(words[0]), load_config(words[1], {words.begin() + 3, words.end()}), seconds);
} catch (const std::exception& error) {
  sluice::exit_with(error);
}
