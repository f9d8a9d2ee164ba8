#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "kernels/choice.h"
#include "runtime/config/options.h"

namespace sluice {

enum class Precision : std::uint8_t { kAuto, kFloat32, kBfloat16 };
enum class Init : std::uint8_t { kPretrained, kRandom };

// With LoRA the base model is frozen, and each matrix W of its layers acts as W + scale * lora_b *
// lora_a.
struct LoraConfig {
  int rank = 0;
  double alpha = 0;
  std::set<std::string> targets{};  // The modules that have adapters. If it is empty, all do.
  auto operator<=>(const LoraConfig&) const = default;

  [[nodiscard]] double scale() const { return alpha / rank; }
};

// The `model.*` config options: which model a run starts from, and how the model computes.
struct ModelOptions {
  std::string path;
  Precision dtype = Precision::kAuto;  // The launcher resolves `auto` before an actor starts.
  Init init = Init::kPretrained;
  std::optional<int> lora_rank{};
  std::optional<double> lora_alpha{};
  std::set<Kernel> disable_kernels{};
  std::set<std::string> lora_targets{};

  void declare(OptionSet& options);
  void check() const;  // Throws UserError if the keys do not go together.
  [[nodiscard]] std::optional<LoraConfig> lora_config() const;
  void set_lora_config(const LoraConfig& lora);
  [[nodiscard]] int value_bytes() const { return dtype == Precision::kBfloat16 ? 2 : 4; }
};

}  // namespace sluice
