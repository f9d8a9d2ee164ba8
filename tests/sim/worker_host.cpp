#include <deque>
#include <map>

#include "actors/protocol/names.h"
#include "tests/sim/host.h"

// Stands in for the Python worker, and for the agents that it runs. A prompt starts with its row.
namespace sluice::sim {
namespace {

using namespace std::chrono_literals;

// Like the Python worker, this worker stamps each answer with the recovery number of the request.
struct WorkerHost final : Process {
  struct Episodes {  // These are of one lease.
    Recovery recovery;
    RunEpisodes run;
    std::vector<int> calls_made;
    int unfinished;
  };

  explicit WorkerHost(Stage& shared) : stage(shared) {}
  WorkerHost(const WorkerHost&) = delete;
  WorkerHost& operator=(const WorkerHost&) = delete;
  ~WorkerHost() override { stage.reward_calls.erase(this); }

  void receive(Envelope<Message> envelope) override {
    std::visit([&](const auto& body) { on(envelope.origin.recovery, body); }, envelope.message);
  }
  void on(Recovery recovery, const FetchPrompt& fetch) {
    const auto row = static_cast<Token>(fetch.row);
    if (!stage.scenario.config.is_supervised())
      return send(recovery, Prompt{fetch.lease, Array<Token>({row})});
    // The example has two paths. Every other held-out one has a reward too.
    const Example example{fetch.lease,
                          {{2, {{1, 2}}}, {3, {{2, 3}}}},
                          {},
                          Array<Token>({row, 0, row, 1, 0}),
                          fetch.held_out && row % 2 == 1 ? Array<Token>({row}) : Array<Token>()};
    stage.world.after(stage.rng.up_to(200ms), *this,
                      [this, recovery, example] { send(recovery, example); });
  }
  void on(Recovery recovery, const Score& asked) { score(recovery, asked.lease, asked.row); }
  void on(Recovery recovery, const RunEpisodes& run) {
    const int samples = stage.scenario.config.sampling.group_size;
    leases.insert_or_assign(run.lease, Episodes{recovery, run, std::vector<int>(samples), samples});
    for (int sample = 0; sample < samples; ++sample) call(run.lease, sample, {});
  }
  void on(Recovery /*recovery*/, const DropEpisodes& drop) {
    leases.erase(drop.lease);
    std::erase_if(callers, [&](const auto& call) { return lease_of(call.first) == drop.lease; });
  }
  void on(Recovery /*recovery*/, const CallAnswered& answered) {
    require(!answered.tokens.empty(), "no agent's call is refused");
    ++stage.counters["calls of agents answered"];
    const auto caller = callers.find(answered.request);
    if (caller == callers.end()) return;
    require(!std::exchange(caller->second.is_answered, true), "a call is answered once");
    stage.world.after(stage.rng.up_to(300ms), *this, [this, answered] { go_on(answered); });
  }
  void on(Recovery /*recovery*/, const CallQuota& given) {
    if (given.start == id.start && given.number > quota.number) quota = given;
    start_calls();
  }
  static void on(Recovery /*recovery*/, const auto& /*other*/) {
    require(false, "the worker gets only its own messages");
  }

  void go_on(const CallAnswered& answered) {
    const auto ended = callers.extract(answered.request);
    if (!ended) return;
    const LeaseId lease = lease_of(answered.request);
    Episodes& episodes = leases.at(lease);
    const int sample = ended.mapped().sample;
    send(episodes.recovery,
         CallEnded{answered.request, sample, static_cast<int>(answered.tokens.size())});
    if (stage.rng.chance(0.05)) {
      send(episodes.recovery, EpisodeRestarted{lease, sample});
      episodes.calls_made[sample] = 0;
    }
    if (episodes.calls_made[sample] < kCallsOfAnEpisode)
      return call(lease, sample, answered.tokens);
    if (--episodes.unfinished > 0) return;
    send(episodes.recovery, EpisodesEnded{lease});
    score(episodes.recovery, lease, episodes.run.row);
  }

  // The prompt has one token of the last answer, so it forks that answer unless that was all of it.
  void call(LeaseId lease, int sample, const std::vector<Token>& answer) {
    Episodes& episodes = leases.at(lease);
    ++episodes.calls_made[sample];
    std::vector prompt{static_cast<Token>(episodes.run.row)};
    if (!answer.empty()) prompt.push_back(answer.front());
    const RequestId id{lease.value, ++calls};
    callers[id] = {sample};
    send(episodes.recovery,
         ModelCall{id, stage.scenario.config.sampling.max_new_tokens, calls, Array<Token>(prompt)});
  }

  void score(Recovery recovery, LeaseId lease, std::int64_t row) {
    const Row kind = stage.scenario.rows[row];
    if (kind == Row::kKillsWorker) throw Crash();
    Scored scored{lease, {0, 1}, "", kind == Row::kFiltered ? "by its row" : "", {}, {}};
    if (kind == Row::kUnscorable) scored = {lease, Rewards(2), "by its row", "", {}, {}};
    scored.shown.resize(2);
    waiting.push_back({recovery, scored, stage.rng.up_to(kind == Row::kSlow ? 7s : 200ms)});
    start_calls();
  }

  void start_calls() {
    const std::optional<int> limit = stage.scenario.max_concurrent_calls;
    int& running = stage.reward_calls[this];
    for (; !waiting.empty() && (!limit || running < quota.calls["reward"]); waiting.pop_front()) {
      ++running;
      stage.world.after(waiting.front().length, *this, [this, ended = waiting.front()] {
        --stage.reward_calls[this];
        send(ended.recovery, ended.scored);
        start_calls();
      });
    }
    // A host that is cut off goes on with its calls until it finds the launcher silent.
    if (!limit || !stage.scenario.hosts.empty()) return;
    int total = 0;
    for (const auto& [worker, count] : stage.reward_calls)
      total += worker->alive && worker->launcher == launcher ? count : 0;
    require(total <= limit, "a reward's calls stay within its max_concurrent");
    if (!waiting.empty()) ++stage.counters["waits for a quota of calls"];
  }

  void tick() override {
    send({}, Heartbeat{});
    if (const std::optional<int> limit = stage.scenario.max_concurrent_calls) {
      const int running = stage.reward_calls[this];
      const int wanted = running + static_cast<int>(waiting.size());
      send({}, CallDemand{quota.number, {{"reward", {*limit, wanted, running}}}});
    }
  }
  std::vector<Delivery> end_turn() override { return std::exchange(deliveries, {}); }
  void send(Recovery recovery, Message message) {
    deliveries.push_back({rollout_of(id.name), {{id, recovery}, std::move(message)}});
  }

  struct Caller {
    int sample = 0;
    bool is_answered = false;
  };
  struct RewardCall {
    Recovery recovery;
    Scored scored;
    Duration length;
  };
  Stage& stage;
  CallQuota quota;
  std::deque<RewardCall> waiting;
  std::vector<Delivery> deliveries;
  std::map<LeaseId, Episodes> leases;
  std::map<RequestId, Caller> callers;  // There is an entry for each open call.
  std::int64_t calls = 0;
};

}  // namespace

std::unique_ptr<Process> make_worker_host(Stage& stage) {
  return std::make_unique<WorkerHost>(stage);
}

}  // namespace sluice::sim
