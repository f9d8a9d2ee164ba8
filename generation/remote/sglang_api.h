#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generation/scheduler/samples.h"
#include "runtime/http/http.h"

namespace sluice::sglang {

// What Sluice asks of an SGLang server, and reads in its replies. Each set of weights has a label,
// which the server keeps as its `weight_version`.

HttpCall generate(const Samples& samples, int sample);  // Its next tokens.
HttpCall settle(Duration timeout);  // Its scheduler answers it, and so only after any load.
HttpCall describe_model(Duration timeout);
HttpCall pause(Duration timeout);  // It aborts the requests, which answer with what they have.
HttpCall load(const std::string& folder, const std::string& label, Duration timeout);
HttpCall go_on(Duration timeout);
// It lacks a required field, so a server that takes the key refuses it without changing anything.
HttpCall try_admin_key(Duration timeout);
HttpCall read_metrics(Duration timeout);

struct Tokens {
  std::vector<SampledToken> drawn;
  std::string label;
  std::optional<std::int64_t> prompt_length;  // As the server took it.
};
std::optional<Tokens> tokens_in(const HttpReply& reply);  // Empty unless it is as it should be.
std::optional<std::string> label_in(const HttpReply& description);
bool has_loaded(const HttpReply& reply);

struct Load {
  std::int64_t requests = 0;  // Running or queued. One is a sample.
  std::int64_t tokens = 0;
};
std::optional<Load> load_in(const HttpReply& metrics);

std::string trouble_in(const HttpReply& reply);                            // One line.
void check_key_was_taken(const HttpReply& reply, const std::string& url);  // Throws UserError.

}  // namespace sluice::sglang
