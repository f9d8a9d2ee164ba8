#include "actors/manager/manager.h"
#include "runtime/base/checksum.h"
#include "runtime/base/errors.h"
#include "tests/fuzz/target.h"
#include "tests/sim/disk.h"
#include "trial/history.h"

namespace sluice::fuzz {

// checkpoint.json, state.json, ledger.jsonl and checksums.txt, which is made right if it is absent.
// What is accepted must be something that a manager can begin from.
void read(std::string_view input) {
  constexpr int kRows = 100;
  std::vector parts = parts_of(input);
  parts.resize(4);
  sim::Rng uniforms(0);
  sim::SimDisk disk(uniforms);
  const TrialFolder trial("/trial");
  const fs::path folder = trial.checkpoints() / "step-3";
  for (const fs::path& path : {trial.root(), trial.checkpoints(), folder}) disk.make_folder(path);
  disk.append(folder / kManifestFile, parts[0]);
  disk.append(trial.state(), parts[1]);
  disk.append(trial.root() / "ledger.jsonl", parts[2]);
  disk.append(folder / "checksums.txt", parts[3]);
  if (parts[3].empty()) {
    write_checksums(disk, folder, {{kManifestFile, Checksum().add(parts[0]).text()}});
  }

  try {
    History history(disk, trial, {Step{10}, kRows, 1});
    Outbox out;
    out.enter(history.begin_recovery());
    std::vector<std::string> damage;
    const std::optional<Checkpoint> checkpoint = history.propose(std::nullopt, damage);
    INVARIANT(checkpoint || !damage.empty());
    if (!checkpoint) return;
    static_cast<void>(history.rewind(*checkpoint));

    Config config;
    config.gate.steps = 10;
    Inputs inputs;
    inputs.prompt_tokens.resize(kRows);
    Manager manager(config, inputs);
    manager.on({}, Begin{{{3}, {}}, checkpoint->data}, {}, out);
    for (int twice = 0; twice < 2; ++twice) manager.on({"generation-0"}, Serving{{{3}}}, {}, out);
    manager.on({"rollout-0"}, AskLeases{kRows}, {}, out);
    INVARIANT(manager.ledger().outstanding() > 0);
  } catch (const UserError&) {
    return;
  }
}

}  // namespace sluice::fuzz
