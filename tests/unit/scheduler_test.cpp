#include "generation/scheduler/scheduler.h"

#include <map>
#include <random>

#include "runtime/base/random.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"
#include "tests/support/requests.h"

namespace sluice {
namespace {

const ModelLimits kLimits{.vocabulary = 1000, .context = 500};

SchedulerOptions blocks_of_four(int blocks) {
  SchedulerOptions options;
  options.block_size = 4;
  options.cache_tokens = 4 * blocks;
  return options;
}

using Slots = std::map<std::int64_t, std::int64_t>;

std::int64_t mixed(std::int64_t digest, std::int64_t value) {
  return static_cast<std::int64_t>(random_bits({digest, value}) >> 1U);
}

// Caches the spans' tokens, and returns a digest of what each span's last token sees, by its row.
Slots attend(const std::vector<Span>& spans, const TokenBatch& batch, Slots& cache,
             std::optional<int> window = {}) {
  std::size_t row = 0;
  for (const std::int64_t slot : own_slots(spans)) cache[slot] = batch.tokens[row++];
  Slots digests;
  for (const Span& span : spans) {
    const std::int64_t last = span.first + span.count - 1;
    const std::int64_t length = batch.positions[last] + 1;
    REQUIRE(span.context.size() == std::min(length, span.count - 1 + window.value_or(length)));
    for (const std::int64_t slot : span.context.last(window.value_or(length)).slots())
      digests[last] = mixed(digests[last], cache.at(slot));
  }
  return digests;
}

// Runs plans as a model would: each token depends on all that its context holds in the cache, so a
// slot that is wrong, stale or overwritten changes the result.
struct Server {
  explicit Server(const SchedulerOptions& options)
      : scheduler(options, kLimits), model(options.model) {
    scheduler.set_version({0});
  }

  void submit(const Request& request) { REQUIRE_FALSE(scheduler.submit(request)); }

  // Returns the plan of the step that has ended.
  std::optional<StepPlan> step() {
    std::optional<StepPlan> plan = ahead ? std::exchange(ahead, std::nullopt) : scheduler.plan();
    if (!plan) return plan;
    if (plans_ahead) ahead = scheduler.plan_ahead();
    steps_ahead += ahead ? 1 : 0;
    std::map<std::int64_t, std::int64_t> digest_at = attend(plan->batch.spans, plan->batch, cache);
    for (const auto& [row, digest] :
         attend(plan->window_spans, plan->batch, window_cache, model.window))
      digest_at[row] = mixed(digest_at[row], digest);
    for (const Span& span : plan->batch.spans) {
      if (!span.state.to) continue;
      std::int64_t state = span.state.from ? states.at(*span.state.from) : 0;
      for (std::int64_t i = 0; i < span.count; ++i)
        state = mixed(state, plan->batch.tokens[span.first + i]);
      states[*span.state.to] = state;
      std::int64_t& digest = digest_at[span.first + span.count - 1];
      digest = mixed(digest, state);
    }
    // A token's two experts are its own id, and the version of the weights.
    std::vector<ExpertId> routing;
    for (std::int64_t row = 0; model.routing_width > 0 && row < plan->batch.size(); ++row) {
      routing.push_back(static_cast<ExpertId>(plan->batch.tokens[row]));
      routing.push_back(static_cast<ExpertId>(present(scheduler.version()).value));
    }
    std::vector<SampledToken> drawn;
    for (const SampleRequest& draw : plan->sample_requests) {
      const auto uniform = static_cast<std::int64_t>(draw.uniforms[0] * 1e9);
      drawn.push_back(
          {static_cast<Token>(random_bits({digest_at.at(draw.row), uniform}) % 10), -1});
    }
    for (std::size_t row = 0; ahead && row < ahead->previous_draws.size(); ++row)
      ahead->batch.tokens[row] = drawn.at(ahead->previous_draws[row]).token;
    for (auto& [id, completions] : scheduler.apply(drawn, routing, std::chrono::seconds(1)))
      finished[id.group] = completions;
    return plan;
  }

  std::int64_t drain() {  // Returns how many tokens it computed.
    std::int64_t tokens = 0;
    while (const auto plan = step()) tokens += plan->batch.size();
    return tokens;
  }

  void swap_in(PolicyVersion version) {
    const bool before = std::exchange(plans_ahead, false);
    if (ahead) step();
    plans_ahead = before;
    scheduler.set_version(version);
  }

