#include "cli/trials/untrained.h"

#include <fmt/format.h>

#include "runtime/base/checksum.h"
#include "trial/checksums.h"

namespace sluice {
namespace {

std::string name_in_list(const TrialFolder& trial) {
  return trial.untrained().lexically_relative(trial.base());
}

}  // namespace

void store_untrained(const TrialFolder& trial, const TensorIndex& tensors) {
  if (tensors.empty()) return;
  write_safetensors(trial.untrained(), {}, StoredType::kFloat32, tensors, [] {});
  real_disk().sync(trial.untrained());
  Checksum checksum;
  real_disk().read(trial.untrained(), [&](std::span<const char> piece) { checksum.add(piece); });
  write_checksums(real_disk(), trial.base(), {{name_in_list(trial), checksum.text()}});
  real_disk().sync(trial.base());
}

TensorIndex read_untrained(const TrialFolder& trial, const std::function<void()>& meanwhile) {
  const fs::path list = trial.base() / kChecksumsFile;
  if (!fs::exists(list)) return {};
  try {
    read_checked(real_disk(), trial.base(), name_in_list(trial),
                 [&](std::span<const char> /*piece*/) { meanwhile(); });
  } catch (const Damaged& error) {
    throw std::runtime_error(fmt::format(
        "{}. That file has the starting model's weights that are not trained. Put it back, or "
        "delete {} to export the language model without them",
        error.what(), list.string()));
  }
  return index_safetensors(trial.untrained());
}

}  // namespace sluice
