// Computes logits or a gradient for tests/python to compare with transformers. It reads a JSON
// request from standard input, and writes a safetensors file. It also plays the built-in CartPole.

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <fcntl.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "generation/engine/model_runner.h"
#include "learner/text/policy_gradient.h"
#include "model/io/safetensors.h"
#include "model/spec/families/families.h"
#include "model/tensors/tensors.h"
#include "rollout/control/cartpole.h"
#include "runtime/base/random.h"
#include "tests/support/device.h"
#include "tests/support/groups.h"

namespace sluice {
namespace {

struct Probe {
  explicit Probe(Json json)
      : request(std::move(json)),
        model(read_model_spec(request["model"].get<std::string>())),
        layout(model, lora_config()),
        options(compute_options(request["bfloat16"] ? Precision::kBfloat16 : Precision::kFloat32,
                                test_gpu())) {}

  [[nodiscard]] std::optional<LoraConfig> lora_config() const {
    if (!request.contains("adapter")) return std::nullopt;
    return LoraConfig{request["rank"], request["alpha"]};
  }

  [[nodiscard]] at::Tensor load(const char* key, const Layout& as) const {
    at::Tensor weights = at::zeros({as.size}, options);
    load_weights(request[key].get<std::string>(), as, as.whole(), weights);
    return weights;
  }
  [[nodiscard]] at::Tensor trained() const {
    return load(lora_config() ? "adapter" : "model", layout);
  }
  [[nodiscard]] std::optional<ReplicatedParams> frozen() const {
    if (!lora_config()) return std::nullopt;
    return ReplicatedParams(Layout(model), load("model", Layout(model)));
  }

  void write(const std::vector<Layout::Named>& tensors, const at::Tensor& values) const {
    const File file(request["output"].get<std::string>(), O_WRONLY | O_CREAT | O_TRUNC);
    const Array<float> floats(to_vector<float>(values));
    for (const Frame& piece : to_safetensors(tensors, floats, 0)) file.write(piece.span());
  }

  // The learner's way, in one pass, and the generator's: two chunks, then token by token.
  void logits() const {
    static constexpr std::size_t kBlock = SchedulerOptions().block_size;
    const auto tokens = request["tokens"].get<std::vector<Token>>();
    const auto batch_of = [&](std::size_t begin, std::size_t end) {
      KvSlots context;
      for (std::size_t first = 0; first < end; first += kBlock)
        context.append(first, std::min(kBlock, end - first));
      MicroBatch micro;
      micro.batch.add(std::span(tokens).subspan(begin, end - begin), context);
      micro.rows.resize(end - begin);
      std::iota(micro.rows.begin(), micro.rows.end(), 0);
      return micro;
    };
    const ReplicatedParams weights(layout, trained(), frozen());
    std::vector hidden{ForwardBackward(model, weights, options, batch_of(0, tokens.size()),
                                       ActivationMode::kNothing, nullptr)
                           .output()};
    ModelRunner runner({model, {}}, {.cache_tokens = 4096}, options, {});
    for (std::size_t begin = 0; begin < tokens.size();) {
      const std::size_t end = begin + (begin < tokens.size() / 2 ? tokens.size() / 3 : 1);
      const MicroBatch micro = batch_of(std::exchange(begin, end), end);
      hidden.push_back(runner.forward(weights, micro.batch, micro.rows));
    }
    const at::Tensor both = logits_of(
        final_norm(model, at::cat(hidden), weights.gather_head().norm), weights.gather_head());
    const Shape shape{std::ssize(tokens), model.vocabulary};
    write({{"learner", {0, shape}}, {"generator", {element_count(shape), shape}}}, both);
  }

  void gradient() const {
    const at::Tensor weights = lora_config() ? trained() : load("reference", layout);
    PolicyGradient gradient(
        model, layout, weights,
        {{.kl_coef = request["kl_coef"]}, request["temperature"], request["recompute"]}, frozen());
    weights.copy_(trained());
    LossSums sums;
    for (const Json& pack : request["packs"]) {
      std::vector<Group> groups;
      for (const Json& group : pack) groups.emplace_back(read_group(group));
      sums += gradient.add(pack_groups(groups, request["budget"], {}));
    }
    write(layout.tensors, gradient.sum().div(sums.tokens));
    std::cout << Json(sums.loss / sums.tokens) << "\n";
  }

  static TextGroup read_group(const Json& json) {
    TextGroup group = group_of(json["prompt"], json["samples"], {});
    group.completions.logprobs = Array<float>(json["logprobs"].get<std::vector<float>>());
    for (const Json& reward : json["rewards"]) {
      group.rewards.push_back(reward.is_null() ? std::nullopt
                                               : std::optional(reward.get<double>()));
    }
    return group;
  }

  Json request;
  ModelSpec model;
  Layout layout;
  at::TensorOptions options;
};

// The first cart is balanced, the second pushed at random, and the third driven off the track.
Json play_cartpoles(int steps) {
  CartPoles carts(3);
  std::span<const float> rows = carts.reset(1);
  Json played{{"rows", {std::vector(rows.begin(), rows.end())}}};
  for (int step = 0; step < steps; ++step) {
    const auto next = [&](int cart) { return rows.first((cart + 1) * rows.size() / 3).last(4); };
    const auto right = [](bool wanted) { return wanted ? 1.0F : 0.0F; };
    const std::vector actions{
        right((0.1 * next(0)[0]) + (0.3 * next(0)[1]) + (3 * next(0)[2]) + next(0)[3] > 0),
        right(random_fraction({step}) < 0.5), right((3 * next(2)[2]) + next(2)[3] > 0.2)};
    rows = carts.step(actions);
    played["actions"].push_back(actions);
    played["rows"].push_back(std::vector(rows.begin(), rows.end()));
  }
  return played;
}

}  // namespace
}  // namespace sluice

int main() try {
  const sluice::Json request = sluice::Json::parse(std::cin);
  if (request.contains("cartpole_steps")) {
    std::cout << sluice::play_cartpoles(request["cartpole_steps"]);
    return 0;
  }
  const sluice::Probe probe(request);
  probe.request.contains("packs") ? probe.gradient() : probe.logits();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
