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

// LoRA. The model stays as it is, and each matrix W of its layers acts as W + scale * up * down.
struct LoraConfig {
  int rank = 0;
  double alpha = 0;
  [[nodiscard]] double scale() const { return alpha / rank; }
};

struct ModelOptions {
  std::string path;
  Precision dtype = Precision::kAuto;  // The launcher settles `auto` before an actor starts.
  Init init = Init::kPretrained;
  std::optional<int> lora_rank{};
  std::optional<double> lora_alpha{};
  std::set<Kernel> disable_kernels{};

  void declare(OptionSet& options);
  void check() const;  // Throws UserError if the keys do not go together.
  [[nodiscard]] std::optional<LoraConfig> lora_config() const;
};

}  // namespace sluice
