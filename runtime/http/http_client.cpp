// Implements HttpClient with libcurl's multi interface.

#include "runtime/http/http_client.h"

#include <curl/curl.h>
#include <sys/eventfd.h>

#include <map>
#include <mutex>
#include <thread>

#include "runtime/os/files.h"

namespace sluice {
namespace {

std::size_t append_to_body(char* bytes, std::size_t /*one*/, std::size_t count, void* to) {
  constexpr std::size_t kMaxBody = 64 << 20;
  std::string& body = *static_cast<std::string*>(to);
  body.append(bytes, count);
  return body.size() <= kMaxBody ? count : 0;  // Returning 0 makes libcurl fail the call.
}

std::shared_ptr<curl_slist> headers_with(const std::string& token) {
  curl_slist* headers = curl_slist_append(nullptr, "Content-Type: application/json");
  curl_slist_append(headers, "Expect:");  // "Expect: 100-continue" would cost a round trip.
  if (!token.empty()) curl_slist_append(headers, ("Authorization: Bearer " + token).c_str());
  return {headers, curl_slist_free_all};
}

}  // namespace

class HttpClient::Transfers {
 public:
  Transfers(std::string url, const BearerTokens& tokens)
      : url_(std::move(url)),
        headers_(headers_with(tokens.user)),
        admin_headers_(headers_with(tokens.admin)) {
    thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
  }

  void perform(std::vector<HttpOutbox::Order> orders) {
    if (orders.empty()) return;
    const std::scoped_lock lock(mutex_);
    std::ranges::move(orders, std::back_inserter(orders_));
    curl_multi_wakeup(multi_.get());
  }

  [[nodiscard]] int descriptor() const { return news_.descriptor(); }

  std::vector<HttpReply> take_replies() {
    const std::scoped_lock lock(mutex_);
    eventfd_t count = 0;
    ::eventfd_read(descriptor(), &count);
    return std::exchange(replies_, {});
  }

 private:
  struct Transfer {
    HttpReply reply;
    std::shared_ptr<CURL> handle;
  };

  void serve(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_.get()); });
    while (!stop.stop_requested()) {
      for (const auto& [id, call] : take_orders()) {
        if (call) {
          start(id, *call);
        } else {
          running_.erase(id);
        }
      }
      int count = 0;
      curl_multi_perform(multi_.get(), &count);
      while (const CURLMsg* news = curl_multi_info_read(multi_.get(), &count))
        end(news->easy_handle, news->data.result);
      curl_multi_poll(multi_.get(), nullptr, 0, INT32_MAX, nullptr);
    }
  }

  std::vector<HttpOutbox::Order> take_orders() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(orders_, {});
  }

  void start(CallId id, const HttpCall& call) {
    CURL* handle = curl_easy_init();
    Transfer& transfer = running_[id];
    transfer.reply.id = id;
    transfer.handle.reset(handle, [this](CURL* ended) {
      curl_multi_remove_handle(multi_.get(), ended);
      curl_easy_cleanup(ended);
    });
    curl_easy_setopt(handle, CURLOPT_URL, (url_ + call.path).c_str());
    if (call.json) curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, call.json->c_str());
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, (call.is_admin ? admin_headers_ : headers_).get());
    curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, call.timeout / std::chrono::milliseconds(1));
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, append_to_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer.reply.body);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, &transfer.reply);
    curl_multi_add_handle(multi_.get(), handle);
  }

  void end(CURL* handle, CURLcode result) {
    void* own = nullptr;
    long status = 0;
    curl_easy_getinfo(handle, CURLINFO_PRIVATE, &own);
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    HttpReply reply = std::move(*static_cast<HttpReply*>(own));
    reply.status = static_cast<int>(status);
    if (result != CURLE_OK)
      reply = {reply.id, 0, curl_easy_strerror(result), result == CURLE_OPERATION_TIMEDOUT};
    running_.erase(reply.id);
    const std::scoped_lock lock(mutex_);
    replies_.push_back(std::move(reply));
    ::eventfd_write(descriptor(), 1);
  }

  std::string url_;
  std::shared_ptr<curl_slist> headers_;
  std::shared_ptr<curl_slist> admin_headers_;
  std::shared_ptr<CURLM> multi_{curl_multi_init(), curl_multi_cleanup};
  std::map<CallId, Transfer> running_;  // Only the transfer thread uses this map.
  File news_ = File::event_counter();
  std::mutex mutex_;  // Guards orders_ and replies_.
  std::vector<HttpOutbox::Order> orders_;
  std::vector<HttpReply> replies_;
  std::jthread thread_;
};

HttpClient::HttpClient(const std::string& url, const BearerTokens& tokens)
    : transfers_(std::make_unique<Transfers>(url, tokens)) {}

HttpClient::~HttpClient() = default;

void HttpClient::perform(std::vector<HttpOutbox::Order> orders) {
  transfers_->perform(std::move(orders));
}
int HttpClient::descriptor() const { return transfers_->descriptor(); }
std::vector<HttpReply> HttpClient::take_replies() { return transfers_->take_replies(); }

}  // namespace sluice
