// What LibTorch needs to have tensors on the strict device: memory, views and copies.

#include "tests/strict/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

#include <cstring>
#include <map>
#include <mutex>

#include "tests/strict/card.h"
#include "tests/strict/graphs.h"

namespace sluice::strict {
namespace {

constexpr auto kType = c10::DeviceType::PrivateUse1;

at::Device device_of(int card) { return {kType, static_cast<c10::DeviceIndex>(card)}; }

class Allocator final : public c10::DeviceAllocator {
 public:
  static Allocator& get() {
    static auto* const only = new Allocator;  // Tensors may be freed after statics are destroyed.
    return *only;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    const int card = current_card();
    if (bytes == 0) return {nullptr, device_of(card)};
    auto* block =
        new std::shared_ptr(is_capturing() ? allocate_from_pool(bytes) : take(card, bytes));
    poison(block->get(), bytes);
    return {device_address(block->get(), card), block,
            [](void* done) { delete static_cast<std::shared_ptr<void>*>(done); }, device_of(card)};
  }

  void reserve(int card, std::size_t bytes) {
    TORCH_CHECK_WITH(OutOfMemoryError, take_bytes(card, bytes),
                     "The strict device is out of memory. Tried to allocate ", bytes, " bytes");
    const std::scoped_lock lock(mutex_);
    requested_[card].increase(bytes);
  }
  void release(int card, std::size_t bytes) {
    return_bytes(card, bytes);
    const std::scoped_lock lock(mutex_);
    requested_[card].decrease(bytes);
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(host_address(to), host_address(from), bytes);
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex card) override {
    const std::scoped_lock lock(mutex_);
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.requested_bytes[0] = stats.reserved_bytes[0] = requested_[card];
    return stats;
  }
  void resetPeakStats(c10::DeviceIndex card) override {
    const std::scoped_lock lock(mutex_);
    requested_[card].reset_peak();
  }
  // It keeps no cache, and has one stream.
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*memory*/, c10::Stream /*stream*/) override {}
  void resetAccumulatedStats(c10::DeviceIndex /*card*/) override {}

 private:
  std::shared_ptr<void> take(int card, std::size_t bytes) {
    reserve(card, bytes);
    return {c10::alloc_cpu(bytes), [this, card, bytes](void* start) {
              note_freed(start, bytes);
              c10::free_cpu(start);
              release(card, bytes);
            }};
  }

  std::mutex mutex_;
  std::map<int, c10::CachingAllocator::Stat> requested_;
};

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    void* start = allocate_pinned(bytes);
    return {start, start, free_pinned, at::kCPU};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

// Everything runs at once on the calling thread, so streams and events have nothing to do.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<kType> {
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(card_count());
  }
  [[nodiscard]] at::Device getDevice() const override { return device_of(current_card()); }
  void setDevice(at::Device device) const override { use_card(device.index()); }
  // NOLINTNEXTLINE(bugprone-exception-escape): it only ever goes back to a card that was in use.
  void uncheckedSetDevice(at::Device device) const noexcept override { use_card(device.index()); }
  [[nodiscard]] at::Device exchangeDevice(at::Device device) const override {
    const at::Device before = getDevice();
    setDevice(device);
    return before;
  }
  [[nodiscard]] c10::Stream getStream(at::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return stream;
  }
  void record(void** /*event*/, const c10::Stream& /*stream*/, const c10::DeviceIndex /*card*/,
              const c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  void synchronizeEvent(void* /*event*/) const override { count(&Counts::waits); }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*card*/) const override { return true; }
  bool isPinnedPtr(const void* address) const override { return is_pinned(address); }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* const pinned = new PinnedAllocator;
    return pinned;
  }
  at::Device getDeviceFromPtr(void* address) const override {
    const std::optional<int> card = card_of(address);
    TORCH_CHECK(card, "The pointer is to the host's memory, and not to the strict device's");
    return device_of(card.value_or(0));
  }
};

c10::DispatchKeySet keys() { return c10::DispatchKeySet(c10::DispatchKey::PrivateUse1); }

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> type,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> pinned, std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(!pinned.value_or(false), "Only the host's memory can be pinned");
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, &Allocator::get(), keys(), c10::dtype_or_default(type),
                                   format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                         std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, &Allocator::get(), keys(),
                                           c10::dtype_or_default(type));
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the operator's schema asks for that.
const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size,
                         std::optional<at::MemoryFormat> /*format*/) {
  if (self.sizes() == size) return self;
  self.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  const c10::Storage& storage = self.storage();
  const std::size_t bytes = (self.storage_offset() * self.itemsize()) + self.nbytes();
  if (bytes <= storage.nbytes()) return self;
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(self.device());
  c10::DataPtr larger = Allocator::get().allocate(bytes);
  if (storage.nbytes() > 0)
    Allocator::get().copy_data(larger.get(), storage.data(), storage.nbytes());
  storage.set_data_ptr_noswap(std::move(larger));
  storage.set_nbytes(bytes);
  return self;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (to.numel() == 0) return to;
  const auto copy = [source = on_host(from), target = on_host(to)] {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    target.copy_(source);
  };
  if (from.is_cpu() || to.is_cpu()) {
    count_copy(from.const_data_ptr(), to.const_data_ptr(), to.nbytes(), non_blocking);
    copy();
  } else {
    launch(copy);
  }
  return to;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("_copy_from", copy_from);
}

void register_device() {
  static std::once_flag once;
  std::call_once(once, [] {
    c10::register_privateuse1_backend(kDeviceName);
    c10::SetAllocator(kType, &Allocator::get());
    c10::impl::registerDeviceGuard(kType, new Guard);
    at::RegisterPrivateUse1HooksInterface(new Hooks);
  });
}

void reserve_bytes(int card, std::size_t bytes) { Allocator::get().reserve(card, bytes); }
void release_bytes(int card, std::size_t bytes) { Allocator::get().release(card, bytes); }

at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  const auto options = at::TensorOptions().dtype(tensor.dtype());
  if (tensor.numel() == 0) return at::empty_strided(tensor.sizes(), tensor.strides(), options);
  note_used(host_address(tensor.const_data_ptr()));
  return at::from_blob(host_address(tensor.const_data_ptr()), tensor.sizes(), tensor.strides(),
                       options);
}

at::Tensor copy_to_device(const at::Tensor& on_cpu, at::Device device) {
  at::Tensor result =
      at::empty_strided(on_cpu.sizes(), on_cpu.strides(), on_cpu.options().device(device));
  on_host(result).copy_(on_cpu);
  return result;
}

}  // namespace sluice::strict
