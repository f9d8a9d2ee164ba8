#pragma once

#include <memory>

#include "runtime/http/http.h"

namespace sluice {

// Any number of calls at once to one server, on a thread of its own. It uses no proxy.
class HttpClient {
 public:
  struct BearerTokens {  // Either may be empty.
    std::string user;
    std::string admin;
  };

  HttpClient(const std::string& url, const BearerTokens& tokens);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  void perform(std::vector<HttpOutbox::Order> orders);
  [[nodiscard]] int descriptor() const;  // Can be read once there are replies.
  [[nodiscard]] std::vector<HttpReply> take_replies();

 private:
  class Transfers;

  std::unique_ptr<Transfers> transfers_;
};

}  // namespace sluice
