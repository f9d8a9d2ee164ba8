#include "model/spec/options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

Option disable_kernels_option(std::set<Kernel>& kernels) {
  const std::string names = fmt::to_string(fmt::join(kKernelNames, ", "));
  const auto read = [&kernels, names](const Setting& setting) {
    kernels.clear();
    for (const Setting& item : setting.items(kKernelNames.size())) {
      const auto* found = std::ranges::find(kKernelNames, item.text());
      if (found == kKernelNames.end())
        throw UserError("expected one of {}, not '{:.60}'", names, item.text());
      kernels.insert(static_cast<Kernel>(found - kKernelNames.begin()));
    }
  };
  const auto write = [&kernels] {
    Json list = Json::array();
    for (const Kernel kernel : kernels) list.push_back(name_of(kernel));
    return list;
  };
  return {
      .key = "model.disable_kernels",
      .values = "one or a list of " + names,
      .help =
          "These kernels are replaced by their plain twins, which are slower reference "
          "implementations. Use it for a kernel that fails the [self-test](gpus.md#the-self-test).",
      .read = read,
      .write = write,
      .structured = true,
      .schema = schema::one_or_list_of(schema::one_of({kKernelNames.begin(), kKernelNames.end()}))};
}

Option lora_targets_option(std::set<std::string>& targets) {
  const auto read = [&targets](const Setting& setting) {
    constexpr std::size_t kMostTargets = 64;
    targets.clear();
    for (const Setting& item : setting.items(kMostTargets)) targets.insert(item.text());
    if (targets == std::set<std::string>{"all-linear"}) targets.clear();  // This is PEFT's word.
  };
  return {.key = "model.lora_targets",
          .values = "a module's name, such as `q_proj`, or a list of them",
          .help =
              "Only these modules get LoRA adapters. Unless set, every linear module of the layers "
              "does. PEFT calls it `target_modules`.",
          .read = read,
          .write = [&targets] { return Json(targets); },
          .structured = true,
          .schema = schema::one_or_list_of(schema::text())};
}

}  // namespace

void ModelOptions::declare(OptionSet& options) {
  Option& source = options.add_text(
      "model.path", path, "a folder, a hub id or a trial's name", path_or_hub_id,
      "Training starts from this model, in Hugging Face's format, or from [an adapter, a "
      "checkpoint or a trial](recipe.md#what-a-trial-can-start-from). A control "
      "task has no such model. TRL calls it `model_name_or_path`.");
  source.required = true;
  options.add_choice(
      "model.dtype", dtype, {"auto", "float32", "bfloat16"},
      "The model computes in this type, while master weights and optimizer moments stay float32. "
      "`auto` is bfloat16 on GPUs, and on a CPU that is faster in bfloat16.");
  options.add_choice("model.init", init, {"pretrained", "random"},
                     "This chooses the starting weights. `random` initializes them from `seed`, "
                     "and needs only a config.json.");
  options.add(
      "model.lora_rank", lora_rank, {1, 1024}, "null",
      "If set, only [LoRA adapters](lora.md) of this rank are trained. In TRL it is the `r` "
      "of `peft_config`.");
  options.add(
      "model.lora_alpha", lora_alpha, {1e-3, 1e6}, "auto",
      "LoRA adapters are scaled by this value divided by their rank. `auto` equals the rank.");
  options.add(lora_targets_option(lora_targets));
  options.add(disable_kernels_option(disable_kernels));
}

void ModelOptions::check() const {
  if (lora_alpha && !lora_rank) throw UserError("model.lora_alpha needs model.lora_rank");
  if (!lora_targets.empty() && !lora_rank)
    throw UserError("model.lora_targets needs model.lora_rank");
  if (lora_rank && init == Init::kRandom) {
    throw UserError("model.lora_rank adapts a pretrained model, but model.init is random");
  }
}

std::optional<LoraConfig> ModelOptions::lora_config() const {
  if (!lora_rank) return std::nullopt;
  return LoraConfig{*lora_rank, lora_alpha.value_or(*lora_rank), lora_targets};
}

void ModelOptions::set_lora_config(const LoraConfig& lora) {
  lora_rank = lora.rank;
  lora_alpha = lora.alpha;
  lora_targets = lora.targets;
}

}  // namespace sluice
