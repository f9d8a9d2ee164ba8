// Computes logits or a gradient for tests/python to compare with transformers. It reads a JSON
// request from standard input, and writes a safetensors file. It also plays the built-in CartPole,
// and reports the costs of steps.

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <fcntl.h>

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "generation/engine/generation_engine.h"
#include "generation/scheduler/scheduler.h"
#include "learner/text/policy_gradient.h"
#include "model/io/safetensors.h"
#include "model/layers/decoder.h"
#include "model/spec/families/families.h"
#include "model/tensors/tensors.h"
#include "rollout/control/cartpole.h"
#include "runtime/base/random.h"
#include "tests/support/device.h"
#include "tests/support/groups.h"
#include "tests/support/requests.h"
#include "tests/tensor/step_costs.h"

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
    reader_of(request[key].get<std::string>(), as)(as.whole(), weights);
    return weights;
  }
  [[nodiscard]] at::Tensor trained() const {
    return load(lora_config() ? "adapter" : "model", layout);
  }
  [[nodiscard]] SharedParams frozen() const {
    if (!lora_config()) return nullptr;
    return std::make_shared<ReplicatedParams>(Layout(model), load("model", Layout(model)));
  }
  [[nodiscard]] SharedParams params_of(const at::Tensor& flat) const {
    return on_top_of(frozen(), std::make_shared<ReplicatedParams>(layout, flat));
  }

  // The engine takes its weights from the host, and splits them as the request says.
  [[nodiscard]] GenerationEngine engine(const SchedulerOptions& scheduling) const {
    StartingModel start{model, {}};
    if (const auto lora = lora_config()) {
      start.options = {.path = {}, .lora_rank = lora->rank, .lora_alpha = lora->alpha};
      start.folder = request["model"].get<std::string>();
      start.fingerprint = read_stored_model(start.folder, Layout(model), "").fingerprint;
    }
    return GenerationEngine(
        {start,
         scheduling,
         options,
         {.tensor_parallel = request.value("tensor_parallel", 1), .update_in_place = true}});
  }

  void write(const std::vector<Layout::Named>& tensors, const at::Tensor& values) const {
    const File file(request["output"].get<std::string>(), O_WRONLY | O_CREAT | O_TRUNC);
    const Array<float> floats(to_vector<float>(values));
    for (const Frame& piece : to_safetensors(tensors, floats, 0)) file.write(piece.span());
  }

  [[nodiscard]] at::Tensor logits_from(const ParamStore& weights, const at::Tensor& hidden) const {
    return logits_of(model, final_norm(model, hidden, weights.gather_head().norm),
                     weights.gather_head());
  }

  // A cache in which two groups cannot both finish, with chunks that cut through everything.
  [[nodiscard]] SchedulerOptions cramped(int prompt, int samples, int length) const {
    SchedulerOptions scheduling{.cache_tokens = (2 * prompt) + (samples * (length + 8)),
                                .block_size = 4,
                                .token_budget = 90,
                                .long_prompt_tokens = 75};
    if (const auto window = model.window()) {
      scheduling.model.window = static_cast<int>(*window);
      scheduling.model.window_blocks = 3 * scheduling.most_window_blocks(static_cast<int>(*window));
    }
    scheduling.model.states = model.delta_net() != nullptr ? 2 * (1 + samples) : 0;
    scheduling.model.routing_width = model.experts_per_token();
    return scheduling;
  }

  struct Generated {
    at::Tensor logits;                                // [groups * samples * length, vocabulary]
    Completions completions;                          // These are of the group that finished last.
    std::vector<std::vector<std::int64_t>> versions;  // For each group, each token's version.
    std::int64_t preemptions;
  };

  // Runs `groups` requests for one prompt through the real scheduler, but forces the samples'
  // tokens. Once any sample has `swap_at` tokens, the weights change from `before` to `after`.
  [[nodiscard]] Generated generate(const std::vector<Token>& prompt,
                                   const std::vector<std::vector<Token>>& samples, int groups,
                                   int swap_at, const at::Tensor& before,
                                   const at::Tensor& after) const {
    const auto count = static_cast<int>(samples.size());
    const auto length = static_cast<int>(samples[0].size());
    const SchedulerOptions scheduling = cramped(static_cast<int>(prompt.size()), count, length);
    GenerationEngine runner = engine(scheduling);
    const auto serve = [&](const at::Tensor& weights) {
      runner.run(StagedWeights{{}, Frame(memory_of<char>(weights.cpu()), nullptr)});
      return params_of(weights);
    };
    SharedParams weights = serve(before);
    Scheduler scheduler(scheduling, {static_cast<int>(model.vocabulary), INT32_MAX});
    scheduler.set_version({0});
    for (int id = 0; id < groups; ++id) {
      Request group = request_for(id, 1, count, length);
      group.prompt = Array<Token>(prompt);
      INVARIANT(!scheduler.submit(group));
    }
    std::map<SampleId, Tensors> logits;
    Completions last;
    std::vector<std::vector<std::int64_t>> versions(groups);
    while (const auto plan = scheduler.plan()) {
      const auto [hidden, routing] = runner.forward(*plan);
      std::vector<SampledToken> forced;
      bool swaps = false;
      for (const SampleRequest& draw : plan->sample_requests) {
        Tensors& own = logits[{draw.request, draw.sample}];
        own.push_back(logits_from(*weights, hidden.narrow(0, std::ssize(forced), 1)));
        forced.push_back({samples[draw.sample][own.size() - 1], 0});
        swaps |= std::ssize(own) == swap_at && scheduler.version() == PolicyVersion{0};
      }
      const auto experts =
          routing.defined() ? to_vector<ExpertId>(routing) : std::vector<ExpertId>();
      for (const auto& [id, completions] : scheduler.apply(forced, experts)) {
        last = completions;
        for (const PolicyVersion version : completions.versions)
          versions[id.group].push_back(version.value);
      }
      if (!swaps) continue;
      weights = serve(after);
      scheduler.set_version({1});
    }
    Tensors all;
    for (const auto& [sample, own] : logits) all.insert(all.end(), own.begin(), own.end());
    return {at::cat(all), last, versions, scheduler.preemptions()};
  }

  // The logits after each of `tokens`: the learner's, in one pass, and the generator's, which
  // decodes them all and prefills the first half again on the way.
  void logits() const {
    auto tokens = request["tokens"].get<std::vector<Token>>();
    const at::Tensor flat = trained();
    const SharedParams weights = params_of(flat);
    KvSlots context;
    context.append(0, std::ssize(tokens));
    MicroBatch micro;
    micro.batch.add(tokens, context);
    micro.rows = micro.batch.positions;
    const at::Tensor learner = logits_from(
        *weights,
        ForwardBackward(model, *weights, options, micro, ActivationMode::kNothing, nullptr)
            .output());
    const Shape shape = learner.sizes().vec();
    const std::vector prompt{tokens.front()};
    std::ranges::rotate(tokens, tokens.begin() + 1);
    const Generated generated =
        generate(prompt, {tokens}, 1, static_cast<int>(tokens.size() / 2), flat, flat);
    write({{"learner", {0, shape}}, {"generator", {element_count(shape), shape}}},
          at::cat({learner, generated.logits}));
  }

  // The logits from which each token of `samples` would be drawn: the generator's for two groups,
  // and the learner's for the group that finished last, with its routing replayed.
  void logits_of_groups() const {
    const ReplicatedParams weights(layout, trained());
    const Generated generated = generate(request["prompt"], request["samples"], 2,
                                         request["swap_at"], load("earlier", layout), trained());
    const std::vector<Group> groups{scored_group(request["prompt"].get<std::vector<Token>>(),
                                                 generated.completions,
                                                 Rewards(request["samples"].size(), 0))};
    const Pack pack = pack_groups(groups, request["budget"], {});
    std::map<std::int64_t, Tensors> by_sample;
    const auto run = [&](const MicroBatch& micro, ForwardBackward* prefix) {
      ForwardBackward pass(model, weights, options, micro, ActivationMode::kNothing, prefix);
      const Tensors rows = logits_from(weights, pass.output()).split(1);
      for (std::size_t i = 0; i < rows.size(); ++i) by_sample[micro.samples[i]].push_back(rows[i]);
      return pass;
    };
    ForwardBackward first = run(pack.first, nullptr);
    for (const MicroBatch& micro : pack.rest) run(micro, &first);
    Tensors all{generated.logits};
    for (const auto& [sample, rows] : by_sample) all.insert(all.end(), rows.begin(), rows.end());
    const std::int64_t rows = generated.logits.size(0);
    write({{"generator", {0, {rows, model.vocabulary}}},
           {"learner", {generated.logits.numel(), {rows / 2, model.vocabulary}}}},
          at::cat(all));
    std::cout << Json{{"versions", generated.versions},
                      {"preemptions", generated.preemptions},
                      {"routing", values_of(generated.completions.routing)}};
  }

  // Prints the greedy continuation of each prompt, which a server decodes in one batch.
  void greedy() const {
    const SchedulerOptions scheduling = cramped(1000, 0, 0);
    GenerationEngine runner = engine(scheduling);
    const at::Tensor weights = trained().cpu();
    runner.run(StagedWeights{{0}, Frame(memory_of<char>(weights), nullptr)});
    Scheduler scheduler(scheduling, {static_cast<int>(model.vocabulary), INT32_MAX});
    scheduler.set_version({0});
    Json texts = request["prompts"];
    for (int id = 0; id < std::ssize(texts); ++id) {
      Request group = request_for(id, 1, 1, request["new_tokens"]);
      group.prompt = Array<Token>(texts[id].get<std::vector<Token>>());
      group.temperature = 0;
      group.end_tokens = model.end_tokens;
      INVARIANT(!scheduler.submit(group));
    }
    while (const auto plan = scheduler.plan()) {
      const TokensSampled tokens = runner.run(StepJob{{*plan}});
      for (const auto& [id, completions] : scheduler.apply(tokens.drawn, tokens.routing))
        texts[id.group] = values_of(completions.tokens);
    }
    std::cout << texts;
  }

  void gradient() const {
    const at::Tensor sum = at::zeros({layout.size}, options.dtype(at::kFloat));
    const SharedParams reference =
        lora_config() ? frozen()
                      : std::make_shared<ReplicatedParams>(layout, load("reference", layout));
    PolicyGradient gradient(
        model, {params_of(trained()), reference, std::make_shared<ReplicatedParams>(layout, sum)},
        {{.kl_coef = request["kl_coef"]},
         request["temperature"],
         request["recompute"] ? ActivationMode::kInputs : ActivationMode::kActivations},
        options);
    LossSums sums;
    for (const Json& pack : request["packs"]) {
      std::vector<Group> groups;
      for (const Json& group : pack) groups.emplace_back(read_group(group));
      sums += gradient.add(pack_groups(groups, request["budget"], {}), [](int, bool) {});
    }
    write(layout.tensors, sum.div(sums.tokens));
    std::cout << Json(sums.loss / sums.tokens) << "\n";
  }

  static Completions read_completions(const Json& json, const Json& samples) {
    Completions completions = completions_of(samples);
    completions.logprobs = Array<float>(json["logprobs"].get<std::vector<float>>());
    completions.routing = Array<ExpertId>(json.value("routing", std::vector<ExpertId>()));
    return completions;
  }

  // A group has either a prompt with its samples, or the calls that an agent's episodes made.
  static TextGroup read_group(const Json& json) {
    TreeBuilder tree;
    if (json.contains("prompt"))
      tree.add_samples(json["prompt"].get<std::vector<Token>>(),
                       read_completions(json, json["samples"]));
    for (const Json& call : json.value("calls", Json::array())) {
      tree.add_answer(call["prompt"].get<std::vector<Token>>(),
                      read_completions(call, Json::array({call["answer"]})),
                      static_cast<int>(call["answer"].size()), call["episode"]);
    }
    TextGroup group{tree.build(), std::vector<int>(json["rewards"].size())};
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
  if (request.contains("prompts")) probe.greedy();
  if (request.contains("packs")) probe.gradient();
  if (request.contains("tokens")) probe.logits();
  if (request.contains("samples")) probe.logits_of_groups();
  if (request.contains("decode"))
    std::cout << sluice::decode_step_costs(probe.model, request["decode"]);
  if (request.contains("learner_pass")) std::cout << sluice::learner_pass_costs(probe.model);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
