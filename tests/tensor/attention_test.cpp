#include "model/ops/attention.h"

#include <ATen/Context.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros.h>

#include <numeric>
#include <random>

#include "generation/engine/paged_attention.h"
#include "model/ops/cpu/tiles.h"
#include "model/spec/working_set.h"
#include "tests/support/model_shape.h"
#include "tests/tensor/twins.h"

namespace sluice {
namespace {

// LibTorch's own attention on the CPU, a span at a time.
at::Tensor attention_of_each_span(const TokenBatch& batch, const std::vector<at::Tensor>& x,
                                  std::optional<std::int64_t> window = {}) {
  std::vector<at::Tensor> outputs;
  for (const Span& span : batch.spans) {
    const at::Tensor slots = to_tensor(span.context.slots(), at::kCPU);
    const std::int64_t before = slots.numel() - span.count;
    const at::Tensor seen = at::ones({span.count, slots.numel()}, at::kBool)
                                .tril(before)
                                .triu(before + 1 - window.value_or(slots.numel()));
    outputs.push_back(at::scaled_dot_product_attention(
                          x[0].narrow(0, span.first, span.count).transpose(0, 1),
                          x[1].index_select(0, slots).transpose(0, 1),
                          x[2].index_select(0, slots).transpose(0, 1), seen, /*dropout_p=*/0,
                          /*is_causal=*/false, /*scale=*/std::nullopt, /*enable_gqa=*/true)
                          .transpose(0, 1));
  }
  return at::cat(outputs);
}

ModelShape with_heads(std::int64_t heads, std::int64_t kv_heads, std::int64_t head_dim) {
  ModelShape model;
  model.layers = 1;
  model.context = 400;
  model.heads = heads;
  model.kv_heads = kv_heads;
  model.head_dim = head_dim;
  return model;
}

// FlashAttention also rounds the attention weights, and their gradients, to bfloat16.
double attention_slack() { return test_gpu() ? 4 : 1; }

void check_span_attention(const TokenBatch& batch, std::int64_t slots, const ModelShape& model,
                          decltype(&span_attention) attention = span_attention) {
  AttentionSpec spec = model.spec().attention();
  spec.window = model.window;
  const Shape keys{slots, model.kv_heads, model.head_dim};
  check_twins(
      {{batch.size(), model.heads, model.head_dim}, keys, keys},
      [&](const auto& x) { return attention(batch.spans, spec, x[0].options())(x[0], x[1], x[2]); },
      [&](const auto& x) { return attention_of_each_span(batch, x, model.window); },
      attention_slack());
}

// Adds a prompt, and samples that all read it.
void add_group(TokenBatch& batch, int prompt_length, const std::vector<int>& lengths) {
  KvSlots prompt;
  prompt.append(batch.size(), prompt_length);
  batch.add(std::vector(prompt_length, 0), prompt);
  for (const int length : lengths) {
    KvSlots context = prompt;
    context.append(batch.size(), length);
    batch.add(std::vector(length, 0), context);
  }
}

TEST_CASE("paged attention matches LibTorch's as sequences come, grow and go", "[device]") {
  constexpr int kBlock = 16;
  constexpr int kBlocks = 128;
  const ModelShape model = with_heads(2L * GENERATE(1, 3, 14), 2, GENERATE(2, 20, 64, 128, 256));
  const Precision precision = GENERATE(precisions());
  const at::TensorOptions options = compute_options(precision, test_gpu());
  PagedAttention paged(model.spec(), CacheKind::kFull, {.cache_tokens = kBlocks * kBlock}, options);
  std::vector<int> free_blocks(kBlocks);
  std::iota(free_blocks.begin(), free_blocks.end(), 0);
  std::ranges::shuffle(free_blocks, std::mt19937(model.head_dim));
  at::manual_seed(model.head_dim);
  const at::Tensor cache = at::zeros({2, kBlocks * kBlock, 2, model.head_dim});

  // Each step gives each sequence that many more tokens.
  std::map<int, std::vector<int>> blocks;
  std::map<int, int> lengths;
  for (const std::vector<int>& step :
       std::vector<std::vector<int>>{{0, 1, 16, 127, 33, 128, 299, 0},
                                     {1, 1, 1, 1, 7, 1, 1, 5},
                                     {0, 0, 1, 1, 1, 0, 1, 1},
                                     {1, 1, 0, 1, 1, 1, 1, 1}}) {
    TokenBatch batch;
    std::vector<std::int64_t> written;
    for (int i = 0; i < std::ssize(step); ++i) {
      if (step[i] == 0) continue;
      KvSlots context;
      for (int done = 0, length = lengths[i] += step[i]; done < length; done += kBlock) {
        if (done / kBlock == std::ssize(blocks[i])) {
          blocks[i].push_back(free_blocks.back());
          free_blocks.pop_back();
        }
        context.append(blocks[i][done / kBlock] * kBlock, std::min(kBlock, length - done));
      }
      std::ranges::copy(context.slots(context.size() - step[i]), std::back_inserter(written));
      batch.add(std::vector(step[i], 0), context);
    }
    const at::Tensor queries = at::randn({batch.size(), model.heads, model.head_dim}).to(options);
    const at::Tensor fresh = at::randn({2, batch.size(), 2, model.head_dim}).to(options);
    cache.index_copy_(1, to_tensor(written, at::kCPU), fresh.to(cache.options()));
    paged.begin(batch.spans);
    const KvCache layer = paged.cache(0);
    layer.write(fresh[0], fresh[1]);
    CHECK(largest_difference(
              paged(queries, layer.keys, layer.values),
              attention_of_each_span(batch, {queries.to(cache.options()), cache[0], cache[1]})) <
          (precision == Precision::kFloat32 ? 2e-5 : 4e-2));
  }
}

TEST_CASE("attention over shared prompts, and its gradient, match LibTorch's", "[device]") {
  TokenBatch batch;
  for (const int prompt_length : {37, 1, 16}) add_group(batch, prompt_length, {1, 20, 5, 133});
  check_span_attention(batch, batch.size(),
                       with_heads(GENERATE(2, 6), 2, GENERATE(8, 20, 80, 128, 256)));
}

TEST_CASE("attention over a pack, and its gradient, match LibTorch's", "[device]") {
  TokenBatch batch;
  if (GENERATE(true, false)) {  // The prompts come first, and one of them has no sample.
    for (const int prompt_length : {37, 5, 1, 16}) add_group(batch, prompt_length, {});
    for (const int prompt : {0, 2, 3}) {
      for (const int length : {1, 20, 133}) {
        KvSlots context = batch.spans[prompt].context;
        context.append(batch.size(), length);
        batch.add(std::vector(length, 0), context);
      }
    }
  } else {  // The spans are too many for one call.
    for (int group = 0; group < 2; ++group)
      add_group(batch, 3, std::vector(kMaxFlashTokens / kFlashSpanPadding * 3 / 4, 2));
  }
  check_span_attention(batch, batch.size(), with_heads(6, 2, 16), pack_attention);
}

TEST_CASE("decoding matches LibTorch's attention where samples share long prompts", "[device]") {
  constexpr int kBlock = 16;
  std::int64_t slots = 0;
  const auto longer = [&](KvSlots context, int count) {
    for (int done = 0; done < count; done += kBlock, slots += kBlock)
      context.append(slots, std::min(kBlock, count - done));
    return context;
  };
  TokenBatch batch;
  const KvSlots system = longer({}, 2 * kBlock);
  for (const auto& [prompt_length, lengths] : std::vector<std::pair<int, std::vector<int>>>{
           {3, {2}}, {290, {1, 150, 17, 5}}, {7, {1}}, {16, {1}}, {40, {3, 3}}}) {
    const KvSlots prompt = longer(system, prompt_length);
    for (const int length : lengths) batch.add(std::vector{0}, longer(prompt, length));
  }
  const ModelShape model = with_heads(GENERATE(2, 12, 34), 2, 48);
  const Precision precision = GENERATE(precisions());
  const at::TensorOptions options = compute_options(precision, test_gpu());
  ModelSpec spec = model.spec();
  spec.context = 1000;
  PagedAttention paged(spec, CacheKind::kFull, {.cache_tokens = slots}, options);
  paged.begin(batch.spans);
  at::manual_seed(1);
  const KvCache cache = paged.cache(0);
  std::vector<at::Tensor> x{at::randn({batch.size(), model.heads, 48}).to(options)};
  for (const at::Tensor& all : {cache.keys, cache.values})
    x.push_back(all.copy_(at::randn(all.sizes())));
  const at::Tensor found = paged(x[0], x[1], x[2]);
  for (at::Tensor& input : x) input = input.to(at::kCPU, at::kFloat);
  check_close(found, attention_of_each_span(batch, x), precision);
}

TEST_CASE("attention in a sliding window, and its gradient, match LibTorch's", "[device]") {
  TokenBatch batch;
  for (const int prompt_length : {150, 1, 16}) add_group(batch, prompt_length, {1, 20, 5, 133});
  ModelShape model = with_heads(4, 2, 16);
  model.window = GENERATE(2, 17, 100);
  check_span_attention(batch, batch.size(), model);
}

TEST_CASE("attention matches LibTorch's where it takes several chunks", "[device]") {
  TokenBatch batch;
  ModelShape model = with_heads(2, 1, 8);
  SECTION("for its copies of a prompt") {
    add_group(batch, 1000, std::vector(2 * kMaxGatheredTokens / 1000, 1));
  }
  SECTION("for the scores of one span") {
    model.heads = 64;
    add_group(batch, 1030, {3});
    REQUIRE(model.heads * 1030 * 1030 > kMaxScores);
  }
  const Precision precision = GENERATE(precisions());
  const KernelChoice plain_on_a_cpu(test_gpu() ? std::set<Kernel>() : std::set{Kernel::kAttention});
  const at::TensorOptions options = compute_options(precision, test_gpu());
  std::vector<at::Tensor> x;
  std::vector<at::Tensor> exact;
  for (const std::int64_t heads : {model.heads, 1L, 1L}) {
    x.push_back(at::randn({batch.size(), heads, 8}).to(options).requires_grad_());
    exact.push_back(x.back().detach().to(at::kCPU, at::kFloat).requires_grad_());
  }
  const at::Tensor found =
      span_attention(batch.spans, model.spec().attention(), options)(x[0], x[1], x[2]);
  const at::Tensor expected = attention_of_each_span(batch, exact);
  check_close(found, expected, precision, attention_slack());
  const at::Tensor grad = at::randn(found.sizes()).to(options);
  found.backward(grad);
  expected.backward(grad.to(expected.options()));
  for (std::size_t i = 0; i < x.size(); ++i)
    check_close(x[i].grad(), exact[i].grad(), precision, attention_slack());
}

TEST_CASE("a prompt's gradient from a thousand samples is summed in float32", "[device]") {
  // Each sample gives the prompt's value a gradient of 0.5. In bfloat16 the sum would stop at 128.
  TokenBatch batch;
  add_group(batch, 1, std::vector(1000, 1));
  const at::TensorOptions options = compute_options(Precision::kBfloat16, test_gpu());
  const at::Tensor zeros = at::zeros({batch.size(), 1, 8}, options);
  const at::Tensor values = zeros.clone().requires_grad_();
  const auto attention = GENERATE(&span_attention, &pack_attention);
  attention(batch.spans, with_heads(1, 1, 8).spec().attention(), options)(zeros, zeros, values)
      .sum()
      .backward();
  CHECK_THAT(values.grad()[0][0][0].item<double>(), near(501, 1));
}

TEST_CASE("attention over decode steps whose contexts begin alike matches plain attention") {
  std::mt19937 random(GENERATE(range(0, 6)));
  const auto one_of = [&](const std::vector<int>& all) { return all[random() % all.size()]; };
  std::int64_t slots = 0;
  const auto longer = [&](KvSlots context, int count) {
    context.append(std::exchange(slots, slots + count), count);
    return context;
  };
  TokenBatch batch;
  const auto system = longer({}, one_of({0, 16, 21}));
  for (int group = 0; group < 6; ++group) {
    const auto prompt = longer(system, one_of({11, 16, 27, 32, 70}));
    if (group % 2 == 0) batch.add(std::vector(one_of({1, 3}), 0), prompt);
    for (int left = one_of({1, 2, 8, 19}); left > 0; --left)
      batch.add(std::vector(one_of({1, 1, 1, 2}), 0), longer(prompt, one_of({2, 5, 16, 33})));
  }
  const cpu::Tiles tiles(batch.spans, std::nullopt);
  const auto is_grouped = [](std::span<const cpu::Tile> run) {
    return cpu::first_group(run).common > 0;
  };
  REQUIRE(std::ranges::any_of(tiles.runs(2), is_grouped));
  ModelShape model = with_heads(6, 2, GENERATE(24, 32));
  if (random() % 2 == 0) model.window = 40;
  check_span_attention(batch, slots, model);
}

}  // namespace
}  // namespace sluice
