#include "transfer/publisher.h"

#include <map>
#include <random>
#include <set>

#include "tests/support/groups.h"
#include "tests/support/tensor_catch.h"

namespace sluice {
namespace {

constexpr std::size_t kWeightBytes = 5000;

std::vector<char> version_of(int number) {
  return std::vector(kWeightBytes, static_cast<char>(number));
}

SharedHandle publish(Publisher& publisher, int version) {
  const std::vector<char> weights = version_of(version);
  return publisher
      .publish([&](const auto& sink) {
        sink(std::span(weights).first(100));
        sink(std::span(weights).subspan(100));
      })
      .handle;
}

TEST_CASE("a server that keeps up is served from two memories, each version by its own name") {
  Publisher publisher({}, /*on_gpu=*/false, kWeightBytes, 1);
  std::set<std::int64_t> memories;
  std::set<std::string> names;
  Frame served;
  for (int version = 0; version < 10; ++version) {
    const SharedHandle handle = publish(publisher, version);
    served = present(map_publication(handle));
    CHECK((values_of(served) == version_of(version)));
    memories.insert(handle.inode);
    names.insert(stream_name(handle));
  }
  CHECK(memories.size() == 2);
  CHECK(names.size() == 10);
}

TEST_CASE("weights never change under servers that keep them for any time") {
  std::mt19937 random(GENERATE(1, 2, 3));
  Publisher publisher({}, /*on_gpu=*/false, kWeightBytes, 1);
  std::vector<SharedHandle> earlier;
  std::map<int, Frame> kept;
  std::set<std::int64_t> memories;
  for (int version = 0; version < 100; ++version) {
    const SharedHandle handle = publish(publisher, version);
    if (random() % 4 > 0) kept[version] = present(map_publication(handle));
    for (const auto& [number, bytes] : kept) REQUIRE((values_of(bytes) == version_of(number)));
    for (const SharedHandle& stale : earlier) REQUIRE_FALSE(map_publication(stale));
    earlier.push_back(handle);
    memories.insert(handle.inode);
    std::erase_if(kept, [&](const auto& /*each*/) { return random() % 2 == 0; });
  }
  CHECK((memories.size() > 2 && memories.size() < 50));
}

}  // namespace
}  // namespace sluice
