// Chooses the process's GPU backend: the built-in one, or the tests' emulated GPU (the strict
// device).

#include "gpu/gpu.h"

#include <dlfcn.h>

#include "runtime/base/errors.h"
#include "runtime/os/process.h"

namespace sluice::gpu {
namespace {

// Only a build with the tests has this library, beside the programs. No installation has it.
Backend& load_strict_device(std::string_view name) {
  const fs::path file = own_executable().replace_filename(fmt::format("lib{}.so", name));
  void* library = ::dlopen(file.c_str(), RTLD_NOW);
  void* entry = library != nullptr ? ::dlsym(library, "sluice_gpu_backend") : nullptr;
  if (entry == nullptr) {
    throw UserError("{} asks for a device that only a build with the tests has: {}",
                    kTestDeviceVariable, ::dlerror());
  }
  return *reinterpret_cast<Backend* (*)()>(entry)();
}

}  // namespace

Backend& backend() {
  static Backend& chosen =
      strict_device().empty() ? built_in_backend() : load_strict_device(strict_device());
  return chosen;
}

}  // namespace sluice::gpu
