#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/choice.h"
#include "tests/strict/counts.h"

// The state of the strict device's cards, whose memory is the host's under other addresses. Those
// have the card's number in bits that no real address has, so the host crashes if it reads one.
namespace sluice::strict {

inline constexpr int kMaxCards = 8;

int card_count();               // As many as CUDA_VISIBLE_DEVICES lists, or else one.
std::int64_t card_bytes();      // SLUICE_STRICT_BYTES, or else an H100's.
bool is_broken(Kernel kernel);  // Whether SLUICE_STRICT_BREAK asks for a fault in it.
void check_settings();          // Throws if those two variables make no sense.

int current_card();  // The calling thread's, which is 0 until it chooses another.
void use_card(int card);

void* device_address(void* on_host, int card);
std::optional<int> card_of(const void* address);  // Empty for the host's memory.
void* host_address(const void* address);          // Of either kind of memory.

void check_is_on_current_card(const void* address);

// As host_address, but it throws unless `address` is null or on the calling thread's card.
template <class T>
T* reach(T* address) {
  if (address != nullptr) check_is_on_current_card(address);
  return static_cast<T*>(host_address(address));
}

// A process's allocations fail beyond the card's size. Other processes' are not counted.
[[nodiscard]] bool take_bytes(int card, std::int64_t bytes);
std::int64_t bytes_left(int card);
void return_bytes(int card, std::int64_t bytes);
void poison(void* on_host,
            std::size_t bytes);  // With NaN, since a GPU's new memory holds anything.

void* allocate_pinned(std::size_t bytes);
void free_pinned(void* start);
bool is_pinned(const void* address);

// This throws during a capture, in which nothing may happen that a graph cannot repeat.
void count(std::int64_t Counts::* what, std::int64_t amount = 1);
// A copy that involves the host makes it wait, unless that copy is queued and its memory pinned.
void count_copy(const void* from, const void* to, std::int64_t bytes, bool queued);
Counts counts_so_far();

}  // namespace sluice::strict
