#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/base/number.h"

namespace sluice {

// HTTP calls and replies as plain data, so that an actor can use HTTP without doing I/O. HttpClient
// (http_client.h) performs the calls.

using CallId = Number<struct CallKind>;

struct HttpCall {
  std::string path;
  std::optional<std::string> json{};  // The body of a POST. A call without a body is a GET.
  Duration timeout{};                 // The time limit, or zero for no limit.
  bool is_admin = false;              // Whether the call needs the administrator's token.
};

struct HttpReply {
  CallId id;
  int status = 0;      // The HTTP status, or 0 if there was no answer.
  std::string body{};  // The response body, or the reason why there was no answer.
  bool timed_out = false;

  [[nodiscard]] bool ok() const { return status == 200; }
};

// Collects the calls that an actor wants started or cancelled.
class HttpOutbox {
 public:
  // An order without a call cancels the call that has its id.
  using Order = std::pair<CallId, std::optional<HttpCall>>;

  CallId send(HttpCall call) {
    return orders_.emplace_back(last_ = last_ + 1, std::move(call)).first;
  }
  // Cancels a call. The call's reply may still arrive.
  void hang_up(CallId id) { orders_.emplace_back(id, std::nullopt); }
  [[nodiscard]] std::vector<Order> take() { return std::exchange(orders_, {}); }

 private:
  CallId last_;
  std::vector<Order> orders_;
};

}  // namespace sluice
