// Checks and releases external SGLang servers, and runs the remote generation actor that drives
// each server.

#include "cli/process/sglang_actor.h"

#include <cstdlib>

#include "actors/generation/remote_generation.h"
#include "cli/process/console.h"
#include "generation/remote/weight_disk_cache.h"
#include "model/spec/families/families.h"
#include "model/spec/model_spec.h"
#include "runtime/base/errors.h"
#include "runtime/http/http_client.h"

namespace sluice {
namespace {

HttpClient::BearerTokens api_keys() {
  const auto value_of = [](const char* name) {
    const char* key = std::getenv(name);
    return key != nullptr ? key : "";
  };
  return {value_of("SGLANG_API_KEY"), value_of("SGLANG_ADMIN_API_KEY")};
}

// Makes one call and waits for the reply. `meanwhile` is called during the wait, and may throw.
HttpReply ask(const std::string& url, const HttpCall& call,
              const std::function<void()>& meanwhile) {
  HttpClient client(url, api_keys());
  client.perform({{CallId(), call}});
  while (!is_readable_within(kTick, client.descriptor())) meanwhile();
  return client.take_replies().at(0);
}

}  // namespace

void check_sglang_servers(const Config& config, StopRequests& stop) {
  for (const std::string& url : config.sglang) {
    const auto ask_with_key = [&](const HttpCall& call) {
      HttpReply reply = ask(url, call, [&] { stop.pause({}); });
      sglang::check_key_was_taken(reply, url);
      return reply;
    };
    const HttpReply reply = ask_with_key(sglang::describe_model(config.deadlines.heartbeat));
    if (sglang::label_in(reply)) {
      ask_with_key(sglang::try_admin_key(config.deadlines.heartbeat));
      continue;
    }
    throw UserError("generation.sglang: {}/model_info: {}. {}", url,
                    sglang::describe_failure(reply),
                    reply.status == 0 ? "Start the server first, and wait until it is ready"
                                      : "Give the address of an SGLang server itself, with no /v1");
  }
}

void release_sglang_servers(const Config& config, StopRequests& stop) try {
  const auto unless_hurried = [&] {
    if (stop.poll_at_once()) throw Interrupted(Ending::kSignalled);
  };
  for (const std::string& url : config.sglang) {
    const HttpReply reply =
        ask(url, sglang::continue_generation(config.deadlines.heartbeat), unless_hurried);
    if (reply.ok()) {
      ask(url, sglang::settle(config.deadlines.broadcast), unless_hurried);
    } else {
      print_error(
          fmt::format("warning: {} may be left paused: {}", url, sglang::describe_failure(reply)));
    }
  }
} catch (const Interrupted&) {
  print_error("warning: the SGLang servers may be left paused");
}

void run_remote_generation(const ActorHost& host) {
  const Config& config = host.config;
  const std::string& url = config.sglang.at(index_of(host.name));
  const ModelSpec model = read_model_spec(host.folder.base());
  WeightDiskCache disk_cache(
      {fs::absolute(TrialFolder(host.inputs.host.trial_folder).disk_cache()), host.name,
       host.folder.base() / "config.json", Layout(model),
       config.model.dtype == Precision::kBfloat16 ? StoredType::kBfloat16 : StoredType::kFloat32,
       host.route()});
  HttpClient client(url, api_keys());
  RemoteGeneration generation({url, host.inputs.launch, config.deadlines}, limits_of(host, model),
                              config.sampling.group_size, host.origin.recovery);
  // The checks are registered in this order so that the work that a reply or a job enables starts
  // in the same turn.
  host.run(generation, kSupervisor, [&](auto& loop) {
    loop.watch(client.descriptor(), [&](Instant now, Outbox& out) {
      for (const HttpReply& reply : client.take_replies()) generation.finished(reply, now, out);
    });
    loop.compute_with(disk_cache);
    loop.watch(client.descriptor(),
               [&](Instant, Outbox&) { client.perform(generation.next_calls()); });
  });
}

}  // namespace sluice
