// Implements the order of writes by which a trial commits a checkpoint or returns to one.

#include "trial/history.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

namespace sluice {

History::History(Disk& disk, const TrialFolder& folder, const Limits& limits)
    : disk_(disk),
      folder_(folder),
      limits_(limits),
      journal_(disk, folder.root()),
      evaluations_(disk, folder.evaluations(), limits.eval_revision),
      store_(disk, folder.checkpoints()),
      state_(read_state(disk, folder)),
      recorded_(store_.newest()),
      committed_(recorded_) {}

Recovery History::begin_recovery() {
  candidates_.clear();
  unplanned_.reset();
  written_.reset();
  disk_.make_folder(folder_.checkpoints());
  store_.sweep();  // The sweep comes first, since the leftovers may be what fills the disk.
  disk_.sync(folder_.checkpoints());  // A killed launcher's last rename may not be durable yet.
  state_ = {Phase::kRunning, state_.recovery + 1, limits_.last_step, state_.checkpoint};
  write_state(disk_, folder_, state_);
  return state_.recovery;
}

std::optional<Checkpoint> History::propose(std::optional<Step> limit,
                                           std::vector<std::string>& damage) const {
  const std::vector<Step> steps = store_.steps();
  if (limits_.back_to == Step{}) return Checkpoint{};
  if (steps.empty() && state_.checkpoint == Step{}) return Checkpoint{};
  if (!limit && (steps.empty() || steps.front() < state_.checkpoint)) {
    damage.push_back(store_.folder_of(state_.checkpoint).string() + " is missing");
  }
  for (const Step step : steps) {
    if ((limit && step >= *limit) || step != limits_.back_to.value_or(step)) continue;
    try {
      return store_.read(step, limits_.rows);
    } catch (const Damaged& error) {
      damage.emplace_back(error.what());
    }
  }
  return std::nullopt;
}

Rewound History::rewind(const Checkpoint& checkpoint) {
  recorded_ = checkpoint.step;
  set_committed(checkpoint.step);
  verified_ = true;
  limits_.back_to.reset();
  std::vector<std::string> aside;
  for (const Step step : store_.steps()) {
    if (step > checkpoint.step) aside.push_back(store_.set_aside(step, state_.recovery));
  }
  store_.sweep();
  evaluations_.rewind(checkpoint.step);
  discard_samples_without_a_score();
  Rewound rewound = journal_.rewind(checkpoint);
  rewound.set_aside = std::move(aside);
  return rewound;
}

void History::record(const StepRecord& step, const DataPosition& data, bool checkpoint_follows) {
  journal_.record(step);
  recorded_ = step.step;
  // Any step is a candidate for a checkpoint, because a stop makes the learner save its newest
  // step. A step with no planned checkpoint stops being a candidate once the next step is trained.
  if (unplanned_) candidates_.erase(*unplanned_);
  unplanned_ = checkpoint_follows ? std::nullopt : std::optional(step.step);
  candidates_[step.step] = {step.step, data, journal_.length()};
}

bool History::commit_if_whole() {
  if (!written_ || !candidates_.contains(written_->step)) return false;
  const auto [step, checksums] = *written_;
  journal_.sync();
  store_.commit(candidates_.extract(step).mapped(), state_.recovery, checksums);
  set_committed(step);
  discard_the_rest();
  return true;
}

void History::record(Step evaluated, PromptId prompt, const std::vector<ShownSample>& samples) {
  disk_.make_folder(folder_.eval_samples());
  disk_.append(folder_.eval_samples(evaluated), lines_of(evaluated, prompt, samples));
}

void History::discard_samples_without_a_score() {
  const fs::path folder = folder_.eval_samples();
  if (!disk_.exists(folder)) return;
  for (const std::string& name : disk_.list(folder)) {
    Step step;
    std::from_chars(name.data() + name.find('-') + 1, name.data() + name.size(), step.value);
    if (folder / name == folder_.eval_samples(step) && !evaluations_.has(step))
      disk_.remove(folder / name);
  }
}

EvalRow History::record(const EvalRow& row) {
  if (const fs::path samples = folder_.eval_samples(row.step); disk_.exists(samples)) {
    for (const fs::path& path : {samples, folder_.eval_samples(), folder_.root()}) disk_.sync(path);
  }
  EvalRow stored = evaluations_.record(row);
  discard_the_rest();
  return stored;
}

// Discards the checkpoints that are neither among the newest nor among the best. No step is trained
// during an evaluation, so a checkpoint that awaits its score is the newest. The best checkpoints
// of other revisions stay too, since their scores cannot be compared with the current scores.
void History::discard_the_rest() {
  const std::vector<Step> steps = store_.steps();
  std::set<Step> best;
  for (const int revision : evaluations_.revisions()) {
    const std::vector<Step> ranked = evaluations_.ranked(steps, revision);
    for (const Step step : ranked | std::views::take(limits_.keep_best)) best.insert(step);
  }
  for (auto index = std::ssize(steps) - 1; index >= limits_.keep; --index) {
    if (!best.contains(steps[index])) store_.discard(steps[index]);
  }
}

void History::set_committed(Step step) {
  committed_ = state_.checkpoint = step;
  write_state(disk_, folder_, state_);
}

}  // namespace sluice
