// Finds the address and key of a running trial's control endpoint, and sends requests to it.

#include "cli/trials/contact.h"

#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"
#include "runtime/network/calls.h"
#include "runtime/network/discovery.h"
#include "runtime/network/interfaces.h"

namespace sluice {
namespace {

std::string as_endpoint(const std::string& address) {
  if (address.starts_with("ipc://")) return address;
  const std::string bare = tcp_part_of(address).value_or(address);
  if (split_address(bare).port == 0) throw UserError("--join {}: add the port, as HOST:PORT", bare);
  return "tcp://" + bare;
}

}  // namespace

std::string Contact::host() const {
  const std::optional<std::string> place = tcp_part_of(address);
  return place ? split_address(*place).host : "";
}

EndpointMessage Contact::ask(const EndpointMessage& question, Duration deadline) const try {
  Network network({"", key_file});
  Caller caller(network, address);
  caller.send(Codec<EndpointMessage>::encode({{}, question}));
  EndpointMessage answer = Codec<EndpointMessage>::decode(caller.receive(deadline)).message;
  const auto* refused = std::get_if<Refused>(&answer);
  if (refused == nullptr) return answer;
  if (refused->for_now) throw NoAnswer(refused->reason);
  throw UserError("{}", refused->reason);
} catch (const KeyRefused& error) {
  throw UserError("{}. Is {} the trial's key?", error.what(), key_file);
}

std::optional<Contact> find_contact(const TrialLocator& trial) {
  const TrialFolder named(runs_folder() / trial.trial);
  const TrialFolder folder = fs::exists(named.root()) ? named : TrialFolder(trial.trial);
  std::optional<std::string> address;
  if (!trial.address.empty()) {
    address = as_endpoint(trial.address);
  } else {
    address = listing_in_file(folder.address())->look_up();
    if (!address && !trial.discovery.empty()) {
      address = listing_in(trial.discovery, trial.trial)->look_up();
    }
  }
  if (!address) return std::nullopt;
  if (!tcp_part_of(*address)) return Contact{*address, ""};
  if (!trial.key_file.empty()) return Contact{*address, fs::absolute(trial.key_file)};
  if (trial.trial.empty() || !fs::exists(folder.live_key())) {
    throw UserError(
        "the trial at {} needs its key. Copy the file `key` from its folder, and name it with "
        "--key-file",
        *address);
  }
  return Contact{*address, fs::canonical(folder.live_key())};
}

}  // namespace sluice
