#include "tests/sim/oracle.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "actors/protocol/names.h"
#include "rollout/prompt_order.h"

#include "tests/support/groups.h"

namespace sluice::sim {
namespace {

// Returns the file's rows up to the first one that is only partly written.
std::vector<nlohmann::json> read_rows(const Disk& disk, const fs::path& file) {
  std::vector<nlohmann::json> rows;
  std::istringstream text(disk.exists(file) ? disk.read_all(file) : "");
  for (std::string line; std::getline(text, line) && !text.eof();) {
    auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!row.is_object()) break;
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

std::string shard_text(WeightsId weights, int rank, int ranks) {
  return fmt::format("{:05} {}/{}\n", weights, rank, ranks);
}

Oracle::Oracle(const Scenario& scenario, SimDisk& disk, const TrialFolder& folder)
    : scenario_(scenario), disk_(disk), folder_(folder), store_(disk, folder.checkpoints()) {}

WeightsId Oracle::train(WeightsId parent, const std::vector<Group>& batch, Step step) {
  const GateOptions& gate = scenario_.config.gate;
  const PolicyVersion version = family_[parent].version;
  require(step == step_that_trains(version), "a step trains the version before it");
  require(std::ssize(batch) == gate.groups_per_step, "a batch is whole");
  if (const int* every = std::get_if<int>(&scenario_.config.checkpoint.every)) {
    require(step <= furthest_saved_ + (2LL * *every), "a crash costs at most two intervals");
  }
  Weights child{version + 1, parent};
  for (const Group& any : batch) {
    const TrajectoryTree& tree = std::get<TextGroup>(any).tree;
    child.rows.insert(tree.tokens[0]);
    if (scenario_.config.is_supervised()) continue;
    const std::vector<Token> sampled = sampled_tokens(tree);
    if (scenario_.config.task.has_agent()) {
      require(std::ssize(sampled) == kCallsOfAnEpisode * scenario_.config.sampling.group_size *
                                         scenario_.config.sampling.max_new_tokens,
              "each token that an agent got is trained once");
    }
    for (std::size_t i = 0; i < sampled.size(); ++i) {
      const WeightsId sampler = sampled[i];
      require(sampler != kMixedWeights, "no token comes from mixed weights");
      require(descends(parent, sampler), "no token comes from a history that was given up");
      require(family_[sampler].version == tree.versions[i], "a token's version is true");
      require(version - family_[sampler].version <= gate.max_staleness, "no token is too stale");
    }
  }
  family_.push_back(std::move(child));
  return static_cast<WeightsId>(family_.size() - 1);
}

void Oracle::check_loaded(WeightsId weights, Step step) const {
  require(weights >= 0 && weights < std::ssize(family_) &&
              family_[weights].version == published_by(step),
          "a checkpoint holds the weights of its step");
}

void Oracle::sent(const Process& sender, const Delivery& delivery) {
  const Message& message = delivery.envelope.message;
  if (std::holds_alternative<Restore>(message) && delivery.to == kLearner) {
    const auto user = launchers_.try_emplace(delivery.envelope.origin.recovery, sender.pid).first;
    require(user->second == sender.pid, "no recovery's number is used twice");
  }
  if (std::holds_alternative<Revoke>(message)) {
    require(faults_ > 0 || scenario_.has_poison(), "no healthy rollout is dropped");
  }
}

void Oracle::check_going_on_from(Step step) const {
  require(step >= promised_, "training goes on from the newest whole checkpoint");
}

void Oracle::check_disk() {
  if (!disk_.take_news()) return;
  const std::vector<LedgerRow> ledger = read_ledger();
  for (const Step step : store_.steps()) {
    if (!disk_.has_spoiled(store_.folder_of(step))) check_checkpoint(step, ledger);
  }
  furthest_saved_ = std::max(furthest_saved_, store_.newest());
  require(store_.newest() >= promised_, "a checkpoint stays until a newer one is durable");
}

void Oracle::check_finished() {
  const Step last = scenario_.config.gate.last_step();
  require(store_.newest() == last, "a finished trial has its last step's checkpoint");
  std::vector<Step> due;
  std::vector<Step> evaluated;
  for (Step step; step <= last; ++step.value) {
    if (scenario_.config.evaluates_after(step, last)) due.push_back(step);
  }
  for (const nlohmann::json& row : read_rows(disk_, folder_.evaluations()))
    evaluated.push_back({row["step"]});
  // The trial may have been extended, so an earlier last step may have been evaluated too.
  require(std::ranges::adjacent_find(evaluated, std::greater_equal()) == evaluated.end() &&
              std::ranges::includes(evaluated, due),
          "each version that is due is evaluated once");
  for (const nlohmann::json& row : read_rows(disk_, folder_.evaluations())) {
    std::map<std::int64_t, int> stored;
    for (const nlohmann::json& sample : read_rows(disk_, folder_.eval_samples({row["step"]})))
      require(++stored[sample["prompt"]] <= 2, "a held-out sample is stored once");
    require(!stored.empty() || row.value("reward", nlohmann::json()).is_null(),
            "an evaluation that scored samples has stored them");
  }
  if (disk_.has_spoiled(store_.folder_of(last))) return;
  const Checkpoint checkpoint = store_.read(last, std::ssize(scenario_.rows));
  const GateOptions& gate = scenario_.config.gate;
  require(
      std::ssize(checkpoint.data.unfinished) ==
          (scenario_.config.has_fixed_versions() ? gate.max_staleness * gate.groups_per_step : 0),
      "a finished trial leaves no prompt unfinished, but those that it has sampled ahead");
  require(std::ssize(read_ledger()) == checkpoint.journal.ledger, "nothing follows the last step");
}

void Oracle::spoil_newest_checkpoint(Rng& rng) {
  const std::vector<Step> steps = store_.steps();
  if (steps.empty()) return;
  const fs::path folder = store_.folder_of(steps.front());
  const std::vector<std::string> files = disk_.list(folder);
  disk_.spoil(folder / files[rng.below(files.size())]);
  for (const Step step : steps) {
    promised_ = std::min(promised_, step);
    if (!disk_.has_spoiled(store_.folder_of(step))) break;
  }
}

bool Oracle::descends(WeightsId weights, WeightsId ancestor) const {
  while (weights > ancestor) weights = family_[weights].parent;
  return weights == ancestor;
}

std::vector<LedgerRow> Oracle::read_ledger() const {
  std::vector<LedgerRow> ledger;
  for (const nlohmann::json& row : read_rows(disk_, folder_.root() / "ledger.jsonl")) {
    const bool trained = row["outcome"] == "trained";
    ledger.push_back({{row["step"]},
                      {row["epoch"], row["prompt"]},
                      trained ? Outcome::kTrained : Outcome::kFailed,
                      row["min_version"].is_null()
                          ? std::nullopt
                          : std::optional(VersionRange{{row["min_version"]}, {row["max_version"]}}),
                      trained ? "" : row["reason"]});
  }
  return ledger;
}

void Oracle::check_checkpoint(Step step, const std::vector<LedgerRow>& ledger) const {
  Checkpoint checkpoint;
  try {
    checkpoint = store_.read(step, std::ssize(scenario_.rows));
    store_.check_tensors(step, [] {});
  } catch (const Damaged& error) {
    throw Violation(std::string("a committed checkpoint is whole: ") + error.what());
  }
  const std::string tensors = disk_.read_all(store_.folder_of(step) / kTensorFiles[0]);
  WeightsId weights = std::stoi(tensors);
  check_loaded(weights, step);
  std::string shards;
  const int ranks = tensors.at(kShardBytes - 2) - '0';
  for (int part = 0; part < kShardParts * ranks; ++part)
    shards += shard_text(weights, part % ranks, ranks);
  require(tensors == shards, "a checkpoint has every rank's shard, in order and of one instant");

  const std::vector metrics = read_rows(disk_, folder_.root() / "metrics.jsonl");
  require(checkpoint.journal.metrics == step.value && std::ssize(metrics) >= step.value &&
              metrics[step.value - 1]["step"] == step.value &&
              std::ssize(ledger) >= checkpoint.journal.ledger,
          "the journal has what a checkpoint counts on");

  std::multiset<PromptId> accounted;
  std::map<PolicyVersion, std::multiset<std::int64_t>> trained;
  for (const Attempt& attempt : checkpoint.data.unfinished) accounted.insert(attempt.prompt);
  for (const LedgerRow& row : std::span(ledger).first(checkpoint.journal.ledger)) {
    accounted.insert(row.prompt);
    if (row.outcome == Outcome::kTrained) {
      trained[published_by(row.step)].insert(row.prompt.row);
    } else {
      check_excuse(row);
    }
  }
  std::multiset<PromptId> drawn;
  PromptOrder order(scenario_.inputs.parts(), scenario_.config.task.shuffle, scenario_.config.seed);
  while (order.drawn() < checkpoint.data.drawn) drawn.insert(order.next());
  require(accounted == drawn, "each prompt that was drawn has ended once or is unfinished");

  if (scenario_.config.keeps_order())
    check_schedule(std::span(ledger).first(checkpoint.journal.ledger));
  require(std::ssize(trained) == step.value, "the ledger ends with the checkpoint's step");
  for (; weights != 0; weights = family_[weights].parent) {
    require(trained[family_[weights].version] == family_[weights].rows,
            "the ledger says what the weights were trained on");
  }
}

// Works out each trained prompt's step and version from the order of drawing alone. After a step
// that was not finite, the versions are newer.
void Oracle::check_schedule(std::span<const LedgerRow> ledger) const {
  const Config& config = scenario_.config;
  std::map<PromptId, const LedgerRow*> ends;
  bool is_shifted = false;
  for (const LedgerRow& row : ledger) {
    ends[row.prompt] = &row;
    is_shifted |= row.reason.find("not finite") != std::string::npos;
    require(!config.gate.reproducible || row.reason.find("attempts failed") == std::string::npos,
            "no crash decides what a reproducible trial trains on");
  }
  std::int64_t left = std::ranges::count(ledger, Outcome::kTrained, &LedgerRow::outcome);
  PromptOrder order(scenario_.inputs.parts(), config.task.shuffle, config.seed);
  for (std::int64_t place = 0; left > 0;) {
    const auto end = ends.find(order.next());
    require(end != ends.end(), "no prompt is trained before an earlier one has ended");
    const LedgerRow& row = *end->second;
    if (row.outcome != Outcome::kTrained) continue;
    --left;
    const Step step{(place++ / config.gate.groups_per_step) + 1};
    require(row.step == step, "a prompt's step follows from its place");
    if (!config.has_fixed_versions() || !row.versions) continue;
    const PolicyVersion version{
        std::max<std::int64_t>(0, step.value - 1 - config.gate.max_staleness)};
    require(row.versions->oldest == row.versions->newest &&
                (is_shifted || row.versions->oldest == version),
            "a prompt's version follows from its place");
  }
}

void Oracle::check_excuse(const LedgerRow& row) const {
  const bool unlucky = faults_ > 0 && (row.reason.find("attempts failed") != std::string::npos ||
                                       row.reason.find("not finite") != std::string::npos);
  require(!row.reason.empty() && (scenario_.rows[row.prompt.row] > Row::kSlow || unlucky),
          "no healthy prompt goes untrained");
}

}  // namespace sluice::sim
