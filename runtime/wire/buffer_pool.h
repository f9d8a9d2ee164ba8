#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace sluice {

// Large buffers of one size, which are used again and not freed. It grows only when all are lent.
class BufferPool {
 public:
  using Buffer = std::shared_ptr<char>;

  BufferPool(std::function<Buffer()> allocate, int at_the_start);

  // It comes back when its last copy goes, on whatever thread.
  [[nodiscard]] Buffer borrow();

 private:
  struct DiskCache {
    std::mutex mutex;
    std::vector<Buffer> buffers;
  };

  std::function<Buffer()> allocate_;
  std::shared_ptr<DiskCache> disk_cache_ = std::make_shared<DiskCache>();
};

BufferPool::Buffer host_buffer(std::size_t bytes);
BufferPool host_pool_of(std::size_t bytes);

}  // namespace sluice