  [[nodiscard]] std::vector<int> running() const {
    std::vector<int> ids;
    for (const RequestProgress& request : scheduler.progress()) {
      if (request.running) ids.push_back(static_cast<int>(request.id.group));
    }
    return ids;
  }

  Scheduler scheduler;
  ModelCache model;
  bool plans_ahead = false;
  std::optional<StepPlan> ahead;
  std::int64_t steps_ahead = 0;
  Slots cache;
  Slots window_cache;
  Slots states;
  std::map<std::int64_t, Completions> finished;
};

TEST_CASE("17 tokens in blocks of 4 take 5 blocks") {
  BlockPool pool(8, 4);
  BlockTable table;
  REQUIRE(pool.grow(table, 17));
  CHECK(table.size() == 5);
  CHECK(pool.free() == 3);

  BlockTable other;
  CHECK_FALSE(pool.grow(other, 13));
  CHECK(pool.free() == 3);
  pool.release(table);
  CHECK(pool.free() == 8);
}

TEST_CASE("a group's prompt is computed once and its blocks are shared") {
  Server server(blocks_of_four(100));
  server.submit(request_for(1, 17, 8, 3));
  CHECK(present(server.step()).batch.size() == 17);
  CHECK(server.scheduler.pools().full.free() == 100 - 5 - 8);
  CHECK(server.drain() == 8 * 2);
  CHECK(server.finished.at(1).lengths == std::vector(8, 3));
  CHECK(server.finished.at(1).truncated.size() == 8);
  CHECK(server.scheduler.pools().full.free() == 100);
}

TEST_CASE("prompts that begin alike share whole blocks, which outlast the group that made them") {
  Server server(blocks_of_four(100));
  server.submit(request_for(1, 10, 1, 1));
  server.submit(request_for(2, 13, 1, 5));
  CHECK(present(server.step()).batch.size() == 10 + (13 - 8));
  CHECK(server.running() == std::vector{2});
  CHECK(server.scheduler.pools().full.free() == 100 - 4 - 1);

  SECTION("but not the block of the last token") {
    server.submit(request_for(3, 12, 1, 5));
    CHECK(present(server.step()).batch.size() == 1 + (12 - 8));
  }
  SECTION("nor what older weights made") {
    server.scheduler.set_version({1});
    CHECK(present(server.step()).batch.size() == 13);
  }
  server.drain();
  CHECK(server.scheduler.pools().full.free() == 100);
}

Request starting_with(Token first, int id, int length) {
  Request request = request_for(id, length, 1, 1);
  std::vector<Token> prompt = values_of(request.prompt);
  prompt[0] = first;
  request.prompt = Array<Token>(std::move(prompt));
  return request;
}

TEST_CASE("a prefix outlasts its groups, until its blocks are needed or the weights change") {
  Server server(blocks_of_four(8));
  int id = 0;
  const auto computed = [&](Token first, int length) {
    server.submit(starting_with(first, ++id, length));
    return server.drain();
  };
  CHECK(computed(500, 13) == 13);
  CHECK(computed(501, 9) == 9);  // Its second block has the same tokens, after another prefix.
  CHECK(computed(500, 14) == 2);
  CHECK(computed(501, 10) == 2);
  CHECK(server.scheduler.pools().full.free() == 8);

  SECTION("the least recently used prefix is given up first, from its end") {
    CHECK(computed(502, 12) == 12);
    CHECK(computed(501, 9) == 1);
    CHECK(computed(500, 13) == 13 - 4);
  }
  SECTION("new weights find nothing") {
    server.scheduler.set_version({1});
    CHECK(computed(500, 13) == 13);
  }
}

TEST_CASE("a group reports what was prefilled for it, and how much of that was for a second time") {
  Server server(blocks_of_four(100));
  server.submit(request_for(1, 6, 2, 5));
  for (int step = 0; step < 3; ++step) server.step();
  server.scheduler.set_version({1});
  server.drain();
  const PrefillCounts& prefill = server.finished.at(1).prefill;
  CHECK(prefill.tokens == 6 + 6 + (2 * 3));
  CHECK(prefill.repeated == 6 + (2 * 2));
  // The prompt takes a step of its own, and in the next, 4 of 6 tokens are repeated.
  CHECK(prefill.server_seconds == 6);
  CHECK_THAT(prefill.repeating_seconds, near(1 + (4.0 / 6), 1e-9));
}

TEST_CASE("shared tokens take no room in the cache, but count in a step's budget") {
  SchedulerOptions options = blocks_of_four(10 + (3 * 2));
  options.token_budget = 2 * 41;
  Server server(options);
  for (int id = 1; id <= 4; ++id) server.submit(request_for(id, 41, 1, 4));
  server.step();
  CHECK(server.running() == std::vector{1, 2});
  server.step();
  CHECK(server.running() == std::vector{1, 2, 3});
  server.drain();
  CHECK(server.finished.size() == 4);
  CHECK(server.scheduler.pools().full.free() == 16);
}

TEST_CASE("a server with no free blocks admits nothing and loses nothing") {
  Server server(blocks_of_four(4));
  server.submit(request_for(1, 8, 2, 4));
  server.submit(request_for(2, 1, 1, 1));
  for (int step = 0; step < 3; ++step) {
    server.step();
    CHECK(server.scheduler.pools().full.free() == 0);
    CHECK(server.running() == std::vector{1});
  }
  server.drain();
  CHECK(server.finished.size() == 2);
}

TEST_CASE("a long prompt over the limit waits while a short one goes ahead") {
  SchedulerOptions options = blocks_of_four(1000);
  options.long_prompt_tokens = 10;
  Server server(options);
  server.submit(request_for(1, 35, 1, 50));
  server.submit(request_for(2, 35, 1, 50));
  server.submit(request_for(3, 4, 1, 50));
  CHECK(present(server.step()).batch.size() == 10 + 4);
  CHECK(server.running() == std::vector{1, 3});

  SECTION("and is not starved by more of either kind") {
    for (int step = 0; step < 4; ++step) {
      server.submit(request_for(10 + step, 5, 1, 1));
      server.submit(request_for(20 + step, 35, 1, 1));
      server.step();
    }
    CHECK(server.running() == std::vector{1, 2, 3});
  }
}

TEST_CASE("a request is refused with the reason") {
  Server server(blocks_of_four(10));
  server.submit(request_for(1, 4, 2, 4));
  const auto refusal = [&](const Request& request, Rejection::Cause cause) {
    const Rejection rejection = present(server.scheduler.submit(request));
    CHECK(rejection.cause == cause);
    return rejection.reason;
  };
  using enum Rejection::Cause;
  CHECK(refusal(request_for(1, 4, 2, 4), kDuplicateId) == "request 1 is here already");
  CHECK(mentions(refusal(request_for(2, 37, 2, 4), kNeverFits), "needs 11 blocks"));
  CHECK(mentions(refusal(request_for(2, 400, 2, 101), kNeverFits), "context of 500"));
  CHECK(mentions(refusal(request_for(2, 0, 2, 4), kInvalid), "empty"));
  CHECK(mentions(refusal(request_for(2, 1000, 2, 4), kInvalid), "outside the model's 1000"));
  server.drain();
  CHECK(server.finished.size() == 1);
}

TEST_CASE("new weights drop no request, keep no cache, and show in each token's version") {
  Server server(blocks_of_four(100));
  server.submit(request_for(1, 6, 1, 4));
  server.step();
  server.step();
  server.scheduler.set_version({1});
  server.cache.clear();
  server.drain();
  CHECK(values_of(server.finished.at(1).versions) ==
        std::vector<PolicyVersion>{{0}, {0}, {1}, {1}});
}

TEST_CASE("a request waits for the version of its lease") {
  Server server(blocks_of_four(100));
  Request request = request_for(1, 6, 1, 1);
  request.min_version = {1};
  server.submit(request);
  CHECK_FALSE(server.step());
  server.scheduler.set_version({1});
  server.drain();
  CHECK(server.finished.at(1).version_range().oldest == PolicyVersion{1});
}

TEST_CASE("a sliding window frees the blocks that it has passed") {
  SchedulerOptions options = blocks_of_four(200);
  options.long_prompt_tokens = 8;
  options.model = {.window = 9, .window_blocks = 2 * options.most_window_blocks(9)};
  Server server(options);
  server.submit(request_for(1, 200, 1, 200));
  for (int step = 0; step < 150; ++step) server.step();
  const BlockPool& windowed = server.scheduler.pools().windowed;
  CHECK(windowed.total() - windowed.free() <= 2 + 3);  // The prompt's end, and the sample's.
  server.drain();
  CHECK(server.finished.at(1).lengths == std::vector{200});
  CHECK(server.scheduler.preemptions() == 0);
}

TEST_CASE("a recurrent model's prompt is computed once, and its samples fork from its state") {
  SchedulerOptions options = blocks_of_four(100);
  options.model.states = 4;
  Server server(options);
  server.submit(request_for(1, 17, 3, 3));
  const std::optional<int> prompts_slot = present(server.step()).batch.spans.at(0).state.to;
  const StepPlan forking = present(server.step());
  REQUIRE(forking.batch.size() == 3);
  for (const Span& span : forking.batch.spans) {
    CHECK(span.state.from == prompts_slot);
    CHECK(span.state.to != prompts_slot);
  }
}

// What Server's routing must be: each input token, with the version that drew the token after it.
std::vector<ExpertId> routing_when_sampled(const Request& request, const Completions& result) {
  std::vector<ExpertId> routing;
  const auto add = [&](Token token, PolicyVersion version) {
    routing.insert(routing.end(),
                   {static_cast<ExpertId>(token), static_cast<ExpertId>(version.value)});
  };
  for (const Token token : request.prompt) add(token, result.versions[0]);
  std::size_t start = 0;
  for (const int length : result.lengths) {
    for (std::size_t i = start; i + 1 < start + length; ++i)
      add(result.tokens[i], result.versions[i + 1]);
    start += length;
  }
  return routing;
}

TEST_CASE("chunking, sharing, preemption, planning ahead and swaps change no sample") {
  std::int64_t preemptions = 0;
  std::int64_t steps_ahead = 0;
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    SchedulerOptions options = blocks_of_four(9 + up_to(20));
    options.token_budget = up_to(30);
    options.long_prompt_tokens = up_to(15);
    options.max_long_prompts = up_to(2);
    SchedulerOptions roomy = blocks_of_four(10'000);
    if (seed % 2 == 1) {
      const int window = up_to(24);
      options.model.window = roomy.model.window = window;
      options.model.window_blocks = (2 * options.most_window_blocks(window)) + up_to(8) - 1;
      roomy.model.window_blocks = 10'000;
    }
    if (seed % 3 == 1) options.model.states = 1 + up_to(12);
    if (seed % 3 == 1) roomy.model.states = 100;
    if (seed % 5 < 2) options.model.routing_width = 2;
    Server cramped(options);
    cramped.plans_ahead = seed % 7 < 4;
    Server alone(roomy);
    std::vector<Request> requests;

    for (int id = 0; id < 8; ++id) {
      Request request = request_for(id, up_to(20), up_to(5), up_to(20));
      std::vector<Token> prompt = values_of(request.prompt);
      prompt[random() % prompt.size()] += up_to(2) - 1;
      request.prompt = Array<Token>(std::move(prompt));
      request.end_tokens = {0};
      alone.scheduler.set_version({id});  // This server is to find nothing in its prefix cache.
      cramped.submit(requests.emplace_back(request));
      alone.submit(request);
      alone.drain();
      for (int steps = up_to(8); steps > 0; --steps) {
        if (const auto plan = cramped.step()) REQUIRE(plan->batch.size() <= options.token_budget);
      }
      if (up_to(4) == 1) cramped.swap_in({id + 1});
    }
    cramped.drain();
    for (int id = 0; id < 8; ++id) {
      REQUIRE(values_of(cramped.finished.at(id).tokens) == values_of(alone.finished.at(id).tokens));
      if (options.model.routing_width == 0) continue;
      REQUIRE(values_of(cramped.finished.at(id).routing) ==
              routing_when_sampled(requests[id], cramped.finished.at(id)));
    }
    REQUIRE(cramped.scheduler.pools().free() == cramped.scheduler.pools().total());
    preemptions += cramped.scheduler.preemptions();
    steps_ahead += cramped.steps_ahead;
  }
  CHECK(preemptions > 0);
  CHECK(steps_ahead > 1000);
}

TEST_CASE("steps are planned ahead until there is something else to do") {
  Server server(blocks_of_four(100));
  server.plans_ahead = true;
  server.submit(request_for(1, 6, 2, 50));
  for (int step = 0; step < 5; ++step) server.step();
  CHECK(server.steps_ahead == 4);

  SECTION("a new request") {
    server.submit(request_for(2, 3, 1, 50));
    CHECK(present(server.step()).batch.size() == 2);
    CHECK(present(server.step()).batch.size() == 2 + 3);
  }
  SECTION("a cancellation, even if the request comes back") {
    server.scheduler.cancel({1});
    server.submit(request_for(1, 6, 2, 3));
    server.drain();
    CHECK(server.finished.at(1).lengths == std::vector{3, 3});
  }
  SECTION("the last token") { CHECK(server.drain() == 2 * 45); }
}

// Answers each turn with three tokens, and ends a sample at its third. Returns the tokens computed.
std::int64_t play_episodes(Server& server, bool with_updates) {
  std::map<std::pair<RequestId, int>, int> turns;
  std::int64_t tokens = server.drain();
  for (std::vector<Turn> ended; !(ended = server.scheduler.take_ended_turns()).empty();) {
    if (with_updates) server.scheduler.set_version(present(server.scheduler.version()) + 1);
    for (Turn& turn : ended) {
      REQUIRE(turn.tokens.size() == 2);
      turn.tokens = ++turns[{turn.request, turn.sample}] < 3 ? std::vector<Token>{50, 51, 52}
                                                             : std::vector<Token>();
      if (const auto whole = server.scheduler.resume(turn))
        server.finished[whole->id.group] = whole->completions;
    }
    tokens += server.drain();
  }
  return tokens;
}

Request episode_request(int id, int max_new_tokens = 20) {
  Request request = request_for(id, 5, 2, max_new_tokens);
  request.max_turn_tokens = 2;
  return request;
}

TEST_CASE("an episode's earlier turns stay in the cache, and its replies are marked") {
  Server server(blocks_of_four(100));
  server.submit(episode_request(1));
  CHECK(play_episodes(server, false) == 5 + (2 * 11));  // Each token once, but a sample's last.
  const Completions& result = server.finished.at(1);
  CHECK(result.well_formed());
  CHECK(result.lengths == std::vector{12, 12});
  std::vector<Token> drawn;
  std::ranges::copy_if(result.tokens, std::back_inserter(drawn), [](Token id) { return id < 50; });
  CHECK(sampled_tokens(text_group(std::vector{1}, result).tree) == drawn);
  CHECK(server.scheduler.pools().full.free() == 100);
}

TEST_CASE("episodes come out the same when blocks are short or the weights change between turns") {
  const bool with_updates = GENERATE(false, true);
  Server roomy(blocks_of_four(100));
  Server tight(blocks_of_four(GENERATE(7, 9, 100)));
  tight.plans_ahead = GENERATE(false, true);
  for (Server* server : {&roomy, &tight}) {
    for (int id = 1; id <= 3; ++id) server->submit(episode_request(id));
    play_episodes(*server, with_updates && server == &tight);
  }
  for (int id = 1; id <= 3; ++id) {
    CHECK(values_of(tight.finished.at(id).tokens) == values_of(roomy.finished.at(id).tokens));
    const VersionRange versions = tight.finished.at(id).version_range();
    CHECK((versions.newest > versions.oldest) == with_updates);
  }
}

TEST_CASE("a turn that ends while the next step is under way comes out the same") {
  const auto play = [](bool plans_ahead) {
    SchedulerOptions options = blocks_of_four(200);
    options.model = {.states = 20, .routing_width = 2};
    Server server(options);
    server.plans_ahead = plans_ahead;
    Request request = request_for(1, 5, 6, 60);
    request.max_turn_tokens = 20;
    request.end_tokens = {0, 1};
    server.submit(request);
    while (server.step()) {
      for (Turn& turn : server.scheduler.take_ended_turns()) {
        turn.tokens.assign(1 + (turn.sample % 2), 50);
        if (const auto whole = server.scheduler.resume(turn))
          server.finished[1] = whole->completions;
      }
    }
    CHECK((server.steps_ahead > 0) == plans_ahead);
    return std::pair(values_of(server.finished.at(1).tokens),
                     values_of(server.finished.at(1).routing));
  };
  CHECK(play(true) == play(false));
}

TEST_CASE("a reply that leaves no room for another token ends its sample") {
  Server server(blocks_of_four(100));
  server.submit(episode_request(1, 10));
  play_episodes(server, false);
  CHECK(server.finished.at(1).lengths == std::vector{7, 7});
  CHECK(server.finished.at(1).well_formed());
}

}  // namespace
}  // namespace sluice
