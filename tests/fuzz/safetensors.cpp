#include "model/io/safetensors.h"

#include "runtime/base/errors.h"
#include "tests/fuzz/target.h"

namespace sluice::fuzz {

// A whole file, or a header and the data, before which the header's true length is put.
void read(std::string_view input) {
  const File file = File::in_memory("fuzz");
  const std::vector parts = parts_of(input);
  const std::uint64_t length = parts[0].size();
  if (parts.size() > 1) file.write({reinterpret_cast<const char*>(&length), sizeof length});
  for (const std::string_view part : parts) file.write(part);
  try {
    const fs::path path = fmt::format("/proc/self/fd/{}", file.descriptor());
    for (const auto& [name, tensor] : index_safetensors(path)) {
      INVARIANT(element_count(tensor.shape) <= tensor.bytes);
      std::vector<char> bytes(tensor.bytes);
      tensor.read(bytes);
    }
  } catch (const UserError&) {
    return;
  }
}

}  // namespace sluice::fuzz
