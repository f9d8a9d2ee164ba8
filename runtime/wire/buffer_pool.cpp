// Implements a pool of reusable buffers. A borrowed buffer returns to the pool when its last copy
// is destroyed, which may be after the pool itself has gone.

#include "runtime/wire/buffer_pool.h"

#include <algorithm>
#include <iterator>

namespace sluice {

BufferPool::BufferPool(std::function<Buffer()> allocate, int at_the_start)
    : allocate_(std::move(allocate)) {
  std::generate_n(std::back_inserter(free_list_->buffers), at_the_start, allocate_);
}

BufferPool::Buffer BufferPool::borrow() {
  const std::scoped_lock lock(free_list_->mutex);
  if (free_list_->buffers.empty()) free_list_->buffers.push_back(allocate_());
  const Buffer buffer = std::move(free_list_->buffers.back());
  free_list_->buffers.pop_back();
  return {buffer.get(), [free_list = free_list_, buffer](char* /*start*/) {
            const std::scoped_lock returning(free_list->mutex);
            free_list->buffers.push_back(buffer);
          }};
}

BufferPool::Buffer host_buffer(std::size_t bytes) {
  const auto buffer = std::make_shared<std::vector<char>>(bytes);
  return {buffer, buffer->data()};
}

BufferPool host_pool_of(std::size_t bytes) {
  return {[bytes] { return host_buffer(bytes); }, 0};
}

}  // namespace sluice
