// Implements an actor's sockets: one inbox, and an outgoing queue for each address that it sends
// to.

#include "runtime/actor/mailbox.h"

#include <utility>

namespace sluice {

Mailbox::Mailbox(const std::string& name, Directory directory)
    : directory_(std::move(directory)),
      changes_(directory_.changes()),
      inbox_(context_, zmq::socket_type::pull) {
  inbox_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  bind_for_this_user(inbox_, directory_.address_of(name));
}

bool Mailbox::knows(const std::string& name) {
  return known_.contains(name) || (directory_.find(name) && known_.insert(name).second);
}

// If the directory has changed, looks up every addressee again and drops the queues to addresses
// that are no longer in use.
void Mailbox::follow_moves() {
  if (const std::int64_t size = changes_.size(); std::exchange(changes_seen_, size) == size) return;
  std::set<std::string> in_use;
  for (auto& [name, entry] : entries_) {
    entry = directory_.find(name);
    if (entry) in_use.insert(entry->address);
  }
  std::erase_if(queues_, [&](const auto& queue) { return !in_use.contains(queue.first); });
}

void Mailbox::send(const std::string& to, Packet packet) {
  const std::optional<Directory::Entry>& entry = entry_of(to);
  if (!entry) return;
  zmq::socket_t& queue = queues_[entry->address];
  if (!queue) {
    queue = unbounded_queue(context_);
    connect_once_there(queue, entry->address);
  }
  // The relay needs the addressee's name in order to forward the packet to another host.
  if (entry->relayed) packet.insert(packet.begin(), frame_of(to));
  send_packet(queue, packet);
}

const std::optional<Directory::Entry>& Mailbox::entry_of(const std::string& name) {
  const auto [place, is_new] = entries_.try_emplace(name);
  if (is_new) place->second = directory_.find(name);
  return place->second;
}

}  // namespace sluice
