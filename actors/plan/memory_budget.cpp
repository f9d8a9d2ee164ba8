#include "actors/plan/memory_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "actors/plan/learner_memory.h"
#include "actors/plan/server_memory.h"
#include "actors/protocol/names.h"

namespace sluice {
namespace {

// A process takes this much of the host's memory besides its tensors. The GPU's libraries take the
// most, and a rollout actor's figure includes its Python worker.
constexpr double kHostBytesOfGpuEngine = 1e9;
constexpr double kHostBytesOfCpuEngine = 1e8;
constexpr double kHostBytesOfRollout = 2e8;

int count_of(Role role, const Budget& gpu) {
  return static_cast<int>(std::ranges::count(
      gpu.tenants, role, [](const std::string& actor) { return role_of(actor); }));
}

double total_of(const std::vector<MemoryUse>& uses) {
  double bytes = 0;
  for (const MemoryUse& use : uses) bytes += use.bytes;
  return bytes;
}

class Budgeter {
 public:
  Budgeter(Config config, const Workload& workload, const Machine& machine)
      : workload_(workload), machine_(machine), plan_{std::move(config)} {
    plan_.placement = place(config_, machine.gpus);
  }

  MemoryPlan plan() && {
    const ServerMemory server(config_, workload_, servers_are_on_gpus());
    plan_.cache_tokens = config_.scheduler.cache_tokens.value_or(server.least_cache_tokens());
    server_step_ = server.step(config_.scheduler.cache_tokens.value_or(server.most_cache_tokens()));
    add_up(server);
    if (!config_.learner.recompute) {
      config_.learner.recompute = config_.learner.recomputes() || needs_recompute();
      add_up(server);
    }
    if (!config_.scheduler.cache_tokens && config_.engines() > 0 && plan_.fits()) {
      const double least = server.cache().bytes(plan_.cache_tokens);
      plan_.cache_tokens =
          std::clamp(server.cache().tokens_within(least + room_for_more_cache(server)),
                     plan_.cache_tokens, std::max(plan_.cache_tokens, server.most_cache_tokens()));
      add_up(server);
    }
    const double copy = config_.learner.ranks() * learner().checkpoint_copy();
    plan_.has_room_for_checkpoint = copy <= kUsableShare * plan_.host.spare();
    if (plan_.has_room_for_checkpoint)
      plan_.host.uses.push_back({copy, "a copy of a checkpoint that is being written"});
    tidy(plan_.host);
    std::ranges::for_each(plan_.gpus, tidy);
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool learners_are_on_gpus() const {
    return plan_.placement.gpus.contains(kLearner);
  }
  [[nodiscard]] bool servers_are_on_gpus() const {
    return plan_.placement.gpus.contains(generation_name(0));
  }
  [[nodiscard]] LearnerMemory learner() const {
    return {config_, workload_, learners_are_on_gpus()};
  }

  static void tidy(Budget& budget) {
    for (std::vector<MemoryUse>* uses : {&budget.uses, &budget.other_turn}) {
      std::erase_if(*uses, [](const MemoryUse& use) { return use.bytes == 0; });
      std::ranges::stable_sort(*uses, std::greater(), &MemoryUse::bytes);
    }
  }

  void add_up(const ServerMemory& server) {
    const LearnerMemory rank = learner();
    learner_step_ = rank.step();
    plan_.gpus.clear();
    for (int index = 0; index < std::ssize(machine_.gpus.cards); ++index) {
      Budget gpu{index, static_cast<double>(machine_.gpus.cards[index].free_bytes),
                 plan_.placement.tenants_of(index)};
      const int learners = count_of(Role::kLearner, gpu);
      const int servers = count_of(Role::kGeneration, gpu);
      if (learners + servers == 0) continue;
      add_tensors(gpu, rank, learners, server, servers, server.weights());
      const double rewards = count_of(Role::kRollout, gpu) * config_.rollout_needs.gpus.value_or(0);
      gpu.uses.push_back({rewards * gpu.available, "the rewards"});
      gpu.uses.push_back({(learners + servers) * kGpuReserve, "the processes' reserves"});
      plan_.gpus.push_back(gpu);
    }
    plan_.host = host_budget(rank, server);
  }

  // Adds the tensors of so many learners and tensor-parallel ranks of servers to one device.
  void add_tensors(Budget& device, const LearnerMemory& rank, int learners,
                   const ServerMemory& server, int servers, double served_weights) const {
    const double usable_share = device.gpu ? kUsableShare : 1;
    const double pass =
        std::max<double>(config_.learner.token_budget(), workload_.longest_sequence(config_));
    const std::vector<MemoryUse> learning{
        {learners * rank.gradient(), "the gradient"},
        {learners * learner_step_ / usable_share, fmt::format("a pass of up to {} tokens", pass)}};
    const std::vector<MemoryUse> generating{
        {servers * server_step_ / usable_share, "a server's step"},
        {servers * server.cache().bytes(plan_.cache_tokens),
         fmt::format("a KV cache of {} tokens", plan_.cache_tokens)}};
    const auto [smaller, larger] = std::ranges::minmax(learning, generating, {}, total_of);
    device.uses = {{learners * rank.weights(), "the learner's weights"},
                   {learners * rank.optimizer(), "the master weights and moments"},
                   {servers * served_weights, "the weights being served"}};
    std::ranges::copy(larger, std::back_inserter(device.uses));
    std::ranges::copy(smaller, std::back_inserter(config_.serving.takes_turns() ? device.other_turn
                                                                                : device.uses));
  }

  [[nodiscard]] Budget host_budget(const LearnerMemory& rank, const ServerMemory& server) const {
    const int learners = config_.learner.ranks();
    const int cpu_learners = learners_are_on_gpus() ? 0 : learners;
    const int cpu_servers = servers_are_on_gpus() ? 0 : config_.engines();
    const Transport transport = plan_.placement.transport;
    // A server on the CPU computes from what it has fetched, unless it updates in place.
    const bool has_own_weights = is_broadcast(transport) || config_.serving.updates_in_place();
    Budget host{std::nullopt, machine_.memory};
    add_tensors(host, rank, cpu_learners, server, cpu_servers * config_.serving.ranks(),
                has_own_weights ? server.weights() : server.frozen());

    // A stream arrives in two buffers of each server's.
    const int copies = is_broadcast(transport) || !config_.has_servers()
                           ? 0
                           : published_copies(has_own_weights ? 0 : cpu_servers) +
                                 (transport == Transport::kStream ? 2 * config_.servers() : 0);
    const double published =
        workload_.parameters(config_.model.lora_config()) * config_.model.value_bytes();
    // A group's routing is held by one actor, or by two while it is passed on.
    const double routing = 2.0 * config_.gate.most_in_flight() * workload_.longest_group(config_) *
                           routing_width(config_, workload_.model) * sizeof(ExpertId);
    const int cpu_engines = cpu_learners + cpu_servers;
    const double processes =
        (cpu_engines * kHostBytesOfCpuEngine) +
        ((learners + config_.engines() - cpu_engines) * kHostBytesOfGpuEngine) +
        (config_.rollout_count * kHostBytesOfRollout);
    host.uses.insert(
        host.uses.end(),
        {{learners * rank.offloaded_optimizer(), "the offloaded master weights and moments"},
         {learners * rank.offloaded_teacher(), "the offloaded teacher"},
         {learners * rank.offloaded_inputs(), "the offloaded inputs of the layers"},
         {learners * rank.backup(), "undoing a step of several updates"},
         {copies * published, "the published weights"},
         {routing, "the experts' routing"},
         {processes, "the processes themselves"}});
    return host;
  }

  // The learner publishes into two buffers in turn. Each server that computes from those buffers
  // may hold an older one while it lets its groups finish, as far as the staleness bound allows.
  [[nodiscard]] int published_copies(int servers_using_them) const {
    if (config_.serving.interrupt.value_or(false)) return 2;
    return std::max(2, std::min(2 + servers_using_them, config_.gate.max_staleness + 1));
  }

  // Activations may take all of the spare memory, or half of it if a KV cache would take the rest.
  [[nodiscard]] bool needs_recompute() const {
    if (!learners_are_on_gpus())
      return plan_.host.spare() < config_.learner.ranks() * learner_step_;
    return std::ranges::any_of(plan_.gpus, [&](const Budget& gpu) {
      const bool has_rival = count_of(Role::kGeneration, gpu) > 0 &&
                             !config_.scheduler.cache_tokens && !config_.serving.takes_turns();
      const double activations = count_of(Role::kLearner, gpu) * learner_step_;
      return activations > 0 && gpu.spare() - gpu.margin() < (has_rival ? activations : 0);
    });
  }

  // Returns the bytes by which the cache of each tensor-parallel rank may grow.
  [[nodiscard]] double room_for_more_cache(const ServerMemory& server) const {
    const double cache = server.cache().bytes(plan_.cache_tokens);
    if (!servers_are_on_gpus()) {
      const int ranks = config_.engines() * config_.serving.ranks();
      return std::min((machine_.memory / 4 / ranks) - cache,
                      kUsableShare * plan_.host.spare() / ranks);
    }
    // In the server's turn, the cache also has the room of the learner's turn.
    const double learners_turn = learner().gradient() + (learner_step_ / kUsableShare);
    const double servers_turn = cache + (server_step_ / kUsableShare);
    const double freed =
        config_.serving.takes_turns() ? std::max(0.0, learners_turn - servers_turn) : 0;
    double room = INFINITY;
    for (const Budget& gpu : plan_.gpus) {
      const double spare = gpu.spare() + freed;
      if (const int servers = count_of(Role::kGeneration, gpu); servers > 0)
        room =
            std::min(room, std::clamp(spare - gpu.margin(), 0.0, kUsableShare * spare) / servers);
    }
    return room;
  }

  const Workload& workload_;
  const Machine& machine_;
  MemoryPlan plan_;
  Config& config_ = plan_.config;
  double learner_step_ = 0;
  double server_step_ = 0;
};

}  // namespace

double Budget::needed() const { return total_of(uses); }

double Budget::margin() const {
  return count_of(Role::kLearner, *this) > 0 ? kMargin * available : 0;
}

bool MemoryPlan::keeps_margins() const {
  return fits() &&
         std::ranges::all_of(gpus, [](const Budget& gpu) { return gpu.spare() >= gpu.margin(); });
}

double MemoryPlan::shortfall() const {
  double bytes = std::max(0.0, -host.spare());
  for (const Budget& gpu : gpus) bytes += std::max(0.0, -gpu.spare());
  return bytes;
}

MemoryPlan budget_memory(Config config, const Workload& workload, const Machine& machine) {
  return Budgeter(std::move(config), workload, machine).plan();
}

}  // namespace sluice
