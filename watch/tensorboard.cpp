// Writes TensorBoard event files directly, with a minimal encoder for protocol buffers and
// TFRecords.

#include "watch/tensorboard.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <cmath>

#include "runtime/base/errors.h"
#include "trial/rows.h"

namespace sluice {
namespace {

constexpr auto kOurs = ".sluice";

// These numbers come from TensorBoard's event.proto and summary.proto.
constexpr int kWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kFileVersion = 3;
constexpr int kSummary = 5;
constexpr int kSessionLog = 7;
constexpr int kStatus = 1;
constexpr int kStart = 1;
constexpr int kValue = 1;
constexpr int kTag = 1;
constexpr int kSimpleValue = 2;

template <class T>
std::string raw(T value) {
  return {std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

// These functions encode protocol buffer fields. A key is the field's number times 8, plus its wire
// type.
std::string whole(int field, std::int64_t value) { return varint(field * 8) + varint(value); }
std::string real(int field, double value) { return varint((field * 8) + 1) + raw(value); }
std::string real(int field, float value) { return varint((field * 8) + 5) + raw(value); }
std::string nested(int field, const std::string& bytes) {
  return varint((field * 8) + 2) + varint(bytes.size()) + bytes;
}

std::string masked_crc(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    // The constant is the CRC-32C polynomial.
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
  }
  return raw(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string event(double time, Step step, const std::string& content) {
  return real(kWallTime, time) + whole(kEventStep, step.value) + content;
}

std::string summary(Series series, const Metrics& metrics) {
  std::string values;
  for (const auto& [name, value] : metrics) {
    if (!std::isfinite(value)) continue;
    values += nested(kValue, nested(kTag, fmt::format("{}/{}", name_of(series), name)) +
                                 real(kSimpleValue, static_cast<float>(value)));
  }
  return nested(kSummary, values);
}

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

// Rows have no timestamps, so existing rows are dated back from now by their `step_time`.
void TensorBoardLogger::start_over() {
  fs::create_directory(folder_.tensorboard());
  for (const fs::path& old : fs::directory_iterator(folder_.tensorboard())) {
    // Old files are emptied and not removed, because a running TensorBoard never gets past a
    // missing file.
    if (old.extension() == kOurs) fs::resize_file(old, 0);
  }
  const double now = unix_time();
  file_.emplace(folder_.tensorboard() / fmt::format("events.out.tfevents.{:.6f}{}", now, kOurs),
                O_WRONLY | O_CREAT | O_EXCL);
  write(event(now, {}, nested(kFileVersion, "brain.Event:2")));
  // This event makes a running TensorBoard forget what it read from the earlier file.
  write(event(now, {}, nested(kSessionLog, whole(kStatus, kStart))));

  std::map<Step, double> elapsed{{Step{}, 0}};
  double total = 0;
  for_each_row(folder_.metrics(), [&](Step step, const nlohmann::json& row) {
    elapsed[step] = total += metrics_in(row)["step_time"];
  });
  for (const Series series : kAllSeries) {
    for_each_row(file_of(series, folder_), [&](Step step, const nlohmann::json& row) {
      write(event(now - total + elapsed[step], step, summary(series, metrics_in(row))));
    });
  }
}

void TensorBoardLogger::add(Series series, Step step, const Metrics& metrics) {
  write(event(unix_time(), step, summary(series, metrics)));
}

// Writes the event as a TFRecord.
void TensorBoardLogger::write(const std::string& event) const {
  INVARIANT(file_.has_value());
  const std::string length = raw(std::uint64_t{event.size()});
  file_->write(length + masked_crc(length) + event + masked_crc(event));
}

}  // namespace sluice
