#pragma once

#include <cuda_runtime_api.h>

#include <memory>

namespace sluice::gpu {

// On failure, throws "CUDA cannot <action>: ...", or std::bad_alloc if memory ran out.
void check(cudaError_t result, const char* action);

// A CUDA stream that runs concurrently with the default stream.
class SideStream {
 public:
  SideStream();

  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  // Makes later work on this stream wait for what the default stream has queued so far.
  void follow_queued_work() const;
  // Returns an event that completes with the work that this stream has queued so far.
  [[nodiscard]] std::shared_ptr<CUevent_st> record() const;

 private:
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace sluice::gpu
