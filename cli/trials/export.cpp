#include "cli/trials/export.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "cli/process/actor_process.h"
#include "cli/process/adapted_model.h"
#include "cli/trials/trial_names.h"
#include "cli/trials/untrained.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "model/spec/families/families.h"
#include "runtime/base/errors.h"
#include "runtime/wire/serialize.h"
#include "trial/checkpoint_store.h"

namespace sluice {
namespace {

// `fill` writes the weights to the file that it is given, and also writes the accompanying files.
void write_folder(const fs::path& target, const std::string& weights, const auto& fill) {
  Disk& disk = real_disk();
  const bool made = fs::create_directories(target);
  const fs::path partial = target / (weights + ".partial");
  try {
    fill(partial);
    disk.sync(partial);
    disk.rename(partial, target / weights);
    disk.sync(target);
    disk.sync(target / "..");
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(made ? target : partial, ignored);
    throw;
  }
}

// The tensors of a file that is about to be written anew. The file is unlinked while it is open, so
// it cannot be left behind.
struct OldWeights {
  explicit OldWeights(const fs::path& path) : file(path, O_RDONLY) { fs::remove(path); }

  File file;
  TensorIndex tensors = index_safetensors(fmt::format("/proc/self/fd/{}", file.descriptor()));
};

// A multimodal checkpoint also loads as a text-only class, whose layers have other names. PEFT only
// warns about an adapter that it cannot find, and then leaves the model untrained. Each adapter is
// therefore stored under both names.
TensorIndex for_both_classes(TensorIndex adapters, const TensorNames& names) {
  const std::string prefix = adapter_prefix(names);
  for (const auto& [name, tensor] : TensorIndex(adapters))
    adapters[adapter_prefix(TensorNames()) + name.substr(prefix.size())] = tensor;
  return adapters;
}

}  // namespace

Export::Export(const TrialFolder& trial, Step step, StopRequests& stop,
               std::function<void()> meanwhile)
    : trial_(trial),
      checkpoint_(CheckpointStore(real_disk(), trial.checkpoints()).folder_of(step)),
      stop_(stop),
      meanwhile_(std::move(meanwhile)) {}

void Export::write_model(const fs::path& target, std::optional<StoredType> type) const {
  const StoredType stored = type.value_or(StoredType::kFloat32);
  TensorIndex unchanged = read_untrained(trial_, meanwhile_);
  write_folder(target, kWeightsFile, [&](const fs::path& file) {
    has_adapter() ? merge_weights(file) : copy_weights(file);
    if (stored != StoredType::kFloat32 || !unchanged.empty()) {
      OldWeights old(file);
      // DeltaNet's decay rates are exponents, and published checkpoints keep them in float32.
      std::erase_if(old.tensors, [&](const auto& entry) {
        return entry.first.ends_with(".A_log") && unchanged.insert(entry).second;
      });
      write_safetensors(file, old.tensors, stored, unchanged, meanwhile_);
    }
    copy_all_but_weights(trial_.base(), target);
    if (type) declare_type(target, *type);
  });
}

void Export::write_adapter(const fs::path& target, std::optional<StoredType> type) const {
  const ModelSpec model = read_model_spec(trial_.base());
  write_folder(target, kAdapterFile, [&](const fs::path& file) {
    copy_weights(file);
    const OldWeights old(file);
    write_safetensors(file, for_both_classes(old.tensors, model.names),
                      type.value_or(StoredType::kFloat32), {}, meanwhile_);
    real_disk().replace(target / "adapter_config.json",
                        AdaptedModel::read(trial_).peft_config(model));
  });
}

void Export::copy_weights(const fs::path& file) const {
  real_disk().remove(file);
  read_checked(real_disk(), checkpoint_, kWeightsFile, [&](std::span<const char> piece) {
    meanwhile_();
    real_disk().append(file, piece);
  });
}

// sluice-engine reads a verified copy of the adapters, since a live trial may remove the
// checkpoint.
void Export::merge_weights(const fs::path& file) const {
  const File adapters = File::in_memory("sluice-adapters");
  read_checked(real_disk(), checkpoint_, kWeightsFile,
               [&](std::span<const char> piece) { adapters.write(piece); });
  const Command merge{{engine_program(), "merge", trial_.root(),
                       fmt::format("/proc/{}/fd/{}", ::getpid(), adapters.descriptor()), file}};
  const auto error =
      from_msgpack<std::string>(stop_.output_of(merge, "the merging of the adapters", meanwhile_));
  if (error.empty()) return;
  throw std::runtime_error(fmt::format(
      "the adapters were not merged: {}. `sluice export --adapter` needs no merge", error));
}

Step export_checkpoint(const TrialFolder& folder, const std::string& step, const fs::path& target,
                       bool adapter, std::optional<StoredType> type, StopRequests& stop) {
  while (true) {
    const Step chosen = find_checkpoint(folder, step);
    try {
      const Export checkpoint(folder, chosen, stop, [&] {
        stop.poll();
        if (const auto ending = stop.asked()) throw Interrupted(*ending);
      });
      adapter ? checkpoint.write_adapter(target, type) : checkpoint.write_model(target, type);
      return chosen;
    } catch (const Damaged& error) {
      // A running trial may have just replaced the checkpoint with a newer one.
      if (!fs::exists(CheckpointStore(real_disk(), folder.checkpoints()).folder_of(chosen)))
        continue;
      throw std::runtime_error(fmt::format("{}. --step chooses another checkpoint", error.what()));
    }
  }
}

}  // namespace sluice
