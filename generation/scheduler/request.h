#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/wire/fields.h"

// The messages that request generation from a server, and that report on a request.
namespace sluice {

// A group is usually one request. An agent's group has a request for each call that its episodes
// make, and those are numbered from 1.
struct RequestId {
  std::int64_t group = 0;
  std::int64_t call = 0;
  auto operator<=>(const RequestId&) const = default;
  WIRE_FIELDS(group, call);
};

// Limits a draw to the likeliest tokens: first to `top_k` of them, and then to the fewest of those
// that have `top_p` of their probability.
struct Truncation {
  double top_p = 1;
  int top_k = 0;  // 0 sets no limit.
  WIRE_FIELDS(top_p, top_k);

  // Returns the most tokens that a draw can keep, or 0 if it keeps the whole vocabulary.
  [[nodiscard]] int most_kept() const { return top_k == 0 && top_p < 1 ? kMaxKeptTokens : top_k; }
};

// Asks for several samples of one prompt. A sample's uniform random numbers depend only on the
// seed, the prompt's id and the sample's index plus `first_stream`.
struct Request {
  RequestId id;
  int seed = 0;
  PromptId prompt_id;
  PolicyVersion min_version;  // The request waits for weights at least this new.
  int samples = 0;
  int max_new_tokens = 0;
  double temperature = 1;  // A temperature of 0 means greedy decoding.
  std::vector<Token> end_tokens;
  Array<Token> prompt;
  // If set, a sample pauses after each turn of at most this many tokens, until it is continued.
  std::optional<int> max_turn_tokens{};
  std::int64_t first_stream = 0;
  Truncation truncation{};
  // If there are any, nothing is sampled. The one completion is then these tokens of the prompt
  // with their log-probs, and `max_new_tokens` is their number.
  std::vector<TokenRange> scored{};
  WIRE_FIELDS(id, seed, prompt_id, min_version, samples, max_new_tokens, temperature, end_tokens,
              max_turn_tokens, first_stream, truncation, scored);

  // Returns the most tokens that a sample adds to the prompt.
  [[nodiscard]] int most_added() const { return scored.empty() ? max_new_tokens : 0; }
  static void visit_arrays(auto& self, auto visit) { visit(self.prompt); }
};

// Either the tokens that a sample wrote before it paused, or the observation (a tool's or
// environment's answer) with which the sample resumes. An empty observation ends the sample.
struct Turn {
  RequestId request;
  int sample = 0;
  std::vector<Token> tokens;
  WIRE_FIELDS(request, sample, tokens);
};

struct Rejection {
  enum class Cause : std::uint8_t { kDuplicateId, kNeverFits, kInvalid };
  Cause cause = Cause::kInvalid;
  std::string reason;
  WIRE_FIELDS(cause, reason);
};

struct RequestProgress {
  RequestId id;
  bool running = false;  // False if the request is queued and none of its tokens has been sampled.
  std::int64_t tokens = 0;  // The request's weight in routing; see tokens_promised.
  WIRE_FIELDS(id, running, tokens);
};

// Returns a request's weight in routing: the most tokens that its prompt and unfinished samples may
// come to hold.
inline std::int64_t tokens_promised(std::int64_t prompt, std::int64_t samples, int max_new_tokens) {
  return prompt + (samples * max_new_tokens);
}

}  // namespace sluice
