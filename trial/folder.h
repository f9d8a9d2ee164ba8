#pragma once

#include <string>
#include <utility>

#include "rollout/trajectory.h"
#include "runtime/actor/directory.h"
#include "runtime/os/files.h"

namespace sluice {

// The format version of everything that a trial stores. docs/format.md describes it.
inline constexpr int kTrialFormat = 1;

// The paths of all the files of a trial, which is one training run with its own folder.
class TrialFolder {
 public:
  explicit TrialFolder(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] const fs::path& root() const { return root_; }
  [[nodiscard]] std::string name() const {  // Returns EXPERIMENT/TRIAL.
    return root_.parent_path().filename() / root_.filename();
  }

  [[nodiscard]] fs::path config() const { return root_ / "config.yaml"; }
  [[nodiscard]] fs::path format() const { return root_ / "format.json"; }
  [[nodiscard]] fs::path identity() const { return root_ / "identity.json"; }
  [[nodiscard]] fs::path state() const { return root_ / "state.json"; }
  [[nodiscard]] fs::path metrics() const { return root_ / "metrics.jsonl"; }
  [[nodiscard]] fs::path ledger() const { return root_ / "ledger.jsonl"; }
  [[nodiscard]] fs::path samples() const { return root_ / "samples.jsonl"; }
  [[nodiscard]] fs::path evaluations() const { return root_ / "eval.jsonl"; }
  // This folder has a file of held-out completions for each evaluation.
  [[nodiscard]] fs::path eval_samples() const { return root_ / "eval_samples"; }
  [[nodiscard]] fs::path eval_samples(Step step) const {
    return eval_samples() / ("step-" + std::to_string(step.value) + ".jsonl");
  }
  // The Python API puts the data and the functions that it is given here, before the first launch.
  [[nodiscard]] fs::path given() const { return root_ / "given"; }
  [[nodiscard]] fs::path base() const { return root_ / "base"; }
  // Only a trial whose starting model has weights that text does not use has this file.
  [[nodiscard]] fs::path untrained() const { return root_ / "untrained.safetensors"; }
  // These two exist if model.path or teacher.path names an adapter, a checkpoint or another trial.
  [[nodiscard]] fs::path start() const { return root_ / "start"; }
  [[nodiscard]] fs::path teacher() const { return root_ / "teacher"; }
  [[nodiscard]] fs::path checkpoints() const { return root_ / "checkpoints"; }
  [[nodiscard]] fs::path model() const { return root_ / "model"; }
  // Only a LoRA trial has an adapter and an adapted_model.json.
  [[nodiscard]] fs::path adapter() const { return root_ / "adapter"; }
  [[nodiscard]] fs::path adapted_model() const { return root_ / "adapted_model.json"; }
  [[nodiscard]] fs::path logs() const { return root_ / "logs"; }
  [[nodiscard]] fs::path log(const std::string& actor) const { return logs() / (actor + ".log"); }
  [[nodiscard]] fs::path restarts() const { return logs() / "restarts.jsonl"; }
  [[nodiscard]] fs::path tensorboard() const { return root_ / "tensorboard"; }
  [[nodiscard]] fs::path trace() const { return root_ / "trace.json"; }
  // An actor's trace is stored as a log, so that it is collected from other hosts along with the
  // logs.
  [[nodiscard]] fs::path trace_of(const std::string& actor) const { return log(actor + ".trace"); }
  [[nodiscard]] fs::path lock() const { return root_ / "lock"; }
  [[nodiscard]] fs::path key() const { return root_ / "key"; }

  // live/ holds the files that only a running trial needs.
  [[nodiscard]] fs::path live() const { return root_ / "live"; }
  [[nodiscard]] fs::path live_config() const { return live() / "config.yaml"; }
  [[nodiscard]] fs::path inputs() const { return live() / "inputs.msgpack"; }
  [[nodiscard]] fs::path status() const { return live() / "status.json"; }
  [[nodiscard]] fs::path stop_request() const { return live() / "stop"; }
  [[nodiscard]] fs::path address() const { return live() / "address"; }
  // This path is a symlink to the key in use.
  [[nodiscard]] fs::path live_key() const { return live() / "key"; }
  [[nodiscard]] fs::path disk_cache() const { return live() / "sglang"; }
  [[nodiscard]] Directory directory() const { return Directory(live() / "addresses"); }

 private:
  fs::path root_;
};

}  // namespace sluice
