// Implements the HTTP endpoint from which Prometheus scrapes a running trial's metrics and status.

#include "watch/prometheus.h"

#include <fmt/format.h>
#include <httplib.h>

#include <cmath>
#include <future>
#include <mutex>

#include "actors/protocol/names.h"
#include "runtime/base/errors.h"
#include "runtime/network/interfaces.h"
#include "runtime/os/text.h"
#include "trial/rows.h"

namespace sluice {
namespace {

using Labels = std::initializer_list<std::pair<const char*, std::string_view>>;

// Builds a page in Prometheus's text format. A name that a user chose is always a label's value,
// and never a metric's name.
class Exposition {
 public:
  explicit Exposition(Labels common_labels) : common_labels_(joined(common_labels).substr(1)) {}

  Exposition& metric(const std::string& name, const char* help) {
    name_ = "sluice_" + name;
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }

  void add(auto value, Labels labels = {}) {
    if (std::isfinite(value))
      text_ += fmt::format("{}{{{}{}}} {}\n", name_, common_labels_, joined(labels), value);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static std::string joined(Labels labels) {
    std::string text;
    for (const auto& [name, value] : labels) {
      text += fmt::format(",{}=\"", name);
      for (const char c : printable(value)) {
        if (c == '\\' || c == '"' || c == '\n') text += '\\';
        text += c == '\n' ? 'n' : c;
      }
      text += '"';
    }
    return text;
  }

  std::string common_labels_;
  std::string name_;
  std::string text_;
};

void add_status(const Status& status, Exposition& out) {
  out.metric("waiting_seconds", "How long the trial has waited, and for whom.")
      .add(status.wait.seconds, {{"holder", status.wait.holder}});
  out.metric("leases", "Groups in flight.");
  for (const auto& [state, count] : status.leases.by_state()) out.add(count, {{"state", state}});
  out.metric("actor_up", "1 while an actor is running or draining.");
  for (const ActorView& actor : status.actors) {
    out.add(actor.health == Health::kRunning || actor.health == Health::kDraining ? 1 : 0,
            {{"actor", actor.name}, {"role", name_of(role_of(actor.name))}});
  }
  out.metric("actor_restarts_total", "How often this launch has replaced an actor.");
  for (const ActorView& actor : status.actors)
    out.add(actor.restarts, {{"actor", actor.name}, {"role", name_of(role_of(actor.name))}});
}

class Endpoint final : public Logger {
 public:
  Endpoint(const LogOptions& options, TrialFolder folder, Step last_step, const PrintFn& say)
      : folder_(std::move(folder)), last_step_(last_step) {
    server_.Get("/metrics", [this, token = options.prometheus_token()](
                                const httplib::Request& request, httplib::Response& response) {
      if (token.empty() || request.get_header_value("Authorization") == "Bearer " + token)
        return response.set_content(text(), "text/plain; version=0.0.4; charset=utf-8");
      response.status = 401;
    });
    // httplib's default socket options would let two trials share a port.
    server_.set_socket_options([](int socket) {
      const int on = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    server_.set_keep_alive_max_count(1)
        .set_keep_alive_timeout(1)
        .set_read_timeout(1)
        .set_payload_max_length(0);
    auto [host, port] = split_address(options.prometheus);
    const bool bound =
        port == 0 ? (port = server_.bind_to_any_port(host)) > 0 : server_.bind_to_port(host, port);
    if (!bound) throw_errno("listen at " + options.prometheus);
    serving_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
    say(fmt::format("Metrics are at http://{}:{}/metrics", host, port));
  }

  // stop() is repeated, because a server that has not started yet ignores it.
  ~Endpoint() override {
    do {
      server_.stop();
    } while (serving_.wait_for(kTick) == std::future_status::timeout);
  }

  void start_over() override {
    for (const Series series : kAllSeries) {
      std::pair<Step, nlohmann::json> last;
      for_each_row(file_of(series, folder_),
                   [&](Step step, const auto& row) { last = {step, row}; });
      add(series, last.first, metrics_in(last.second));
    }
  }

  void add(Series series, Step step, const Metrics& metrics) override {
    const std::scoped_lock lock(mutex_);
    latest_[series] = {step, metrics};
  }

  void show(const Status& status) override {
    const std::scoped_lock lock(mutex_);
    status_ = status;
  }

 private:
  std::string text() {
    const std::scoped_lock lock(mutex_);
    const fs::path& root = folder_.root();
    Exposition out({{"experiment", root.parent_path().filename().native()},
                    {"trial", root.filename().native()}});
    out.metric("last_step", "The step at which the trial ends.").add(last_step_.value);
    for (const auto& [series, row] : latest_) {
      const std::string name(name_of(series));
      out.metric(name + "_step", "The step of the newest row.").add(row.step.value);
      out.metric(name, "The newest row's values.");
      for (const auto& [metric, value] : row.metrics) out.add(value, {{"metric", metric}});
    }
    add_status(status_, out);
    return out.text();
  }

  TrialFolder folder_;
  Step last_step_;
  std::mutex mutex_;  // Guards latest_ and status_.
  std::map<Series, EvalRow> latest_;
  Status status_;
  httplib::Server server_;
  std::future<void> serving_;
};

}  // namespace

std::unique_ptr<Logger> prometheus_endpoint(const LogOptions& options, const TrialFolder& folder,
                                            Step last_step, const PrintFn& say) {
  return std::make_unique<Endpoint>(options, folder, last_step, say);
}

}  // namespace sluice
