#include "cli/launcher/starting_point.h"

#include <fmt/format.h>

#include "cli/launcher/task_inputs.h"
#include "cli/process/adapted_model.h"
#include "cli/trials/export.h"
#include "cli/trials/trial_names.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "model/io/stored_model.h"
#include "runtime/os/json_file.h"
#include "trial/checkpoint_store.h"
#include "trial/state.h"

namespace sluice {
namespace {

constexpr auto kOriginFile = "origin.json";

bool is_lone_adapter(const fs::path& folder) {
  return has_adapter_config(folder) && !fs::exists(folder / "config.json");
}

bool is_trial(const fs::path& root) { return fs::exists(TrialFolder(root).identity()); }

bool is_in_a_trial(fs::path path) {
  while (path.has_relative_path()) {
    path = path.parent_path();
    if (is_trial(path)) return true;
  }
  return false;
}

// PEFT stores the name as it was typed, so a relative path may start anywhere.
std::string base_of(const fs::path& adapter) {
  const std::string base = read_adapter_facts(adapter).base;
  if (base.empty() ||
      (!fs::is_directory(base) && (base.starts_with('/') || base.starts_with('.')))) {
    throw UserError("the adapter's model, '{}', is not here. Set base_model_name_or_path in {}",
                    base, (adapter / kAdapterConfigFile).string());
  }
  return fs::is_directory(base) ? fs::absolute(base).string() : base;
}

}  // namespace

StartingPoint::StartingPoint(Config config, std::string key, std::string path, fs::path kept,
                             bool keeps_adapter, StopRequests& stop)
    : config_(std::move(config)),
      key_(std::move(key)),
      path_(std::move(path)),
      kept_(std::move(kept)),
      keeps_adapter_(keeps_adapter),
      stop_(stop) {
  if (fs::exists(kept_)) {
    check_kept();
  } else if (const auto source = trial_named_by(path_)) {
    keep([&](const fs::path& target) { return keep_trial(*source, target); });
  } else {
    resolve_download(path_);
  }
}

void StartingPoint::check_kept() const {
  const std::string first = read_object(kept_ / kOriginFile).value("path", "");
  if (path_ != first && path_ != exact_path()) {
    throw UserError(
        "{}: the trial has its own copy of {}, and needs no other. Leave the key as it was", key_,
        first);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(kept_ / "model")) {
    if (entry.exists()) continue;
    throw UserError("{}: the adapter's model, {}, is gone. Put it back, or point the link {} at it",
                    key_, fs::read_symlink(entry).string(), entry.path().string());
  }
}

bool StartingPoint::resolve_download(const fs::path& folder) {
  if (!is_lone_adapter(folder)) return false;
  keep([&](const fs::path& target) {
    const fs::path whole = fetch_model(config_, path_, /*with_weights=*/true, stop_);
    const std::string base = base_of(whole);
    keep_adapter(whole, base, target);
    copy_tokenizer(whole, target / "model");
    return Origin{fmt::format("the adapter {} of {}", path_, base), path_};
  });
  return true;
}

std::optional<StartingPoint::TrialStep> StartingPoint::trial_named_by(const std::string& path) {
  constexpr std::string_view kCheckpoint = "step-";
  const fs::path folder = normal_path(path);
  if (const std::string name = folder.filename();
      name.starts_with(kCheckpoint) && is_trial(folder.parent_path().parent_path()))
    return TrialStep{folder.parent_path().parent_path(), name.substr(kCheckpoint.size()), ""};
  const std::size_t colon = path.rfind(':');
  if (const fs::path root = runs_folder() / path; is_trial(root))
    return TrialStep{root, "last", path};
  if (const fs::path root = runs_folder() / path.substr(0, colon);
      colon != std::string::npos && is_trial(root))
    return TrialStep{root, path.substr(colon + 1), path.substr(0, colon)};
  return std::nullopt;
}

// `fill` writes the folder that it is given.
void StartingPoint::keep(const std::function<Origin(const fs::path&)>& fill) {
  const fs::path partial = kept_.string() + ".partial";
  Disk& disk = real_disk();
  try {
    fs::remove_all(partial);
    fs::create_directories(partial / "model");
    const auto [description, exact_path] = fill(partial);
    const nlohmann::json origin{
        {"path", path_}, {"exact_path", exact_path}, {"description", description}};
    disk.replace(partial / kOriginFile, origin.dump(2) + "\n");
    disk.rename(partial, kept_);
    disk.sync(kept_.parent_path());
  } catch (const std::exception& error) {
    fs::remove_all(partial);
    if (dynamic_cast<const Interrupted*>(&error) != nullptr) throw;
    throw UserError("{}: {}", key_, error.what());
  }
}

StartingPoint::Origin StartingPoint::keep_trial(const TrialStep& source,
                                                const fs::path& target) const {
  const TrialFolder trial = find_trial(source.trial);
  check_format(trial);
  const bool as_adapter = keeps_adapter_ && fs::exists(trial.adapted_model());
  const fs::path exported = target / (as_adapter ? "exported" : "model");
  const TrialState state = read_state(real_disk(), trial);
  Step step = state.checkpoint;
  // People remove a finished trial's checkpoints to save space.
  if ((source.step == "last" || source.step == std::to_string(step.value)) &&
      state.phase == Phase::kFinished &&
      CheckpointStore(real_disk(), trial.checkpoints()).newest() == Step{}) {
    fs::copy(as_adapter ? trial.adapter() : trial.model(), exported, fs::copy_options::recursive);
    real_disk().sync(exported / (as_adapter ? kAdapterFile : kWeightsFile));
  } else {
    step = export_checkpoint(trial, source.step, exported, as_adapter, {}, stop_);
  }
  if (as_adapter) {
    keep_adapter(exported, AdaptedModel::read(trial).folder, target);
    copy_tokenizer(trial.base(), target / "model");
    fs::remove_all(exported);
  }
  return {fmt::format("step {} of {}{}", step.value, trial.name(),
                      state.phase == Phase::kFinished ? "" : ", which has not finished"),
          source.name.empty() ? path_ : fmt::format("{}:{}", source.name, step.value)};
}

// The base model's weights are linked, and so must stay where they are, as for any LoRA trial.
// Weights that belong to a trial are copied, since that trial may be trained on or removed.
void StartingPoint::keep_adapter(const fs::path& adapter, const std::string& base,
                                 const fs::path& target) const {
  const fs::path folder = fetch_model(config_, base, /*with_weights=*/true, stop_);
  if (is_lone_adapter(folder))
    throw UserError("the adapter's model, {}, has an adapter and no model (config.json)", base);
  if (has_adapter_config(folder))
    throw UserError("the adapter's model, {}, has an adapter itself. Merge that one first", base);
  const fs::path model = target / "model";
  copy_all_but_weights(folder, model);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("model") || name.find(".safetensors") == std::string::npos) continue;
    if (const fs::path weights = fs::canonical(entry); is_in_a_trial(weights)) {
      fs::copy_file(weights, model / name, fs::copy_options::overwrite_existing);
      real_disk().sync(model / name);
    } else {
      fs::create_symlink(weights, model / name);
    }
  }
  // An adapter that lies beside the weights is merged as they are read.
  const fs::path place = keeps_adapter_ ? target / "adapter" : model;
  fs::create_directory(place);
  for (const char* name : {kAdapterConfigFile, kAdapterFile}) {
    fs::copy_file(adapter / name, place / name);
    real_disk().sync(place / name);
  }
  for (const fs::path& written : {model, place}) real_disk().sync(written);
}

std::string StartingPoint::model() const {
  return fs::exists(kept_) ? (kept_ / "model").string() : path_;
}

std::optional<fs::path> StartingPoint::adapter() const {
  return fs::exists(kept_ / "adapter") ? std::optional(kept_ / "adapter") : std::nullopt;
}

std::string StartingPoint::origin() const {
  return fs::exists(kept_) ? read_object(kept_ / kOriginFile).value("description", "") : "";
}

std::string StartingPoint::exact_path() const {
  return fs::exists(kept_) ? read_object(kept_ / kOriginFile).value("exact_path", path_) : path_;
}

fs::path config_folder_of(const Config& config, const std::string& path, StopRequests& stop) {
  if (const auto source = StartingPoint::trial_named_by(path))
    return TrialFolder(source->trial).base();
  fs::path folder = fetch_model(config, path, /*with_weights=*/false, stop);
  if (!is_lone_adapter(folder)) return folder;
  return fetch_model(config,
                     read_object(folder / kAdapterConfigFile).value("base_model_name_or_path", ""),
                     /*with_weights=*/false, stop);
}

}  // namespace sluice
