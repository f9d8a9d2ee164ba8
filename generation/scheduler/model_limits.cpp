#include "generation/scheduler/model_limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "generation/scheduler/options.h"

namespace sluice {
namespace {

bool has_valid_ranges(const Request& request) {
  int passed = 1;
  int total = 0;
  for (const auto [begin, end] : request.scored) {
    if (begin < passed || end <= begin || end > request.prompt.size()) return false;
    passed = end;
    total += end - begin;
  }
  return request.scored.empty() || (request.samples == 1 && total == request.max_new_tokens);
}

}  // namespace

bool ModelLimits::has_all(std::span<const Token> tokens) const {
  return std::ranges::all_of(tokens, [&](Token token) { return token >= 0 && token < vocabulary; });
}

std::optional<Rejection> ModelLimits::validate(const Request& request) const {
  using enum Rejection::Cause;
  if (request.prompt.size() == 0 || !(request.temperature >= 0) ||
      !(request.truncation.top_p > 0) || request.truncation.top_k < 0 ||
      request.truncation.top_k > kMaxKeptTokens || !has_valid_ranges(request) ||
      !within_sampling_limits(request.samples, request.max_new_tokens)) {
    return Rejection{kInvalid, "the prompt is empty, or a sampling setting is out of range"};
  }
  if (!has_all(request.prompt.span())) {
    return Rejection{kInvalid,
                     fmt::format("the prompt has a token outside the model's {}", vocabulary)};
  }
  if (request.prompt.size() + request.most_added() > context) {
    return Rejection{kNeverFits,
                     fmt::format("{} prompt tokens and {} new ones exceed the context of {}",
                                 request.prompt.size(), request.max_new_tokens, context)};
  }
  return std::nullopt;
}

Rejection duplicate(RequestId id) {
  return {Rejection::Cause::kDuplicateId, fmt::format("request {} is here already", id.group)};
}

}  // namespace sluice
