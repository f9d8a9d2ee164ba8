// Implements service discovery through Redis. A trial's listing is the one entry that maps its name
// to its launcher's address, and a DiscoveryStore reads and writes one listing. Here the listing is
// a Redis key, which expires unless the launcher renews it.

#include "runtime/network/redis_listing.h"

#include <hiredis/hiredis.h>

#include <cstdlib>
#include <regex>
#include <vector>

#include "runtime/base/errors.h"
#include "runtime/network/interfaces.h"

namespace sluice {
namespace {

// Each call opens its own connection, so a restart of the server leaves no stale connection.
class RedisListing final : public DiscoveryStore {
 public:
  RedisListing(HostAndPort server, std::string database, std::string key)
      : server_(std::move(server)), database_(std::move(database)), key_(std::move(key)) {}

  void renew(const std::string& address) override {
    call({"SET", key_, address, "EX", std::to_string(kLifetime / std::chrono::seconds(1))});
  }
  void withdraw() override { call({"DEL", key_}); }
  std::optional<std::string> look_up() override { return call({"GET", key_}); }

 private:
  using Words = std::vector<std::string>;

  std::optional<std::string> call(const Words& command) {
    constexpr timeval kTimeout{2, 0};
    const std::unique_ptr<redisContext, void (*)(redisContext*)> connection(
        redisConnectWithTimeout(server_.host.c_str(), server_.port, kTimeout), redisFree);
    if (!connection) throw std::bad_alloc();
    if (connection->err != 0) fail(connection->errstr);
    redisSetTimeout(connection.get(), kTimeout);
    if (const char* password = std::getenv("SLUICE_REDIS_PASSWORD")) {
      run(*connection, {"AUTH", password});
    }
    if (!database_.empty()) run(*connection, {"SELECT", database_});
    return run(*connection, command);
  }

  std::optional<std::string> run(redisContext& connection, const Words& command) const {
    std::vector<const char*> words;
    for (const std::string& word : command) words.push_back(word.c_str());
    const std::unique_ptr<redisReply, void (*)(void*)> reply(
        static_cast<redisReply*>(
            redisCommandArgv(&connection, static_cast<int>(words.size()), words.data(), nullptr)),
        freeReplyObject);
    if (!reply) fail(connection.errstr);
    if (reply->type == REDIS_REPLY_ERROR) fail(reply->str);
    if (reply->type != REDIS_REPLY_STRING) return std::nullopt;
    return std::string(reply->str, reply->len);
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw std::runtime_error(
        fmt::format("Redis at {}:{}: {}{}", server_.host, server_.port, cause,
                    cause.starts_with("NOAUTH") ? " Set SLUICE_REDIS_PASSWORD" : ""));
  }

  HostAndPort server_;
  std::string database_;
  std::string key_;
};

}  // namespace

std::unique_ptr<DiscoveryStore> listing_in_redis(const std::string& url, std::string key) {
  constexpr int kUsualPort = 6379;
  static const std::regex form(R"(redis://([^/@]+)(?:/(\d{0,4}))?)");
  std::smatch parts;
  if (url.size() > 300 || !std::regex_match(url, parts, form)) {
    throw UserError(
        "expected a folder or redis://HOST[:PORT][/DB]. A password goes in SLUICE_REDIS_PASSWORD");
  }
  HostAndPort server = split_address(parts[1]);
  if (server.port == 0) server.port = kUsualPort;
  return std::make_unique<RedisListing>(std::move(server), parts[2], std::move(key));
}

}  // namespace sluice
