#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/base/number.h"

namespace sluice {

// HTTP as data, so that an actor's logic can use it. http_client.h performs the calls.

using CallId = Number<struct CallKind>;

struct HttpCall {
  std::string path;
  std::optional<std::string> json{};  // To POST. Without it, a GET.
  Duration timeout{};                 // 0 is none.
  bool is_admin = false;              // Whether it needs the administrator's token.
};

struct HttpReply {
  CallId id;
  int status = 0;      // 0 if there was no answer,
  std::string body{};  // and this then says why.
  bool timed_out = false;

  [[nodiscard]] bool ok() const { return status == 200; }
};

class HttpOutbox {
 public:
  using Order = std::pair<CallId, std::optional<HttpCall>>;  // Without a call, it is to hang up.

  CallId send(HttpCall call) {
    return orders_.emplace_back(last_ = last_ + 1, std::move(call)).first;
  }
  void hang_up(CallId id) { orders_.emplace_back(id, std::nullopt); }  // Its reply may come still.
  [[nodiscard]] std::vector<Order> take() { return std::exchange(orders_, {}); }

 private:
  CallId last_;
  std::vector<Order> orders_;
};

}  // namespace sluice
