#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generation/scheduler/samples.h"
#include "runtime/http/http.h"

namespace sluice::sglang {

// Builds Sluice's HTTP requests to an SGLang server, and parses the replies. Each set of weights
// has a label, which the server keeps as its `weight_version`.

HttpCall generate(const Samples& samples, int sample);  // Requests that sample's next tokens.
// The server's scheduler answers this call, so the reply comes only after any weight load has
// ended.
HttpCall settle(Duration timeout);
HttpCall describe_model(Duration timeout);
// Aborts the running requests, which return the tokens that they have so far.
HttpCall pause(Duration timeout);
HttpCall load(const std::string& folder, const std::string& label, Duration timeout);
HttpCall continue_generation(Duration timeout);
// This request lacks a required field, so a server that accepts the admin key still refuses the
// request and changes nothing.
HttpCall try_admin_key(Duration timeout);
HttpCall read_metrics(Duration timeout);

struct Tokens {
  std::vector<SampledToken> drawn;
  std::string label;
  std::optional<std::int64_t> prompt_length;  // The prompt's length as the server counted it.
};
// Returns nothing if the reply is an error or is malformed.
std::optional<Tokens> tokens_in(const HttpReply& reply);
std::optional<std::string> label_in(const HttpReply& description);
bool has_loaded(const HttpReply& reply);

struct Load {
  std::int64_t requests = 0;  // The running and queued requests. Each sample is one request.
  std::int64_t tokens = 0;
};
std::optional<Load> load_in(const HttpReply& metrics);

std::string describe_failure(const HttpReply& reply);  // Describes a failure in one line.
// Throws UserError if the server refused the API key.
void check_key_was_taken(const HttpReply& reply, const std::string& url);

}  // namespace sluice::sglang
