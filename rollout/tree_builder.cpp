#include "rollout/tree_builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace sluice {
namespace {

// Removes and returns the values from `at` on.
template <class T>
std::vector<T> take_tail(std::vector<T>& values, std::int64_t at) {
  const auto cut = values.begin() + std::min(at, std::ssize(values));
  std::vector<T> tail(cut, values.end());
  values.erase(cut, values.end());
  return tail;
}

template <class T>
void append(std::vector<T>& all, const auto& more) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

void TreeBuilder::add_answer(std::span<const Token> prompt, const Completions& answer, int length,
                             int sample) {
  const std::span<const ExpertId> routing = answer.routing.span();
  const std::int64_t given = std::ssize(prompt);
  routing_width_ = std::ssize(routing) / (given + answer.tokens.size() - 1);
  const auto [last, taken, shared] = match(prompt, routing, sample);
  split(last, taken);
  const int asked = shared == given ? last
                                    : add_node(last, prompt.subspan(shared),
                                               part_of(routing, shared, given - shared));
  const int node =
      add_node(asked, answer.tokens.span().first(length), part_of(routing, given, length));
  mark_sampled(node, sample, answer, 0);
}

void TreeBuilder::add_samples(std::span<const Token> prompt, const Completions& completions) {
  const std::span<const ExpertId> routing = completions.routing.span();
  const std::int64_t given = std::ssize(prompt);
  routing_width_ =
      std::ssize(routing) / (given + completions.tokens.size() - std::ssize(completions.lengths));
  const int root = add_node(0, prompt, part_of(routing, 0, given));
  auto reply = completions.observations.begin();
  std::int64_t next = 0;
  for (int sample = 0; sample < std::ssize(completions.lengths); ++sample) {
    const std::int64_t end = next + completions.lengths[sample];
    int node = root;
    const auto add_up_to = [&](std::int64_t stop, bool is_sampled) {
      // Completions::routing leaves out the last token of every sample.
      node = add_node(node, completions.tokens.span().subspan(next, stop - next),
                      part_of(routing, given + next - sample, std::min(stop, end - 1) - next));
      if (is_sampled) mark_sampled(node, sample, completions, next);
      next = stop;
    };
    for (; reply != completions.observations.end() && reply->start < end; ++reply) {
      add_up_to(reply->start, true);
      add_up_to(reply->start + reply->length, false);
    }
    add_up_to(end, true);
  }
}

void TreeBuilder::add_example(std::span<const Token> path, std::span<const TokenRange> targets,
                              PolicyVersion version) {
  for (const auto [begin, end] : targets) {
    const int length = end - begin;
    add_answer(path.first(begin),
               {.lengths = {length},
                .truncated = {},
                .tokens = {path.subspan(begin, length), nullptr},
                .logprobs = Array(std::vector<float>(length)),
                .versions = Array(std::vector(length, version))},
               length, 0);
  }
}

void TreeBuilder::forget(int sample) {
  for (Node& node : nodes_) {
    if (node.sample != sample) continue;
    node.sample.reset();
    node.logprobs.clear();
    node.versions.clear();
    node.kept.clear();
  }
}

// Several children may begin alike, so all of them are searched. On the way, each node that the
// prompt goes past gets the routing that it lacks.
TreeBuilder::Match TreeBuilder::match(std::span<const Token> prompt,
                                      std::span<const ExpertId> routing, int sample) {
  Match best;
  for (std::vector<Match> open{best}; !open.empty();) {
    const Match above = open.back();
    open.pop_back();
    for (const int child : nodes_[above.node].children) {
      Node& node = nodes_[child];
      if (node.sample.value_or(sample) != sample) continue;
      const std::int64_t taken =
          std::ranges::mismatch(node.tokens, prompt.subspan(above.length)).in1 -
          node.tokens.begin();
      const Match found{child, taken, above.length + taken};
      if (found.length > best.length) best = found;
      if (taken < std::ssize(node.tokens)) continue;
      if (std::ssize(node.routing) < taken * routing_width_)
        append(node.routing, part_of(routing, found.length - 1, 1));
      open.push_back(found);
    }
  }
  return best;
}

void TreeBuilder::split(int node, std::int64_t at) {
  Node& head = nodes_[node];
  if (at == std::ssize(head.tokens)) return;
  Node tail{take_tail(head.tokens, at),
            take_tail(head.routing, at * routing_width_),
            head.sample,
            take_tail(head.logprobs, at),
            take_tail(head.versions, at),
            take_tail(head.kept, at),
            std::exchange(head.children, {static_cast<int>(nodes_.size())})};
  nodes_.push_back(std::move(tail));
}

int TreeBuilder::add_node(int parent, std::span<const Token> tokens,
                          std::span<const ExpertId> routing) {
  const auto node = static_cast<int>(nodes_.size());
  nodes_[parent].children.push_back(node);
  nodes_.push_back({{tokens.begin(), tokens.end()}, {routing.begin(), routing.end()}});
  return node;
}

void TreeBuilder::mark_sampled(int node, int sample, const Completions& completions,
                               std::int64_t first) {
  Node& marked = nodes_[node];
  marked.sample = sample;
  append(marked.logprobs, completions.logprobs.span().subspan(first, marked.tokens.size()));
  append(marked.versions, completions.versions.span().subspan(first, marked.tokens.size()));
  for (std::int64_t i = 0; !completions.kept.empty() && i < std::ssize(marked.tokens); ++i)
    append(marked.kept.emplace_back(), completions.kept[first + i]);
}

std::span<const ExpertId> TreeBuilder::part_of(std::span<const ExpertId> routing,
                                               std::int64_t first, std::int64_t count) const {
  const std::span rest = routing.subspan(first * routing_width_);
  return rest.first(std::min(count * routing_width_, std::ssize(rest)));
}

TrajectoryTree TreeBuilder::build() const {
  std::vector<Segment> segments;
  Node all;
  std::vector<std::pair<int, std::optional<int>>> pending;  // Nodes, with their parents' segments.
  const auto visit_later = [&](const Node& node, std::optional<int> segment) {
    for (const int child : std::views::reverse(node.children)) pending.emplace_back(child, segment);
  };
  for (visit_later(nodes_[0], std::nullopt); !pending.empty();) {
    const auto [index, parent] = pending.back();
    pending.pop_back();
    const Node& node = nodes_[index];
    visit_later(node, static_cast<int>(segments.size()));
    segments.push_back({parent, static_cast<int>(node.tokens.size()), node.sample});
    append(all.tokens, node.tokens);
    append(all.logprobs, node.logprobs);
    append(all.versions, node.versions);
    append(all.kept, node.kept);
    append(all.routing, node.routing);
    all.routing.resize(all.tokens.size() * routing_width_);
  }
  return {std::move(segments),
          Array(std::move(all.tokens)),
          Array(std::move(all.logprobs)),
          Array(std::move(all.versions)),
          Array(std::move(all.routing)),
          KeptTokens::of(all.kept)};
}

TextGroup text_group(std::span<const Token> prompt, const Completions& completions) {
  TreeBuilder builder;
  builder.add_samples(prompt, completions);
  return {builder.build(), completions.lengths, completions.truncated, completions.prefill};
}

}  // namespace sluice
