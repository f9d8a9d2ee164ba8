// Drives the child process that reads a trial's files and sends them to Weights & Biases. Any byte
// on the socket tells the child that the files have changed, '!' that the trial has failed, and the
// end of input that it should finish. The child writes back messages for the user.

#include "watch/wandb.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include "runtime/os/log.h"

namespace sluice {

WandbLogger::WandbLogger(const Command& command, const fs::path& log, PrintFn say,
                         std::pair<File, File> ends)
    : log_(log),
      say_(std::move(say)),
      socket_(std::move(ends.first)),
      child_(command, ends.second, ends.second, open_log(log)) {}

void WandbLogger::finish(bool failed, const std::function<bool()>& must_hurry) {
  constexpr int kSeconds = 60;
  if (failed) wake('!');
  ::shutdown(socket_.descriptor(), SHUT_WR);
  for (int second = 0; second < kSeconds; ++second) {
    const bool ended = child_.ends_within(std::chrono::seconds(1));
    listen();
    if (ended || must_hurry()) return;
    if (second == kSeconds / 10) say_("Waiting for W&B to take the last steps.");
  }
  throw std::runtime_error(
      fmt::format("its client did not end within {}s. `wandb sync` sends the rest", kSeconds));
}

// A failed send is harmless: if the socket is full, the child will wake anyway.
void WandbLogger::wake(char news) const {
  ::send(socket_.descriptor(), &news, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void WandbLogger::listen() {
  const std::optional<std::string> ending = child_.ending();
  std::string words(1 << 12, '\0');
  words.resize(
      std::max<ssize_t>(0, ::recv(socket_.descriptor(), words.data(), words.size(), MSG_DONTWAIT)));
  if (words.ends_with('\n')) words.pop_back();
  if (ending && !child_.exited_with(0)) {
    throw std::runtime_error(
        fmt::format("{}. See {}", words.empty() ? "its client " + *ending : words, log_.string()));
  }
  if (!words.empty()) say_(words);
}

}  // namespace sluice
