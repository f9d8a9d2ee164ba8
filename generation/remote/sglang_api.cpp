#include "generation/remote/sglang_api.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/base/errors.h"

namespace sluice::sglang {
namespace {

using nlohmann::json;

HttpCall post_as_admin(const char* path, const json& body, Duration timeout) {
  return {path, body.dump(), timeout, /*is_admin=*/true};
}

// Returns an empty object if the body is not a JSON object.
json object_in(const HttpReply& reply) {
  json body = json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (body.is_object()) return body;
  return json::object();
}

}  // namespace

// Every field that shapes the distribution is given, since the server has defaults of its own. The
// seed is given too, or a deterministic server would return the same tokens for all samples.
HttpCall generate(const Samples& samples, int sample) {
  // Requests are kept short, so that a healthy server keeps answering.
  constexpr int kMaxAtOnce = 1024;
  const Request& request = samples.request();
  std::vector<Token> ids(request.prompt.begin(), request.prompt.end());
  std::ranges::copy(samples.tokens(sample), std::back_inserter(ids));
  const json sampling{
      {"max_new_tokens", std::min(kMaxAtOnce, samples.room_in_turn(sample))},
      {"temperature", request.temperature},
      {"sampling_seed",
       static_cast<std::int64_t>(samples.uniform(sample, samples.length(sample), 0) * 0x1p53)},
      {"stop_token_ids", request.end_tokens},
      {"ignore_eos", request.end_tokens.empty()},
      {"n", 1},
      {"min_new_tokens", 0},
      {"top_p", 1.0},
      {"top_k", -1},
      {"min_p", 0.0},
      {"frequency_penalty", 0.0},
      {"presence_penalty", 0.0},
      {"repetition_penalty", 1.0}};
  const json body{{"input_ids", ids}, {"sampling_params", sampling}, {"return_logprob", true}};
  return {"/generate", body.dump()};
}

HttpCall settle(Duration timeout) { return {"/server_info", std::nullopt, timeout}; }
HttpCall describe_model(Duration timeout) { return {"/model_info", std::nullopt, timeout}; }
HttpCall pause(Duration timeout) {
  return post_as_admin("/pause_generation", {{"mode", "abort"}}, timeout);
}

HttpCall load(const std::string& folder, const std::string& label, Duration timeout) {
  return post_as_admin("/update_weights_from_disk",
                       {{"model_path", folder},
                        {"weight_version", label},
                        {"load_format", "auto"},
                        {"flush_cache", true}},
                       timeout);
}

HttpCall continue_generation(Duration timeout) {
  return post_as_admin("/continue_generation", json::object(), timeout);
}
HttpCall try_admin_key(Duration timeout) {
  return post_as_admin("/update_weight_version", json::object(), timeout);
}
HttpCall read_metrics(Duration timeout) { return {"/metrics", std::nullopt, timeout}; }

std::optional<Tokens> tokens_in(const HttpReply& reply) try {
  if (!reply.ok()) return std::nullopt;
  const json facts = object_in(reply).at("meta_info");
  Tokens tokens{{}, facts.at("weight_version"), std::nullopt};
  if (facts.contains("prompt_tokens")) tokens.prompt_length = facts["prompt_tokens"];
  const bool aborted = facts.at("finish_reason").at("type") == "abort";
  if (aborted && !facts.contains("output_token_logprobs")) return tokens;
  for (const json& entry : facts.at("output_token_logprobs")) {
    if (!entry.at(1).is_number_unsigned() || entry[1] > INT32_MAX ||
        !std::isfinite(entry[0].get<float>()))
      return std::nullopt;
    tokens.drawn.push_back({entry[1], entry[0]});
  }
  return tokens;
} catch (const json::exception&) {
  return std::nullopt;
}

std::optional<std::string> label_in(const HttpReply& description) {
  const json model = object_in(description);
  if (!description.ok() || !model.contains("weight_version")) return std::nullopt;
  return model["weight_version"].is_string() ? model["weight_version"].get<std::string>() : "";
}

bool has_loaded(const HttpReply& reply) {
  return reply.ok() && object_in(reply)["success"] == true;
}

// A gauge has a line for each of the server's schedulers. Lines with a priority label are skipped,
// because the scheduler's own line already includes them.
std::optional<Load> load_in(const HttpReply& metrics) {
  if (!metrics.ok()) return std::nullopt;
  Load load;
  std::istringstream lines(metrics.body);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("priority=") != line.find(R"(priority="")")) continue;
    const std::string name = line.substr(0, line.find_first_of("{ "));
    double value = 0;
    std::from_chars(line.data() + (line.rfind(' ') + 1), line.data() + line.size(), value);
    const auto count = static_cast<std::int64_t>(value > 0 && value < 1e12 ? value : 0);
    if (name == "sglang:num_running_reqs" || name == "sglang:num_queue_reqs")
      load.requests += count;
    if (name == "sglang:num_used_tokens") load.tokens += count;
  }
  return load;
}

std::string describe_failure(const HttpReply& reply) {
  if (reply.status == 0) return reply.body;
  json body = object_in(reply);
  if (body.contains("error")) body = json(body["error"]);
  if (body.contains("message")) body = json(body["message"]);
  std::string text = (body.is_string() ? body.get<std::string>() : reply.body).substr(0, 300);
  std::ranges::replace(text, '\n', ' ');
  return fmt::format("status {}: {}", reply.status, text);
}

void check_key_was_taken(const HttpReply& reply, const std::string& url) {
  if (reply.status != 401 && reply.status != 403) return;
  throw UserError(
      "generation.sglang: {} answers with {}. Weight updates need a server that was started with "
      "--admin-api-key, and that key in SGLANG_ADMIN_API_KEY. If it also has an --api-key, put "
      "that in SGLANG_API_KEY",
      url, describe_failure(reply));
}

}  // namespace sluice::sglang
