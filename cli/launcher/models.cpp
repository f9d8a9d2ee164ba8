#include "cli/launcher/models.h"

#include <fmt/ranges.h>

#include "model/io/model_folder.h"
#include "model/io/stored_model.h"
#include "model/spec/families/families.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// Checks the starting model's files, and returns the model's fingerprint.
std::string check_starting_model(const Config& config, const fs::path& folder,
                                 const StoredTrial& trial) {
  const Layout layout(read_model_spec(folder));
  if (config.model.init == Init::kRandom) {
    if (layout.names.body == TensorNames().body) return fingerprint_without_weights(folder);
    throw UserError(
        "model.init: Sluice makes no random vision tower, which the exported model would need. "
        "Make a config.json of the text_config in {}",
        (folder / "config.json").string());
  }
  const StoredModel model = read_stored_model(folder, layout, trial.model_fingerprint);
  if (model.has_adapter() && config.model.lora_rank) {
    throw UserError(
        "model.lora_rank: {} has an adapter beside its weights, and a new one would be of no use "
        "without it. To train it further, move it to a folder of its own and name that",
        folder.string());
  }
  return model.fingerprint;
}

}  // namespace

Models::Models(Config& config, const Preparation& what, StopRequests& stop)
    : config_(config), asked_(config.model), what_(what), stop_(stop) {
  const TrialFolder folder(what.folder);
  if (what.starting_model) {
    start_.emplace(config, "model.path", config.model.path, folder.start(),
                   config.model.lora_rank.has_value(), stop);
    adopt_start();
  }
  if (const std::string& path = config.objective.teacher_path;
      !path.empty() && !what.evaluates_only) {
    teacher_.emplace(config, "teacher.path", path, folder.teacher(), /*keeps_adapter=*/false, stop);
    teacher_->resolve_download(
        fetch_model(config, teacher_->model(), /*with_weights=*/false, stop));
    what_.teacher = fetch_model(config, teacher_->model(), /*with_weights=*/false, stop);
  }
}

void Models::adopt_start() {
  if (!start_) return;
  ModelOptions& model = config_.model;
  model.path = start_->model();
  const std::optional<fs::path> adapter = start_->adapter();
  if (!adapter) return;
  const LoraConfig lora = read_adapter_facts(*adapter).lora;
  if (model.lora_rank != lora.rank || model.lora_alpha.value_or(lora.alpha) != lora.alpha ||
      (!model.lora_targets.empty() && model.lora_targets != lora.targets)) {
    throw UserError(
        "model.path has an adapter with model.lora_rank={}, model.lora_alpha={} and "
        "model.lora_targets=[{}]. To train it further, use those. To train the whole model, set "
        "model.lora_rank=null",
        lora.rank, lora.alpha, fmt::join(lora.targets, ","));
  }
  model.set_lora_config(lora);
}

// That a hub id names an adapter shows only once its small files are here.
Inputs Models::read_task() {
  Inputs inputs = sluice::read_task(config_, what_, stop_);
  if (start_ && start_->resolve_download(inputs.model_folder)) {
    adopt_start();
    inputs = sluice::read_task(config_, what_, stop_);
  }
  inputs.teacher_folder = what_.teacher;
  if (const auto adapter = start_ ? start_->adapter() : std::nullopt) {
    inputs.starting_adapters = *adapter / kAdapterFile;
    inputs.adapters_fingerprint = read_adapter_facts(*adapter).fingerprint;
  }
  return inputs;
}

void Models::read_weights(Inputs& inputs) const {
  inputs.model_folder.clear();
  if (start_) {
    inputs.model_folder =
        fetch_model(config_, start_->model(), config_.model.init == Init::kPretrained, stop_);
    inputs.model_fingerprint = check_starting_model(config_, inputs.model_folder, what_.trial);
  }
  if (!inputs.starting_adapters.empty())
    index_model(inputs.starting_adapters,
                Layout(read_model_spec(inputs.model_folder), config_.model.lora_config()));
  if (!teacher_) return;
  const fs::path folder = fetch_model(config_, teacher_->model(), /*with_weights=*/true, stop_);
  inputs.teacher_folder = folder;
  inputs.teacher_fingerprint =
      read_stored_model(folder, Layout(read_model_spec(folder)), "").fingerprint;
}

std::string Models::describe() const {
  std::string text;
  if (start_ && !start_->origin().empty()) text += fmt::format("start   {}\n", start_->origin());
  if (teacher_)
    text += fmt::format("teacher {}\n",
                        teacher_->origin().empty() ? teacher_->model() : teacher_->origin());
  return text;
}

std::string Models::adapted_name() const {
  const auto adapter = start_ ? start_->adapter() : std::nullopt;
  return adapter ? read_adapter_facts(*adapter).base : config_.model.path;
}

void Models::name_sources(Config& stored) const {
  stored.model = asked_;
  stored.model.dtype = config_.model.dtype;
  if (start_) stored.model.path = start_->exact_path();
  if (teacher_) stored.objective.teacher_path = teacher_->exact_path();
}

void check_lora_targets(const ModelOptions& options, const ModelSpec& model) {
  const std::set<std::string> names = target_names(model);
  for (const std::string& target : options.lora_targets) {
    if (names.contains(target)) continue;
    throw UserError(
        "model.lora_targets: Sluice has no adapter for '{:.60}'. This model's modules are {}",
        target, fmt::join(names, ", "));
  }
}

}  // namespace sluice
