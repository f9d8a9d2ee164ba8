#include "cli/engine/kernel_exercises.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "generation/engine/paged_attention.h"
#include "generation/engine/recurrent_cache.h"
#include "generation/engine/sampler.h"
#include "learner/trainer/adamw.h"
#include "model/layers/attention.h"
#include "model/ops/differentiable.h"
#include "model/ops/functional.h"
#include "model/ops/grouped_linear.h"
#include "model/ops/token_distribution.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// Each method returns the results of one kernel, on random input that is the same for every
// Exercise. Sizes that do not come from the model are irregular, so that every loop ends with a
// partial block.
class Exercise {
 public:
  Exercise(const ModelSpec& model, int block_size, const at::TensorOptions& options)
      : model_(model), block_size_(block_size), options_(options) {}

  Tensors run(Kernel kernel) {
    switch (kernel) {
      case Kernel::kRmsNorm:
        return norms();
      case Kernel::kRope:
        return rope();
      case Kernel::kSwiglu:
        return activation();
      case Kernel::kSoftmax:
        return softmax();
      case Kernel::kAdamW:
        return optimizer();
      case Kernel::kAttention:
        return attention();
      case Kernel::kDecodeAttention:
        return decoding();
      case Kernel::kDeltaRule:
        return delta_rule();
      case Kernel::kGroupedMatmul:
        return experts();
      case Kernel::kFusedQkv:
        return cache_write();
      case Kernel::kSampling:
        return sampling();
      case Kernel::kGraph:
        return graph();
    }
    return {};
  }

 private:
  static constexpr std::int64_t kTokens = 19;

  at::Tensor floats(at::IntArrayRef shape) {
    return at::randn(shape, generator_).to(options_.device());
  }
  at::Tensor values(at::IntArrayRef shape) { return floats(shape).to(options_); }
  at::Tensor leaf(at::IntArrayRef shape) { return values(shape).requires_grad_(); }
  at::Tensor heads(std::int64_t tokens, std::int64_t count) {
    return values({tokens, count, model_.attention().head_dim});
  }

  Tensors with_gradients(const at::Tensor& output, const Tensors& inputs) {
    Tensors results = torch::autograd::grad({output}, inputs, {values(output.sizes())});
    results.push_back(output.detach());
    return results;
  }

  static void append(Tensors& results, const Tensors& more) {
    results.insert(results.end(), more.begin(), more.end());
  }

  Tensors norms() {
    Tensors results;
    for (const std::int64_t width : {model_.hidden, model_.attention().head_dim}) {
      const Tensors x{leaf({kTokens, width}), leaf({width})};
      append(results, with_gradients(ops::rms_norm(x[0], x[1], model_.final_norm), x));
      const auto [sum, normed] =
          ops::add_rms_norm(x[0].detach(), values(x[0].sizes()), x[1].detach(), model_.final_norm);
      append(results, {sum, normed});
    }
    return results;
  }

  // As in the model, the queries are a slice of each row of a wider matmul's output.
  Tensors rope() {
    const at::Tensor all =
        heads(5, model_.attention().heads + (2 * model_.attention().kv_heads)).requires_grad_();
    const RopeSpec rope =
        model_.attention().rope.value_or(RopeSpec{.dims = model_.attention().head_dim});
    const at::Tensor angles = floats({5, rope.dims / 2});
    return with_gradients(
        ops::rotate(all.narrow(1, 0, model_.attention().heads), angles.cos(), angles.sin()), {all});
  }

  Tensors activation() {
    const auto* mlp = std::get_if<MlpSpec>(&model_.layers.front().ffn);
    const MlpSpec spec = mlp != nullptr ? *mlp : MlpSpec{model_.moe()->intermediate};
    const at::Tensor gate_up = leaf({kTokens, 2 * spec.intermediate});
    return with_gradients(ops::swiglu(gate_up, spec.activation), {gate_up});
  }

  // The sampler sums probabilities over blocks of the vocabulary, and the learner takes the whole
  // vocabulary at once. Both paths are tested.
  Tensors softmax() {
    constexpr std::int64_t kRows = 3;
    const at::Tensor logits = floats({kRows, model_.vocabulary}).mul(3);
    const at::Tensor temperatures = floats({kRows, 1}).abs().add(0.5);
    const at::Tensor targets = logits.argmin(1, /*keepdim=*/true);
    const auto type = options_.dtype().toScalarType();
    Tensors results{
        TokenDistribution(logits, temperatures, 128).block_probs(),
        TokenDistribution(logits.clone(), temperatures).backward(type, targets, floats({kRows}))};
    TokenDistribution policy(logits, temperatures);
    results.push_back(policy.logprobs(targets));
    results.push_back(policy.entropies());
    const at::Tensor grads = floats({2, kRows});
    results.push_back(std::move(policy).backward(type, targets, grads[0], grads[1]));
    return results;
  }

