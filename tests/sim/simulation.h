#pragma once

#include <cstdint>

#include "tests/sim/launcher.h"

namespace sluice::sim {

// Simulates one trial from a seed. For a while, faults strike, and a simulated user changes counts,
// takes hosts away, and resumes or extends the trial whenever it ends. Then all faults stop, and
// the trial must finish.
class Simulation : private World::Observer {
 public:
  Simulation(std::int64_t seed, Size size, bool only_reproducible, Counters& counters)
      : stage_(seed, size, only_reproducible, *this, counters) {}

  void run();  // Throws Violation if a guarantee is broken.
  [[nodiscard]] const World& world() const { return stage_.world; }

 private:
  void sent(const Process& sender, const Delivery& delivery) override;
  void crashed(Process& process) override;

  void launch();
  void launcher_exited(const Termination& termination);
  void keep_agent(int index);
  void make_changes();
  void inject_fault();
  void kill(Process& process);
  void cut_power();
  void heal();

  Stage stage_;
  LauncherHost* launcher_ = nullptr;
  std::map<int, Parent*> agents_;  // The newest agent on each host.
  RequestId last_request_;
  // Whether the next crash of a process that writes also cuts the power.
  bool power_fails_with_fuse_ = false;
  bool healed_ = false;
  // Whether the current launch began after the faults stopped.
  bool launched_in_health_ = false;
  bool finished_ = false;
};

}  // namespace sluice::sim
