#include "rollout/control/child_environments.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "runtime/base/errors.h"
#include "runtime/config/options.h"

namespace sluice {
namespace {

constexpr std::int64_t kHeaderBytes = sizeof(std::int64_t);

template <class T>
std::string request_for(char kind, std::span<const T> values) {
  return kind + std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

// Returns an answer's size, which is negative if the answer is an error's text.
std::int64_t size_in(std::string_view header) {
  std::int64_t size = 0;
  std::memcpy(&size, header.data(), kHeaderBytes);
  return size;
}

}  // namespace

ChildEnvironments::ChildEnvironments(const Command& command, const Limits& limits)
    : ChildEnvironments(command, limits, connected_sockets()) {
  ask(command.input, limits.start, "deadlines.startup");
}

ChildEnvironments::ChildEnvironments(const Command& command, const Limits& limits,
                                     std::pair<File, File> ends)
    : limits_(limits),
      socket_(std::move(ends.first)),
      child_(command, ends.second, ends.second, File::adopt(::dup(STDERR_FILENO), "the log")),
      rows_(limits.values) {}

std::span<const float> ChildEnvironments::reset(std::int64_t seed) {
  return as_rows(
      ask(request_for<std::int64_t>('r', {&seed, 1}), limits_.start, "deadlines.startup"));
}

std::span<const float> ChildEnvironments::step(std::span<const float> actions) {
  return as_rows(ask(request_for('s', actions), limits_.step, "control.step_timeout"));
}

std::string_view ChildEnvironments::first_answer(std::string_view output, const char* key) {
  const std::int64_t size = output.size() < kHeaderBytes ? 0 : size_in(output);
  if (size != std::ssize(output) - kHeaderBytes && size != kHeaderBytes - std::ssize(output))
    throw UserError("{}: its process did not describe an environment, but wrote '{:.60}'", key,
                    output);
  if (size < 0) throw UserError("{}: {}", key, output.substr(kHeaderBytes));
  return output.substr(kHeaderBytes);
}

// If the child is gone, the send fails silently and the receive reports why.
std::string ChildEnvironments::ask(std::string_view request, Duration time, const char* key) {
  const Instant deadline = std::chrono::steady_clock::now() + time;
  ::send(socket_.descriptor(), request.data(), request.size(), MSG_NOSIGNAL);
  const auto receive = [&](std::int64_t count) {
    std::string bytes(count, '\0');
    for (std::span<char> rest = bytes; !rest.empty();) {
      if (!is_readable_within(std::max(Duration(), deadline - std::chrono::steady_clock::now()),
                              socket_)) {
        throw std::runtime_error(
            fmt::format("its environment did not answer within {} ({})", duration_text(time), key));
      }
      const ssize_t read = ::read(socket_.descriptor(), rest.data(), rest.size());
      if (read <= 0) {
        child_.ends_within(std::chrono::seconds(1));
        throw std::runtime_error("its environment's process " +
                                 child_.ending().value_or("hung up"));
      }
      rest = rest.subspan(read);
    }
    return bytes;
  };
  const std::int64_t size = size_in(receive(kHeaderBytes));
  if (size < 0) throw std::runtime_error("its environment failed: " + receive(-size));
  return receive(size);
}

std::span<const float> ChildEnvironments::as_rows(std::string_view answer) {
  if (answer.size() != std::span(rows_).size_bytes()) {
    throw UserError("the environment's observations are not of the size that they had at launch");
  }
  std::memcpy(rows_.data(), answer.data(), answer.size());
  return rows_;
}

}  // namespace sluice
