#include "learner/trainer/checkpointer.h"

#include <system_error>

#include "runtime/base/clock.h"

namespace sluice {

std::optional<std::string> Checkpointer::before_load(Step step,
                                                     const std::function<void()>& meanwhile,
                                                     int rank, int ranks) {
  if (const auto snapshot = snapshot_.lock()) snapshot->abandon();
  try {
    if (step > Step{}) store_.check_tensors(step, meanwhile, rank, ranks);
  } catch (const Damaged& error) {
    return error.what();
  }
  return std::nullopt;
}

Frame Checkpointer::read_groups(const LoadJob& job) const {
  std::vector<char> bytes;
  if (job.with_groups && job.step > Step{}) {
    read_checked(disk_, folder_of(job.step), kGroupsFile, [&](std::span<const char> piece) {
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    });
  }
  return Frame(std::move(bytes));
}

std::shared_ptr<Snapshot> Checkpointer::new_snapshot(std::optional<Snapshot::Reader> reader) {
  auto snapshot = std::make_shared<Snapshot>(std::move(reader));
  snapshot_ = snapshot;
  return snapshot;
}

double Checkpointer::before_update() {
  const auto snapshot = snapshot_.lock();
  if (!snapshot) return 0;
  const Instant start = std::chrono::steady_clock::now();
  snapshot->copy_the_rest();
  return in_seconds(std::chrono::steady_clock::now() - start);
}

Written Checkpointer::write(const WriteJob& job) const {
  try {
    return {job.snapshot->write_part(disk_, store_.staging(job.recovery), job.so_far)};
  } catch (const std::system_error& error) {
    return {{}, error.what()};
  }
}

}  // namespace sluice
