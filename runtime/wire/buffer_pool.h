#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace sluice {

// A pool of large buffers of one size, which are reused instead of freed. The pool grows only when
// every buffer is borrowed.
class BufferPool {
 public:
  using Buffer = std::shared_ptr<char>;

  BufferPool(std::function<Buffer()> allocate, int at_the_start);

  // The buffer returns to the pool when its last copy is destroyed, on any thread.
  [[nodiscard]] Buffer borrow();

 private:
  // The buffers that are free. Borrowed buffers share this list, so they may outlive the pool.
  struct FreeList {
    std::mutex mutex;
    std::vector<Buffer> buffers;
  };

  std::function<Buffer()> allocate_;
  std::shared_ptr<FreeList> free_list_ = std::make_shared<FreeList>();
};

BufferPool::Buffer host_buffer(std::size_t bytes);
BufferPool host_pool_of(std::size_t bytes);

}  // namespace sluice
