#include "learner/text/policy_gradient.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <utility>
#include <vector>

#include "model/layers/decoder.h"
#include "model/ops/matmul.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// Returns what up to `count` targets from `start` on were drawn from, as [targets, n]. The target
// itself fills up a shorter list.
at::Tensor kept_tokens(const MicroBatch& micro, std::int64_t start, std::int64_t count,
                       at::Device device) {
  if (micro.kept.empty()) return {};
  const std::span lists =
      std::span(micro.kept).subspan(start, std::min(count, std::ssize(micro.kept) - start));
  const std::int64_t width = std::ranges::max(lists, {}, &Array<Token>::size).size();
  std::vector<std::int64_t> tokens;
  for (std::int64_t row = 0; const Array<Token>& list : lists) {
    tokens.insert(tokens.end(), list.begin(), list.end());
    tokens.resize((row + 1) * width, micro.targets[start + row]);
    ++row;
  }
  return to_tensor(tokens, device).view({-1, width});
}

// Replays the sampler's top-k and top-p, in place. Choosing the tokens anew could exclude the
// target.
at::Tensor only_kept(at::Tensor logits, const at::Tensor& kept) {
  if (!kept.defined()) return logits;
  const at::Tensor values = logits.gather(1, kept);
  return logits.fill_(kExcludedLogit).scatter_(1, kept, values);
}

// Models with one tokenizer may pad their vocabularies differently, and no text has such a token.
MicroBatch within_vocabulary(const MicroBatch& micro, const ModelSpec& model) {
  MicroBatch own;
  own.batch = micro.batch;
  own.rows = micro.rows;
  own.is_prefix = micro.is_prefix;
  for (std::int64_t& token : own.batch.tokens) token = std::min(token, model.vocabulary - 1);
  return own;
}

}  // namespace

PolicyGradient::PolicyGradient(ModelSpec model, Stores stores, const Settings& settings,
                               const at::TensorOptions& options)
    : model_(std::move(model)),
      settings_(settings),
      options_(options),
      temperature_(at::full({}, settings.temperature, options.dtype(at::kFloat))),
      stores_(std::move(stores)) {}

void PolicyGradient::for_each_logprobs(auto& pack, auto take) const {
  const auto run = [&](auto& micro, ForwardBackward* prefix) {
    ForwardBackward pass(model_, *stores_.weights, options_, micro, ActivationMode::kNothing,
                         prefix);
    take(micro, logprobs(*stores_.weights, pass, micro));
    return pass;
  };
  ForwardBackward first = run(pack.first, nullptr);
  for (auto& micro : pack.rest) run(micro, micro.is_padding ? nullptr : &first);
}

void PolicyGradient::note_old_logprobs(Pack& pack) const {
  for_each_logprobs(pack, [](MicroBatch& micro, const at::Tensor& current) {
    micro.old_logprobs = to_vector<float>(current);
  });
}

void PolicyGradient::Totals::add_log_ratios(const MicroBatch& micro,
                                            const at::Tensor& current) const {
  if (!micro.has_loss) return;
  log_ratio_sums.index_add_(0, to_tensor(micro.samples, current.device()),
                            current - to_tensor(micro.old_logprobs, current.device()));
}

// A sample's entry in `log_ratio_sums` must be complete before any of its tokens goes backward.
// `first` goes forward first and backward last, so that holds unless the pack splits samples.
LossSums PolicyGradient::add(const Pack& pack, const AfterUnitOfPack& after_unit) {
  const at::Device device = temperature_.device();
  LossSums sums = zero_sums();
  sums.divisor = pack.divisor;
  const at::Tensor values = to_tensor(sums.values(), device);
  Totals totals{values.slice(0, 0, LossSums::kBeforeDivisor),
                values.slice(0, LossSums::kBeforeOverruled),
                {},
                {}};
  if (settings_.objective.ratio == Ratio::kSequence && !pack.first.old_logprobs.empty()) {
    totals.lengths = to_tensor(pack.lengths, device);
    totals.log_ratio_sums = at::zeros(totals.lengths.sizes(), totals.lengths.options());
    totals.lacks_log_ratios = !pack.splits_samples;
    if (pack.splits_samples) {
      for_each_logprobs(pack, [&](const MicroBatch& micro, const at::Tensor& current) {
        totals.add_log_ratios(micro, current);
      });
    }
  }
  Forward first = forward(pack.first, nullptr, totals);
  for (const MicroBatch& micro : pack.rest) {
    Forward passes = forward(micro, micro.is_padding ? nullptr : &first, totals);
    backward(micro, passes, totals, [&](int unit) { after_unit(unit, false); });
  }
  backward(pack.first, first, totals, [&](int unit) { after_unit(unit, true); });
  return sums.assign(to_vector<double>(values));
}

