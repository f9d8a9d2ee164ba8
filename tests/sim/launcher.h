#pragma once

#include <functional>
#include <optional>
#include <string>

#include "actors/supervisor/supervisor.h"
#include "tests/sim/parent.h"

namespace sluice::sim {

// `sluice run --resume`: the real supervisor and history, with the world as their site.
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
  std::optional<Running> running_;  // From its first turn.
  std::optional<Termination> refused_;
  Recovery begun_;       // The last recovery in which the gate was opened.
  Step committed_;       // As of the last turn.
  bool intact_ = false;  // Learner and manager have lived since then.
};

}  // namespace sluice::sim
