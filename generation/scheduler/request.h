#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/wire/fields.h"

namespace sluice {

using RequestId = Number<struct RequestKind>;

// Asks for a group's samples. Their random draws depend on (seed, prompt_id, sample) alone.
struct Request {
  RequestId id;
  int seed = 0;
  PromptId prompt_id;
  PolicyVersion min_version;  // It waits for weights at least this new.
  int samples = 0;
  int max_new_tokens = 0;
  double temperature = 1;  // 0 takes the likeliest token.
  std::vector<Token> end_tokens;
  Array<Token> prompt;
  // If set, a sample pauses after each turn of at most this many tokens, until it is continued.
  std::optional<int> max_turn_tokens{};
  WIRE_FIELDS(id, seed, prompt_id, min_version, samples, max_new_tokens, temperature, end_tokens,
              max_turn_tokens);

  static void visit_arrays(auto& self, auto visit) { visit(self.prompt); }
};

// What a sample wrote before it paused, or the reply with which it goes on. An empty reply ends it.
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
  bool running = false;     // Otherwise it is queued, and nothing of it has been sampled.
  std::int64_t tokens = 0;  // See tokens_promised.
  WIRE_FIELDS(id, running, tokens);
};

// A request's weight in routing: the most tokens that its unfinished samples may come to hold.
inline std::int64_t tokens_promised(std::int64_t prompt, std::int64_t samples, int max_new_tokens) {
  return prompt + (samples * max_new_tokens);
}

}  // namespace sluice