  Tensors optimizer() {
    constexpr std::int64_t kSize = 3333;
    const at::Tensor weights = floats({kSize}).to(options_);
    const at::Tensor gradient = at::zeros({kSize}, options_.dtype(at::kFloat));
    AdamW adamw({{weights, kSize / 2}}, {.weight_decay = 0.1});
    adamw.copy_weights_to_master();
    for (int step = 0; step < 2; ++step)
      adamw.step({gradient.add_(floats({kSize}))}, /*divisor=*/2, /*norm=*/3, /*rate=*/0.5);
    const auto& [master, first_moment, second_moment] = adamw.state()[0];
    return {master, weights, first_moment, second_moment, gradient.add(1)};
  }

  // The batch has one prompt, and several samples that all attend to that prompt.
  Tensors attention() {
    TokenBatch batch;
    KvSlots prompt;
    prompt.append(0, 37);
    batch.add(std::vector(37, 0), prompt);
    for (const int length : {1, 130, 9}) {
      KvSlots context = prompt;
      context.append(batch.size(), length);
      batch.add(std::vector(length, 0), context);
    }
    Tensors x;
    for (const std::int64_t count :
         {model_.attention().heads, model_.attention().kv_heads, model_.attention().kv_heads})
      x.push_back(heads(batch.size(), count).requires_grad_());
    AttentionSpec spec = model_.attention();
    spec.window.reset();
    Tensors results =
        with_gradients(pack_attention(batch.spans, spec, options_)(x[0], x[1], x[2]), x);
    results.push_back(span_attention(batch.spans, spec, options_)(x[0], x[1], x[2]).detach());
    if (!model_.window()) return results;
    spec.window = 50;  // The model's own window is longer than this batch.
    append(results,
           with_gradients(pack_attention(batch.spans, spec, options_)(x[0], x[1], x[2]), x));
    return results;
  }

  // Runs two decode steps after a prefill. A sample's KV cache blocks follow its prompt's blocks,
  // the last of which is not full. The longer sample takes more than one chunk.
  Tensors decoding() {
    constexpr int kPrompt = 21;
    constexpr int kSteps = 2;
    const std::array lengths{0, 130};
    const int room = round_up(lengths.back() + kSteps, block_size_);
    ModelSpec layer = model_;
    AttentionSpec spec = model_.attention();
    spec.window.reset();
    layer.layers = {{spec, MlpSpec(), {}}};
    layer.context = kPrompt + room;
    PagedAttention paged(layer, CacheKind::kFull,
                         {.cache_tokens = 3 * room, .block_size = block_size_}, options_);
    const auto extend = [&](KvSlots context, int first, int count) {
      for (int done = 0; done < count; done += block_size_)
        context.append(first + done, std::min(block_size_, count - done));
      return context;
    };
    const KvSlots prompt = extend({}, 2 * room, kPrompt);
    Tensors results;
    for (int step = 0; step <= kSteps; ++step) {
      TokenBatch batch;
      if (step == 0) batch.add(std::vector(kPrompt, 0), prompt);
      for (int sample = 0; sample < std::ssize(lengths); ++sample) {
        const int length = lengths[sample] + step;
        if (length == 0) continue;
        const KvSlots context = extend(prompt, sample * room, length);
        // A sliding window's context may start in the middle of a block.
        batch.add(std::vector(step == 0 ? length : 1, 0),
                  step > 0 && model_.window() ? context.last(140) : context);
      }
      paged.begin(batch.spans);
      const Tensors x{heads(batch.size(), model_.attention().heads),
                      heads(batch.size(), model_.attention().kv_heads),
                      heads(batch.size(), model_.attention().kv_heads)};
      const KvCache cache = paged.cache(0);
      cache.write(x[1], x[2]);
      const at::Tensor output = paged(x[0], cache.keys, cache.values);
      if (step > 0) results.push_back(output);
    }
    return results;
  }

  // A prompt is prefilled, and two samples fork from it and decode for two steps. On a CPU, which
  // has a kernel for it, a prompt and its samples also go forward and backward by chunks.
  Tensors delta_rule() {
    const DeltaNetSpec& spec = *model_.delta_net();
    const at::Tensor weight = floats({spec.conv_taps, spec.channels()});
    const auto inputs_for = [&](std::int64_t tokens) {
      return DeltaInputs{values({tokens, spec.channels()}), weight,
                         floats({tokens, spec.value_heads}).square().mul(-0.1),
                         floats({tokens, spec.value_heads}).sigmoid()};
    };
    RecurrentCache cache(spec, /*layers=*/1, /*slots=*/3, options_);
    Tensors results;
    for (const std::vector<Span>& spans : {std::vector<Span>{{0, 5, {}, {.to = 1}}},
                                           {{0, 1, {}, {1, 0}}, {1, 1, {}, {1, 2}}},
                                           {{0, 1, {}, {2, 2}}, {1, 1, {}, {0, 0}}}}) {
      cache.begin(spans);
      results.push_back(cache(0, inputs_for(spans.back().first + spans.back().count)));
    }
    if (!options_.device().is_cpu()) return results;
    const std::vector<Span> tree{
        {0, 70, {}, {.to = 0}}, {70, 2, {}, {.from = 0}}, {72, 67, {}, {.from = 0}}};
    const DeltaInputs inputs = inputs_for(139);
    const Tensors x{inputs.qkv, inputs.conv_weight, inputs.log_decay, inputs.beta};
    for (const at::Tensor& input : x) input.requires_grad_();
    append(results, with_gradients(ChunkedDeltaRule(tree, spec, at::kCPU)(inputs, {}).output, x));
    return results;
  }

