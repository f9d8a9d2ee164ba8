#pragma once

#include <string>
#include <utility>

#include "runtime/actor/directory.h"
#include "runtime/os/files.h"

namespace sluice {

// The version of everything that a trial stores. docs/format.md describes it.
inline constexpr int kTrialFormat = 1;

// Where everything of one trial is.
class TrialFolder {
 public:
  explicit TrialFolder(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] const fs::path& root() const { return root_; }
  [[nodiscard]] std::string name() const {  // EXPERIMENT/TRIAL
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
  [[nodiscard]] fs::path base() const { return root_ / "base"; }
  [[nodiscard]] fs::path checkpoints() const { return root_ / "checkpoints"; }
  [[nodiscard]] fs::path model() const { return root_ / "model"; }
  [[nodiscard]] fs::path adapter() const { return root_ / "adapter"; }  // These two only with LoRA.
  [[nodiscard]] fs::path adapted_model() const { return root_ / "adapted_model.json"; }
  [[nodiscard]] fs::path logs() const { return root_ / "logs"; }
  [[nodiscard]] fs::path log(const std::string& actor) const { return logs() / (actor + ".log"); }
  [[nodiscard]] fs::path restarts() const { return logs() / "restarts.jsonl"; }
  [[nodiscard]] fs::path tensorboard() const { return root_ / "tensorboard"; }
  [[nodiscard]] fs::path trace() const { return root_ / "trace.json"; }
  // It is a log, so that it comes from other hosts as they do.
  [[nodiscard]] fs::path trace_of(const std::string& actor) const { return log(actor + ".trace"); }
  [[nodiscard]] fs::path lock() const { return root_ / "lock"; }
  [[nodiscard]] fs::path key() const { return root_ / "key"; }

  // What only a running trial needs.
  [[nodiscard]] fs::path live() const { return root_ / "live"; }
  [[nodiscard]] fs::path live_config() const { return live() / "config.yaml"; }
  [[nodiscard]] fs::path inputs() const { return live() / "inputs.msgpack"; }
  [[nodiscard]] fs::path status() const { return live() / "status.json"; }
  [[nodiscard]] fs::path stop_request() const { return live() / "stop"; }
  [[nodiscard]] fs::path address() const { return live() / "address"; }
  [[nodiscard]] fs::path live_key() const { return live() / "key"; }  // A link to the one in use.
  [[nodiscard]] fs::path disk_cache() const { return live() / "sglang"; }
  [[nodiscard]] Directory directory() const { return Directory(live() / "addresses"); }

 private:
  fs::path root_;
};

}  // namespace sluice