LossSums PolicyGradient::zero_sums() const {
  if (model_.moe() == nullptr) return {};
  return {.expert_load =
              std::vector(model_.moe_layers(), std::vector<double>(model_.moe()->experts))};
}

PolicyGradient::Forward PolicyGradient::forward(const MicroBatch& micro, Forward* prefix,
                                                const Totals& totals) const {
  Forward passes{{model_, *stores_.weights, options_, micro, settings_.activations,
                  prefix != nullptr ? &prefix->policy : nullptr, stores_.gradients.get()}};
  if (const ForwardBackward& policy = passes.policy;
      policy.expert_load().defined() && !micro.is_padding) {
    totals.of_experts.add_(
        at::cat({policy.overruled().unsqueeze(0), policy.expert_load().flatten()}));
  }
  // The reference is another model than the sampler, so it chooses its own experts.
  if (settings_.objective.kl_coef > 0) {
    ForwardBackward* earlier =
        prefix != nullptr && prefix->reference ? &*prefix->reference : nullptr;
    passes.reference.emplace(model_, *stores_.reference, options_, micro, ActivationMode::kNothing,
                             earlier, nullptr, ExpertChoice::kOwn);
  }
  if (const std::optional<Teacher>& teacher = stores_.teacher) {
    ForwardBackward* earlier = prefix != nullptr && prefix->teacher ? &*prefix->teacher : nullptr;
    passes.teacher.emplace(teacher->model, *teacher->weights, options_,
                           within_vocabulary(micro, teacher->model), ActivationMode::kNothing,
                           earlier, nullptr, ExpertChoice::kOwn);
  }
  if (totals.lacks_log_ratios)
    totals.add_log_ratios(micro, logprobs(*stores_.weights, passes.policy, micro));
  return passes;
}

void PolicyGradient::backward(const MicroBatch& micro, Forward& passes, const Totals& totals,
                              const AfterUnit& after_unit) {
  at::Tensor gradient =
      hidden_gradient(micro, passes, known_scores(micro, passes, totals), totals.of_loss);
  after_unit(unit_of_layer(model_.layer_count()));
  passes.policy.backward(std::move(gradient), after_unit);
}

// Returns the loss's gradient with respect to the last layer's output, and adds the head's.
at::Tensor PolicyGradient::hidden_gradient(const MicroBatch& micro, const Forward& passes,
                                           const TokenScores& scores, const at::Tensor& sums) {
  const at::Tensor& output = passes.policy.output();
  const std::optional<Teacher>& teacher = stores_.teacher;
  const Head head{stores_.weights->gather_head(), stores_.gradients->gather_head(),
                  teacher ? teacher->weights->gather_head() : HeadWeights()};
  if (!micro.has_loss) return at::zeros_like(output);

  const at::Device device = temperature_.device();
  const at::Tensor hidden = output.detach().requires_grad_();
  const at::Tensor norm_weight = head.weights.norm.detach().requires_grad_();
  const at::Tensor normed = final_norm(model_, hidden, norm_weight);
  const at::Tensor teacher_normed =
      teacher && passes.teacher
          ? final_norm(teacher->model, passes.teacher->output(), head.of_teacher.norm)
          : at::Tensor();
  const at::Tensor targets = to_tensor(micro.targets, device).unsqueeze(1);
  const at::Tensor loss_weights = to_tensor(micro.weights, device);

  std::vector<at::Tensor> normed_gradients;
  const std::int64_t at_once = logit_chunk(model_, !device.is_cpu());
  for (std::int64_t start = 0; start < targets.size(0); start += at_once) {
    const auto chunk = [&](const at::Tensor& whole) {
      return whole.defined() ? whole.slice(0, start, start + at_once) : whole;
    };
    normed_gradients.push_back(
        backward_through_head(head,
                              {chunk(normed.detach()),
                               chunk(teacher_normed),
                               chunk(targets),
                               kept_tokens(micro, start, at_once, device),
                               chunk(loss_weights),
                               {.old_logprobs = chunk(scores.old_logprobs),
                                .rollout_logprobs = chunk(scores.rollout_logprobs),
                                .reference = chunk(scores.reference),
                                .advantages = chunk(scores.advantages),
                                .sequence_log_ratio = chunk(scores.sequence_log_ratio)}},
                              sums));
  }
  normed.backward(at::cat(normed_gradients));
  if (head.gradients.norm.defined()) head.gradients.norm.add_(norm_weight.grad());
  return hidden.grad();
}

