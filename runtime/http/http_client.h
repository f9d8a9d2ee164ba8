#pragma once

#include <memory>

#include "runtime/http/http.h"

namespace sluice {

// Runs any number of concurrent HTTP calls to one server, on a thread of its own. The client uses
// no proxy.
class HttpClient {
 public:
  struct BearerTokens {  // Either token may be empty.
    std::string user;
    std::string admin;
  };

  HttpClient(const std::string& url, const BearerTokens& tokens);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  void perform(std::vector<HttpOutbox::Order> orders);
  // The descriptor becomes readable when replies are waiting.
  [[nodiscard]] int descriptor() const;
  [[nodiscard]] std::vector<HttpReply> take_replies();

 private:
  class Transfers;

  std::unique_ptr<Transfers> transfers_;
};

}  // namespace sluice
