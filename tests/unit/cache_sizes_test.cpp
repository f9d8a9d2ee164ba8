#include "actors/plan/cache_sizes.h"

#include "generation/scheduler/cached_sequence.h"
#include "tests/support/catch.h"
#include "tests/support/model_shape.h"

namespace sluice {
namespace {

struct LongLimit {
  LongLimit() {
    config.sampling = {.group_size = 8, .max_new_tokens = 16'000};
    config.gate.groups_per_step = 4;
    config.gate.max_staleness = 0;
  }

  Config config;
  ModelShape shape{.context = 40'000, .layers = 2, .heads = 1, .kv_heads = 1, .head_dim = 64};
};

TEST_CASE_METHOD(LongLimit, "a long limit on samples leaves states for many short ones") {
  shape.delta_net = {1, 1, 64, 64, 4};
  const ModelSpec model = shape.spec();
  CHECK(CacheSizes(config, model, 100).scheduling(20'000).model.states >= 4 * (1 + 8));
}

TEST_CASE_METHOD(LongLimit, "a sliding window saves most of its layers' cache for long samples") {
  shape.window = 512;
  const ModelSpec model = shape.spec();
  CHECK(CacheSizes(config, model, 100).scheduling(512'000).model.window_blocks * 16 < 512'000 / 20);
}

TEST_CASE_METHOD(LongLimit, "a cache that holds one sample's tokens holds all else that it needs") {
  if (GENERATE(false, true)) shape.delta_net = {1, 4, 128, 128, 4};
  shape.window = GENERATE(1, 512, 30'000);
  const ModelSpec model = shape.spec();
  const CacheSizes sizes(config, model, 100);
  const CachePools pools(sizes.scheduling(3008 + 16'000));
  BlockCounts needed = pools.blocks_for(3008);  // An environment may lengthen a prompt.
  needed += pools.blocks_for(16'000);
  CHECK(needed.fits_in(pools.total()));

  const int tokens = sizes.tokens_within(1e8);
  CHECK(sizes.bytes(tokens) <= 1e8);
  CHECK(sizes.bytes(tokens + 16) > 1e8);
}

}  // namespace
}  // namespace sluice