// Returns the inputs of the loss that need no gradient.
TokenScores PolicyGradient::known_scores(const MicroBatch& micro, const Forward& passes,
                                         const Totals& totals) const {
  const at::Device device = temperature_.device();
  TokenScores scores{.rollout_logprobs = to_tensor(micro.rollout_logprobs, device),
                     .advantages = to_tensor(micro.advantages, device)};
  if (!micro.old_logprobs.empty()) scores.old_logprobs = to_tensor(micro.old_logprobs, device);
  if (passes.reference) scores.reference = logprobs(*stores_.reference, *passes.reference, micro);
  if (totals.log_ratio_sums.defined()) {
    scores.sequence_log_ratio =
        (totals.log_ratio_sums / totals.lengths).index_select(0, to_tensor(micro.samples, device));
  }
  return scores;
}

// Runs the head forward and backward together, so that a chunk's logits are computed once and never
// kept.
at::Tensor PolicyGradient::backward_through_head(const Head& head, Chunk chunk,
                                                 const at::Tensor& sums) {
  auto& [normed, teacher_normed, targets, kept, loss_weights, scores] = chunk;
  at::Tensor logits = logits_of(model_, normed, head.weights);
  const at::Tensor slopes = slopes_of_cap(model_, logits);
  TeacherKl distilled;
  if (const std::optional<Teacher>& teacher = stores_.teacher) {
    const std::int64_t common = std::min(model_.vocabulary, teacher->model.vocabulary);
    distilled =
        reverse_kl(logits.narrow(1, 0, common),
                   logits_of(teacher->model, teacher_normed, head.of_teacher).narrow(1, 0, common),
                   settings_.temperature);
    scores.teacher_kl = distilled.kl.requires_grad_();
  }
  TokenDistribution distribution(only_kept(std::move(logits), kept), temperature_);
  scores.current = distribution.logprobs(targets).squeeze(1).detach().requires_grad_();
  if (!scores.old_logprobs.defined()) scores.old_logprobs = scores.current.detach();
  const at::Tensor entropies = distribution.entropies();
  if (settings_.objective.entropy_coef > 0) scores.entropies = entropies.requires_grad_();
  const TokenLosses losses = token_losses(scores, settings_.objective);
  const at::Tensor loss = losses.loss * loss_weights;
  loss.sum().backward();

  const auto constant = [&](std::int64_t value) { return at::full({}, value, sums.options()); };
  const auto total = [&](const at::Tensor& values) {
    return values.defined() ? values.detach().sum(at::kDouble) : constant(0);
  };
  sums.add_(at::stack({constant(targets.size(0)), total(loss), total(losses.kl),
                       total((scores.old_logprobs - scores.rollout_logprobs).abs()),
                       total(losses.dropped), total(losses.clipped), total(entropies),
                       total(scores.teacher_kl)}));

  const at::Tensor logit_gradient =
      std::move(distribution)
          .backward(normed.scalar_type(), targets, scores.current.grad(),
                    scores.entropies.defined() ? scores.entropies.grad() : at::Tensor());
  if (distilled.slopes.defined()) {
    logit_gradient.narrow(1, 0, distilled.slopes.size(1))
        .add_(distilled.slopes.mul_(scores.teacher_kl.grad().unsqueeze(1)));
  }
  if (slopes.defined()) logit_gradient.mul_(slopes);
  if (head.gradients.matrix.defined())
    ops::add_matmul(head.gradients.matrix, logit_gradient.t(), normed);
  return ops::matmul(logit_gradient, head.weights.matrix);
}

at::Tensor PolicyGradient::logprobs(const ParamStore& weights, const ForwardBackward& pass,
                                    const MicroBatch& micro) const {
  const at::Device device = temperature_.device();
  const std::int64_t at_once = logit_chunk(model_, !device.is_cpu());
  const auto targets = to_tensor(micro.targets, device).unsqueeze(1).split(at_once);
  const HeadWeights head = weights.gather_head();
  auto chunks = final_norm(model_, pass.output(), head.norm).split(at_once);
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    const at::Tensor kept =
        kept_tokens(micro, static_cast<std::int64_t>(i) * at_once, at_once, device);
    chunks[i] = TokenDistribution(only_kept(logits_of(model_, chunks[i], head), kept), temperature_)
                    .logprobs(targets[i]);
  }
  return at::cat(chunks).squeeze(1);
}

}  // namespace sluice
