#pragma once

#include <string_view>

#include "learner/trainer/trainer.h"
#include "model/spec/families/families.h"
#include "tests/support/device.h"
#include "tests/support/temporary_folder.h"

namespace sluice {

// A learner's settings for a small model with shared KV heads.
struct SmallPolicy {
  static constexpr double kTemperature = 0.7;

  SmallPolicy() {
    real_disk().replace(folder.path() / "config.json", std::string_view(R"({
      "model_type": "qwen3", "vocab_size": 200, "hidden_size": 32, "intermediate_size": 48,
      "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16,
      "tie_word_embeddings": true, "initializer_range": 0.2})"));
    settings.text.start.spec = read_model_spec(folder.path());
    settings.checkpoints = folder.path();
    settings.text.start.options = {"", Precision::kFloat32, Init::kRandom};
    settings.text.gradient.temperature = kTemperature;
    settings.optimizer.lr = 0.01;
    settings.last_step = {10};
    settings.text.micro_batch_tokens = 1000;
    settings.gpu = test_gpu();
  }

  TemporaryFolder folder;
  Trainer::Settings settings;
};

}  // namespace sluice
