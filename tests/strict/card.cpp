#include "tests/strict/card.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include "tests/strict/graphs.h"

namespace sluice::strict {
namespace {

constexpr unsigned kCardShift = 52;  // Linux maps nothing this high unless it is asked to.
constexpr std::uintptr_t kAddressBits = (std::uintptr_t{1} << kCardShift) - 1;

struct State {
  std::mutex mutex;
  std::array<std::int64_t, kMaxCards> taken{};
  std::map<const char*, std::size_t> pinned;
  Counts counts;
};

// It is never destroyed, since tensors may be freed after this library's statics are.
State& state() {
  static auto* const all = new State;
  return *all;
}

thread_local int this_threads_card = 0;

}  // namespace

int card_count() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return 1;
  const std::string_view list = visible;
  return list.empty() ? 0 : std::min<int>(kMaxCards, 1 + std::ranges::count(list, ','));
}

std::int64_t card_bytes() {
  static const char* const text = std::getenv("SLUICE_STRICT_BYTES");
  return static_cast<std::int64_t>(text != nullptr ? std::strtod(text, nullptr) : 85e9);
}

bool is_broken(Kernel kernel) {
  static const char* const name = std::getenv("SLUICE_STRICT_BREAK");
  return name != nullptr && name == name_of(kernel);
}

void check_settings() {
  if (card_bytes() <= 0) throw std::runtime_error("SLUICE_STRICT_BYTES must be a number of bytes");
  const char* name = std::getenv("SLUICE_STRICT_BREAK");
  if (name != nullptr && std::ranges::count(kKernelNames, std::string_view(name)) == 0)
    throw std::runtime_error("SLUICE_STRICT_BREAK must be the name of a kernel");
}

int current_card() { return this_threads_card; }

void use_card(int card) {
  if (card < 0 || card >= card_count()) throw std::runtime_error("invalid device ordinal");
  this_threads_card = card;
}

// NOLINTBEGIN(performance-no-int-to-ptr): these addresses are made on purpose.
void* device_address(void* on_host, int card) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(on_host) |
                                 (static_cast<std::uintptr_t>(card + 1) << kCardShift));
}

void* host_address(const void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) & kAddressBits);
}
// NOLINTEND(performance-no-int-to-ptr)

std::optional<int> card_of(const void* address) {
  const auto mark = static_cast<int>(reinterpret_cast<std::uintptr_t>(address) >> kCardShift);
  return mark > 0 ? std::optional(mark - 1) : std::nullopt;
}

void check_is_on_current_card(const void* address) {
  if (card_of(address) == current_card()) return;
  throw std::runtime_error(std::string("an illegal memory access: a GPU was given the memory of ") +
                           (card_of(address) ? "another GPU" : "the host"));
}

bool take_bytes(int card, std::int64_t bytes) {
  const std::scoped_lock lock(state().mutex);
  std::int64_t& taken = state().taken.at(card);
  if (taken + bytes > card_bytes()) return false;
  taken += bytes;
  return true;
}

std::int64_t bytes_left(int card) {
  const std::scoped_lock lock(state().mutex);
  return card_bytes() - state().taken.at(card);
}

void return_bytes(int card, std::int64_t bytes) {
  const std::scoped_lock lock(state().mutex);
  state().taken.at(card) -= bytes;
}

// A KV cache may be larger than the host's memory, as long as little of it is touched.
void poison(void* on_host, std::size_t bytes) {
  std::memset(on_host, 0xFF, std::min<std::size_t>(bytes, 64 << 20));
}

void* allocate_pinned(std::size_t bytes) {
  char* start = new char[bytes];
  const std::scoped_lock lock(state().mutex);
  state().pinned[start] = bytes;
  return start;
}

void free_pinned(void* start) {
  const std::scoped_lock lock(state().mutex);
  state().pinned.erase(static_cast<char*>(start));
  delete[] static_cast<char*>(start);
}

bool is_pinned(const void* address) {
  const std::scoped_lock lock(state().mutex);
  const auto* place = static_cast<const char*>(address);
  const auto after = state().pinned.upper_bound(place);
  if (after == state().pinned.begin()) return false;
  const auto& [start, bytes] = *std::prev(after);
  return place < start + bytes;
}

void count(std::int64_t Counts::* what, std::int64_t amount) {
  if (is_capturing()) throw std::runtime_error("operation not permitted when stream is capturing");
  const std::scoped_lock lock(state().mutex);
  state().counts.*what += amount;
}

void count_copy(const void* from, const void* to, std::int64_t bytes, bool queued) {
  if (card_of(from) && card_of(to)) {
    count(&Counts::launches);
  } else {
    count(card_of(to) ? &Counts::bytes_to_device : &Counts::bytes_to_host, bytes);
    if (!is_pinned(card_of(to) ? from : to)) {
      count(&Counts::pageable_bytes, bytes);
      queued = false;
    }
  }
  if (!queued) count(&Counts::waits);
}

Counts counts_so_far() {
  const std::scoped_lock lock(state().mutex);
  return state().counts;
}

}  // namespace sluice::strict
