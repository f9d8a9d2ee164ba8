#include "runtime/wire/buffer_pool.h"

#include <algorithm>
#include <iterator>

namespace sluice {

BufferPool::BufferPool(std::function<Buffer()> allocate, int at_the_start)
    : allocate_(std::move(allocate)) {
  std::generate_n(std::back_inserter(disk_cache_->buffers), at_the_start, allocate_);
}

BufferPool::Buffer BufferPool::borrow() {
  const std::scoped_lock lock(disk_cache_->mutex);
  if (disk_cache_->buffers.empty()) disk_cache_->buffers.push_back(allocate_());
  const Buffer buffer = std::move(disk_cache_->buffers.back());
  disk_cache_->buffers.pop_back();
  return {buffer.get(), [disk_cache = disk_cache_, buffer](char* /*start*/) {
            const std::scoped_lock returning(disk_cache->mutex);
            disk_cache->buffers.push_back(buffer);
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
