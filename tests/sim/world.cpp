#include "tests/sim/world.h"

#include <spdlog/spdlog.h>

#include "actors/protocol/names.h"

namespace sluice::sim {

using namespace std::chrono_literals;

void World::after(Duration delay, Action action) {
  events_.emplace(now_ + delay, std::move(action));
}

void World::after(Duration delay, Process& process, Action action) {
  after(delay, [this, &process, action = std::move(action)] { take_turn(process, action); });
}

void World::run_next() {
  const auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
}

Process& World::add(std::unique_ptr<Process> process, const ActorId& id, int parent,
                    Duration delay) {
  Process& added = *processes_.emplace_back(std::move(process));
  added.id = id;
  added.pid = static_cast<int>(processes_.size());
  added.parent = parent;
  added.last_turn = now_ + delay;
  added.launcher = parent == 0 ? added.pid : with_pid(parent).launcher;
  if (parent != 0) added.host = with_pid(parent).host;
  Process*& bearer = addresses_[id.name];
  if (bearer == nullptr || !bearer->alive || bearer->id.start <= id.start) bearer = &added;
  freeze(added, delay);
  keep_ticking(added, {});
  return added;
}

Process* World::named(const std::string& name) const {
  const auto found = addresses_.find(name);
  return found != addresses_.end() && found->second->alive ? found->second : nullptr;
}

std::vector<Process*> World::living() const {
  std::vector<Process*> result;
  for (const auto& process : processes_) {
    if (process->alive) result.push_back(process.get());
  }
  return result;
}

void World::freeze(Process& process, Duration time) {
  if (std::exchange(process.frozen, true)) return;
  after(time, [this, &process] {
    process.frozen = false;
    for (Action& action : std::exchange(process.backlog, {})) after({}, process, std::move(action));
  });
}

void World::cut(const std::string& from, const std::string& to, Duration time) {
  cut_until_[{from, to}] = now_ + time;
}

void World::take_turn(Process& process, const Action& action) {
  if (!process.alive) return;
  if (process.frozen) return process.backlog.push_back(action);
  process.now += std::min(now_ - std::exchange(process.last_turn, now_), 4 * kTick);
  try {
    action();
    if (!process.alive) return;
    for (Delivery& delivery : process.end_turn()) transmit(process, std::move(delivery));
  } catch (const Crash&) {
    observer_.crashed(process);
  }
}

void World::keep_ticking(Process& process, Duration delay) {
  after(delay, process, [this, &process] {
    keep_ticking(process, kTick);
    process.tick();
  });
}

bool World::reaches(const Process& sender, const Process& peer) const {
  const auto is_isolated = [&](const Process& process) {
    const auto until = isolated_until_.find(process.host);
    return until != isolated_until_.end() && now_ < until->second;
  };
  if (sender.host != peer.host && (is_isolated(sender) || is_isolated(peer))) return false;
  return peer.parent == 0 || routed_.contains(peer.id);
}

void World::transmit(const Process& sender, Delivery delivery) {
  observer_.sent(sender, delivery);
  digest_ = random_bits({static_cast<std::int64_t>(digest_), now_.time_since_epoch().count(),
                         static_cast<std::int64_t>(delivery.envelope.message.index()), sender.pid});
  if (scenario_.through_the_codec) {
    delivery.envelope = Codec<Message>::decode(Codec<Message>::encode(delivery.envelope));
  }

  // Between a rollout actor and its own worker, nothing is lost while both live.
  if (role_of(delivery.to) == Role::kWorker || role_of(sender.id.name) == Role::kWorker) {
    Process* peer = named(delivery.to);
    if (peer == nullptr || peer->id.start != sender.id.start) return;
    return after(100us, *peer,
                 [peer, outgoing = std::move(delivery.envelope)] { peer->receive(outgoing); });
  }
  const FaultRates& fault_rates = scenario_.fault_rates;
  const auto cut = cut_until_.find({sender.id.name, delivery.to});
  if ((cut != cut_until_.end() && now_ < cut->second) || rng_.chance(fault_rates.loss)) return;
  const auto shared = std::make_shared<const Delivery>(std::move(delivery));
  for (int copies = rng_.chance(fault_rates.duplication) ? 2 : 1; copies > 0; --copies) {
    const bool late = rng_.chance(fault_rates.delay);
    after(rng_.up_to(late ? rng_.among<Duration>({300ms, 1s, 10s}) : 2ms), [this, shared, &sender] {
      Process* peer = named(shared->to);
      if (peer == nullptr || !reaches(sender, *peer)) return;
      take_turn(*peer, [peer, shared] { peer->receive(shared->envelope); });
    });
  }
}

}  // namespace sluice::sim