  // Of the four experts, one has no rows.
  Tensors experts() {
    const std::int64_t width = model_.moe()->intermediate;
    const ops::ExpertRows rows(to_tensor(std::vector{3, 3, 40, 41}, options_.device()));
    const at::Tensor input = leaf({41, model_.hidden});
    const at::Tensor weight_grad = floats({4, width, model_.hidden});
    const at::Tensor output =
        ops::grouped_linear(input, {values(weight_grad.sizes()), {}, weight_grad}, rows);
    Tensors results = with_gradients(output, {input});
    results.push_back(weight_grad);
    return results;
  }

  // Runs a layer's attention, on a narrow input, up to where its queries meet the cache.
  Tensors cache_write() {
    const AttentionSpec& spec = model_.attention();
    const std::int64_t width = (spec.heads + (2 * spec.kv_heads)) * spec.head_dim;
    std::vector<Param<at::Tensor>> weights(4);
    weights[AttentionSpec::kQkv].weight = values({width, 8});
    if (spec.qkv_bias) weights[AttentionSpec::kQkv].bias = values({width});
    weights[AttentionSpec::kQueryNorm].weight = values({spec.head_dim});
    weights[AttentionSpec::kKeyNorm].weight = values({spec.head_dim});

    const at::Tensor slots = to_tensor(std::vector<std::int64_t>{4, 0, 3}, options_.device());
    const KvCache cache{heads(5, spec.kv_heads), heads(5, spec.kv_heads), slots};
    Tensors results{cache.keys, cache.values};
    const auto keep_queries = [&](const at::Tensor& queries, const auto&, const auto&) {
      return results.emplace_back(queries);
    };
    const RotaryEmbeddings rope({model_, options_.device()}, slots);
    const at::Tensor no_rows = slots.narrow(0, 0, 0);
    mix(spec, {weights, {}, model_.layers.front().norm}, values({3, 8}),
        {rope, {}, keep_queries, {}, {}, no_rows, cache});
    return results;
  }

  // Four tokens are equally likely and all others next to impossible, so that no random number is
  // near a boundary at which rounding would decide. The last row is greedy.
  Tensors sampling() {
    const at::Device device = options_.device();
    const std::int64_t last = model_.vocabulary - 1;
    const at::Tensor logits = floats({5, model_.vocabulary});
    logits.index_fill_(1, to_tensor(std::vector{1L, last / 2, (last / 2) + 1, last}, device), 40);
    const std::vector uniforms{0.1, 0.2, 0.4, 0.2, 0.6, 0.8, 0.9, 0.9, 0.9, 0.9};
    const Tensors drawn =
        sample(logits, to_tensor(std::vector{1.0F, 0.5F, 1.3F, 1.0F, 0.0F}, device).unsqueeze(1),
               to_tensor(uniforms, device).view({5, 2}))
            .unbind(1);
    return {drawn[0].fmod(97), drawn[1]};  // The remainder shows an id that is only a little off.
  }

  // A matmul and a kernel of Sluice's own run on one input, and then as a graph on two others.
  Tensors graph() {
    constexpr std::int64_t kWidth = 64;
    const at::Tensor input = values({kTokens, kWidth});
    const at::Tensor matrix = values({2 * kWidth, kWidth});
    const at::Tensor output = at::empty(input.sizes(), options_);
    const std::function<void()> work = [&] {
      output.copy_(ops::swiglu(ops::linear(input, {matrix})));
    };
    work();
    const auto pool = gpu::backend().new_graph_pool();
    const auto run = is_enabled(Kernel::kGraph) ? pool->capture(work) : work;
    Tensors results;
    for (int step = 0; step < 2; ++step) {
      input.copy_(values(input.sizes()));
      run();
      results.push_back(output.clone());
    }
    return results;
  }

  const ModelSpec& model_;
  int block_size_;
  at::TensorOptions options_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

}  // namespace

Tensors exercise(Kernel kernel, const ModelSpec& model, int block_size,
                 const at::TensorOptions& options) {
  return Exercise(model, block_size, options).run(kernel);
}

}  // namespace sluice
