#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/generation/remote_generation.h"
#include "tests/support/catch.h"
#include "tests/support/post.h"
#include "tests/support/requests.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

struct Fixture {
  Fixture() {
    post.enter({1});
    remote.tick(now, post);
    reply("/server_info", "{}");
    reply("/metrics", "");
    begin_update(0);
    end_update();
  }

  // Takes out the oldest call to `path`.
  std::pair<CallId, HttpCall> call_to(const std::string& path) {
    for (auto& [id, call] : remote.next_calls()) {
      if (call) calls.emplace_back(id, *call);
    }
    const auto found =
        std::ranges::find(calls, path, [](const auto& each) { return each.second.path; });
    REQUIRE(found != calls.end());
    auto call = *found;
    calls.erase(found);
    return call;
  }
  void reply(const std::string& path, const std::string& body, int status = 200) {
    remote.finished(HttpReply{call_to(path).first, status, body}, now, post);
  }
  void begin_update(int version) {
    remote.on({"manager", 1}, LoadWeights{{{version}, {}}}, now, post);
    REQUIRE(remote.next_transfer_job());
    remote.finished(Staged{StagedWeights{{version}, {}}}, now, post);
    REQUIRE(remote.next_job());
    remote.finished(CachedOnDisk{{version}, "folder"}, now, post);
    reply("/model_info", R"({"weight_version": "default"})");
    reply("/pause_generation", "{}");
  }
  void end_update() {
    reply("/update_weights_from_disk", R"({"success": true})");
    reply("/continue_generation", "{}");
  }
  void ask(const Request& request) { remote.on({"rollout-0", 1}, Generate{request}, now, post); }
  static std::string tokens(int count, const std::string& label, int prompt_tokens = 3) {
    return nlohmann::json{
        {"meta_info",
         {{"finish_reason", {{"type", "length"}}},
          {"weight_version", label},
          {"prompt_tokens", prompt_tokens},
          {"output_token_logprobs", std::vector(count, nlohmann::json{-0.5, 7, nullptr})}}}}
        .dump();
  }

  RemoteGeneration remote{{"http://server", "x"}, {100, 5000}, 2, {1}};
  std::vector<std::pair<CallId, HttpCall>> calls;
  Instant now;
  Post post;
};

TEST_CASE_METHOD(Fixture, "a long sample is asked for in parts") {
  ask(request_for(1, 3, 1, 1500));
  reply("/generate", tokens(1024, "sluice-x-1-0"));
  const auto [id, call] = call_to("/generate");
  const auto body = nlohmann::json::parse(present(call.json));
  CHECK(body["input_ids"].size() == 1027);
  CHECK(body["sampling_params"]["max_new_tokens"] == 476);
  remote.finished(HttpReply{id, 200, tokens(476, "sluice-x-1-0", 1027)}, now, post);
  CHECK(post.sent<Generated>().at(0).completions.lengths == std::vector{1500});
}

TEST_CASE_METHOD(Fixture, "a call that the pause held up never counts as newer than it may be") {
  ask(request_for(1, 3, 1, 2));
  const CallId held = call_to("/generate").first;
  begin_update(1);
  end_update();
  remote.finished(HttpReply{held, 200, tokens(2, "sluice-x-1-1")}, now, post);
  CHECK(post.sent<Generated>().at(0).completions.version_range().oldest == PolicyVersion{0});
}

TEST_CASE_METHOD(Fixture, "a request waits for its version, and nothing is sent during an update") {
  Request request = request_for(1, 3, 1, 2);
  request.min_version = {1};
  ask(request);
  CHECK(remote.next_calls().empty());
  begin_update(1);
  ask(request_for(2, 3, 1, 2));
  reply("/update_weights_from_disk", R"({"success": true})");
  CHECK(calls.empty());
  reply("/continue_generation", "{}");
  CHECK(remote.next_calls().size() == 2);
}

TEST_CASE_METHOD(Fixture, "an update that a recovery overtakes ends, and does not count") {
  begin_update(1);
  post.enter({2});
  remote.recover(post);
  end_update();
  remote.tick(now, post);
  CHECK_FALSE(post.sent<Serving>().back().version);
}

TEST_CASE_METHOD(Fixture, "tokens that cannot be ours are never passed on") {
  ask(request_for(1, 3, 1, 2));
  const std::string body =
      GENERATE(tokens(2, "sluice-y-1-0"), tokens(2, "sluice-x-1-1"), tokens(2, "sluice-x-1-0", 2));
  CHECK_THROWS(reply("/generate", body));
  CHECK(post.sent<Generated>().empty());
}

TEST_CASE_METHOD(Fixture, "errors are tried again each tick, and count as a crash if they last") {
  ask(request_for(1, 3, 1, 2));
  reply("/generate", "oops", 500);
  CHECK(remote.next_calls().empty());
  remote.tick(now += 61s, post);
  CHECK_THROWS_WITH(reply("/generate", "oops", 500),
                    "SGLang at http://server has failed a request for 1m (deadlines.heartbeat): "
                    "status 500: oops");
}

TEST_CASE_METHOD(Fixture, "a server that is busy or frozen is given up at the deadline") {
  remote.tick(now += 2s, post);
  reply("/metrics", "busy", 503);
  remote.tick(now += 2s, post);
  const HttpReply silence{call_to("/metrics").first, 0, "Timeout", /*timed_out=*/true};
  CHECK_THROWS_WITH(
      remote.finished(silence, now + 60s, post),
      "SGLang at http://server has not answered for 1m (deadlines.heartbeat): Timeout");
}

TEST_CASE_METHOD(Fixture, "a call may wait for as long as others are answered") {
  ask(request_for(1, 3, 3, 2));
  for (int answers = 0; answers < 3; ++answers) {
    const CallId id = call_to("/generate").first;
    remote.tick(now += 29min, post);
    remote.finished(HttpReply{id, 200, tokens(2, "sluice-x-1-0")}, now, post);
  }
  CHECK(post.sent<Generated>().size() == 1);
}

TEST_CASE_METHOD(Fixture, "the load that is reported is what others have put on the server") {
  ask(request_for(1, 3, 2, 10));
  remote.tick(now += 2s, post);
  reply("/metrics",
        "sglang:num_queue_reqs{priority=\"1\"} 2.0\n"
        "sglang:num_running_reqs{dp_rank=\"0\"} 4.0\nsglang:num_running_reqs{dp_rank=\"1\"} 2.0\n"
        "sglang:num_queue_reqs{priority=\"\"} 2.0\nsglang:num_used_tokens "
        "1.23e+02\nsglang:num_used_tokens_x 9\n");
  remote.tick(now, post);
  const Serving serving = post.sent<Serving>().back();
  CHECK(serving.other_requests == 3);
  CHECK(serving.other_tokens == 100);
}

}  // namespace
}  // namespace sluice
