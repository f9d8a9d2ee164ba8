#include "model/spec/readers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sluice::families {
namespace {

ModelConfig rope_fields(const ModelConfig& config) {
  return config.within(config.get("rope_scaling").empty() ? "rope_parameters" : "rope_scaling");
}

const char* type_key(const ModelConfig& rope) {
  return rope.has("rope_type") ? "rope_type" : "type";
}

// Returns the context that the model was trained with before scaling.
double original_context(const ModelConfig& config) {
  constexpr auto kKey = "original_max_position_embeddings";
  if (config.has(kKey)) return config.positive(kKey);
  return rope_fields(config).positive(kKey, config.get("max_position_embeddings"));
}

double scaling_factor(const ModelConfig& config) {
  return rope_fields(config).positive(
      "factor", config.positive("max_position_embeddings") / original_context(config));
}

// Each frequency becomes a mix of itself and of itself divided by `factor`. `kept_share` takes a
// pair's index, and returns the weight of the unchanged frequency.
void interpolate(RopeSpec& spec, double factor, const auto& kept_share) {
  for (std::int64_t pair = 0; pair < spec.dims / 2; ++pair) {
    const double kept = std::clamp<double>(kept_share(static_cast<double>(pair)), 0, 1);
    spec.divisors.push_back(static_cast<float>(1 / std::lerp(1 / factor, 1.0, kept)));
  }
}

// Llama 3 lowers the frequencies that turn few times within the original context, keeps those that
// turn many times, and interpolates between the two.
void scale_as_llama3(const ModelConfig& config, RopeSpec& spec) {
  const ModelConfig rope = rope_fields(config);
  const double few = rope.positive("low_freq_factor");
  const double many = rope.positive("high_freq_factor");
  const double fastest = original_context(config) / (2 * std::numbers::pi);
  interpolate(spec, rope.positive("factor"), [&](double pair) {
    return ((fastest / std::pow(spec.theta, 2 * pair / spec.dims)) - few) / (many - few);
  });
}

// YaRN (Peng et al., 2023) does the same, but interpolates by the pair's index.
void scale_as_yarn(const ModelConfig& config, RopeSpec& spec) {
  const ModelConfig rope = rope_fields(config);
  rope.only("truncate", true);
  const auto pair_that_turns = [&](double times) {
    return spec.dims * std::log(original_context(config) / (2 * std::numbers::pi * times)) /
           (2 * std::log(spec.theta));
  };
  const double first = std::max(std::floor(pair_that_turns(rope.positive("beta_fast", 32))), 0.0);
  const double last =
      std::min(std::ceil(pair_that_turns(rope.positive("beta_slow", 1))), spec.dims - 1.0);
  const double factor = scaling_factor(config);
  interpolate(spec, factor,
              [&](double pair) { return 1 - ((pair - first) / std::max(last - first, 1e-3)); });

  const auto gain = [&](double rate) { return 1 + (0.1 * rate * std::log(std::max(factor, 1.0))); };
  const bool has_rates = rope.get("mscale", 0) != 0 && rope.get("mscale_all_dim", 0) != 0;
  spec.amplitude = rope.positive(
      "attention_factor",
      has_rates ? gain(rope.positive("mscale")) / gain(rope.positive("mscale_all_dim")) : gain(1));
}

// Within the original context, LongRoPE divides by its list of short factors.
void scale_as_long_rope(const ModelConfig& config, RopeSpec& spec) {
  const ModelConfig rope = rope_fields(config);
  for (const nlohmann::json& divisor : rope.list("short_factor", spec.dims / 2))
    spec.divisors.push_back(rope.with("short_factor", divisor).positive("short_factor"));
  const double growth = std::log(std::max(scaling_factor(config), 1.0));
  spec.amplitude = rope.positive("attention_factor",
                                 std::sqrt(1 + (growth / std::log(original_context(config)))));
}

RopeSpec read_rope_of(const ModelConfig& config, std::int64_t dims) {
  config.only("rope_interleaved", false);
  const ModelConfig rope = rope_fields(config);
  RopeSpec spec{rope.positive("rope_theta", config.get("rope_theta", 10000)), dims};
  const nlohmann::json type = rope.get(type_key(rope), "default");
  if (type == "linear") {
    spec.divisors.assign(dims / 2, static_cast<float>(rope.positive("factor")));
  } else if (type == "llama3") {
    scale_as_llama3(config, spec);
  } else if (type == "yarn") {
    scale_as_yarn(config, spec);
  } else if (type == "longrope") {
    scale_as_long_rope(config, spec);
  } else if (type != "default") {
    rope.reject(type_key(rope), "Sluice's RoPE scalings are linear, llama3, yarn and longrope");
  }
  return spec;
}

}  // namespace

RopeSpec read_rope(const ModelConfig& config, std::int64_t head_dim) {
  config.only("partial_rotary_factor", 1);
  rope_fields(config).only("partial_rotary_factor", 1);
  return read_rope_of(config, head_dim);
}

RopeSpec read_partial_rope(const ModelConfig& config, std::int64_t head_dim) {
  constexpr auto kKey = "partial_rotary_factor";
  const ModelConfig holder = rope_fields(config).has(kKey) ? rope_fields(config) : config;
  const double share = holder.positive(kKey, 1);
  const auto dims = static_cast<std::int64_t>(std::min(share, 1.0) * head_dim);
  if (share > 1 || dims == 0 || dims % 2 != 0)
    holder.reject(kKey, "it must select an even number of each head's values");
  return read_rope_of(config, dims);
}

ModelConfig with_rope_of(const ModelConfig& config, bool is_sliding) {
  const ModelConfig by_type = config.within("rope_parameters");
  for (const char* key : {"rope_type", "type", "rope_theta"}) {
    if (by_type.has(key))
      config.reject("rope_parameters", "this family needs an entry for each type of layer");
  }
  // Here `transformers` 5 ignores the older spelling, which earlier versions obeyed.
  if (const ModelConfig scaling = config.within("rope_scaling");
      !scaling.has("rope_type") && scaling.has("type"))
    scaling.reject("type", "in this family that key must be spelled rope_type");
  config.only("original_max_position_embeddings", nullptr);
  const char* type = is_sliding ? "sliding_attention" : "full_attention";
  const ModelConfig own =
      config.with("rope_parameters", by_type.get(type))
          .with("rope_theta", by_type.within(type).get("rope_theta", config.get("rope_theta")));
  return is_sliding ? own.with("rope_scaling", nullptr) : own;
}

std::optional<std::int64_t> long_rope_context(const ModelConfig& config) {
  const ModelConfig rope = rope_fields(config);
  if (rope.get(type_key(rope)) != "longrope") return std::nullopt;
  return static_cast<std::int64_t>(std::min(original_context(config), 1e9));
}

}  // namespace sluice::families
