#pragma once

#include <map>
#include <optional>
#include <vector>

#include "actors/protocol/protocol.h"
#include "rollout/tree_builder.h"

namespace sluice {

// Tracks the model calls that one group's agents make, and gathers the answers in a tree. A call is
// first at a server, then answered, and at last ended by the worker. Its request is kept until it
// is answered, so that another server can take it over without the agent noticing.
class AgentCalls {
 public:
  // With `sorts`, the tree does not depend on the order in which the calls end. Each call's whole
  // prompt is then kept until the episodes have ended.
  AgentCalls(int samples, bool sorts) : episodes_(samples), sorts_(sorts) {}

  void open(const Request& request) { calls_[request.id].request = request; }
  [[nodiscard]] bool is_at_server(RequestId id) const;
  void answer(RequestId id, const Completions& completions);  // The call must be at a server.
  void drop(RequestId id) { calls_.erase(id); }
  void end(const CallEnded& ended);
  void restart_episode(int sample);

  // Returns the requests that a new server must get.
  [[nodiscard]] std::vector<Request> move_to_new_server();
  void heard_from_server() { has_news_ = true; }
  // Returns the state to report to the manager, or nothing if calls are at a server that has not
  // spoken of them since the last report. A lease is running again once no moved call is left.
  [[nodiscard]] std::optional<LeaseState> take_report();

  [[nodiscard]] TextGroup group() const;  // It has no rewards yet.
  [[nodiscard]] std::vector<int> longest_answers() const;

 private:
  struct Call {
    Request request;
    std::optional<Completions> answer;
    bool was_moved = false;
  };
  struct Ended {
    Request request;
    Completions answer;
    int tokens = 0;
    int sample = 0;
  };
  struct Totals {
    int tokens = 0;
    int longest_answer = 0;
    bool is_truncated = false;
  };

  std::map<RequestId, Call> calls_;
  std::vector<Totals> episodes_;
  bool sorts_;
  std::vector<Ended> unsorted_;
  TreeBuilder tree_;
  PrefillCounts prefill_;
  bool has_news_ = false;
};

}  // namespace sluice
