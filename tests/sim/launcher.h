#pragma once

#include <functional>
#include <optional>
#include <string>

#include "actors/supervisor/supervisor.h"
#include "tests/sim/parent.h"

namespace sluice::sim {

// Simulates `sluice run --resume`. It runs the real Supervisor and History, starts their actors as
// simulated processes, and acts as their Reporter.
class LauncherHost final : public Parent, private Reporter {
 public:
  LauncherHost(Stage& stage, std::function<void(const Termination&)> on_exit);

  void receive(Envelope<Message> envelope) override;
  void tick() override;
  std::vector<Delivery> end_turn() override;

  void child_died(const ActorId& actor) override;
  void signal() override;
  [[nodiscard]] EndpointMessage admit(const Join& join);
  void left(const ActorId& agent);
  void change_live();

 private:
  void route(const Routes& routes) override;
  void dismiss(const std::string& actor) override;
  void append_log(const LogText& /*log*/) override {}
  void show_step(const StepRecord& step) override;
  void show_evaluation(const EvalRow& row) override;
  void show_status(const Status& status, Instant time) override;
  void note(const std::string& text) override;
  void warn(const std::string& text) override { note(text); }

  struct Running {
    Running(Stage& stage, Processes& here, Reporter& reporter);
    History history;
    Supervisor supervisor;
    Driver<Message, Supervisor> driver;
  };

  std::function<void(const Termination&)> on_exit_;
  std::optional<Running> running_;  // This is created at the launcher's first tick.
  std::optional<Termination> refused_;
  // The last recovery (numbered start from a checkpoint) in which the manager was sent Begin.
  Recovery begun_;
  Step committed_;       // The last committed step, as of the previous turn.
  bool intact_ = false;  // Whether the learners and the manager have all lived since that Begin.
};

}  // namespace sluice::sim
