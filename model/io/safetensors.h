#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/spec/layout.h"
#include "runtime/os/files.h"
#include "runtime/wire/array.h"

// Reads and writes safetensors files without LibTorch.
namespace sluice {

enum class StoredType : std::uint8_t { kFloat32, kFloat16, kBfloat16 };
// These are PyTorch's names.
inline constexpr std::array kDtypeNames{"float32", "float16", "bfloat16"};

inline std::int64_t bytes_of(StoredType type) { return type == StoredType::kFloat32 ? 4 : 2; }

struct StoredTensor {
  fs::path file;
  StoredType type = StoredType::kFloat32;
  Shape shape;
  std::int64_t offset = 0;  // The offset in bytes from the start of the file.
  std::int64_t bytes = 0;

  void read(std::span<char> into) const;
};

using TensorIndex = std::map<std::string, StoredTensor>;

// Reads a file's header, and checks that every tensor lies within the file. Throws UserError.
TensorIndex index_safetensors(const fs::path& file);

// Returns the pieces of a safetensors file of `tensors` that `values` covers. `values` holds the
// flat buffer's elements from index `first` on, and the pieces point into it. The file's header
// comes with the buffer's first element.
std::vector<Frame> to_safetensors(const std::vector<Layout::Named>& tensors,
                                  const Array<float>& values, std::int64_t first);
std::vector<Frame> to_safetensors(const std::vector<Layout::Named>& tensors, const Frame& values,
                                  StoredType type, std::int64_t first);

// Writes tensors of other files into one new file, a piece at a time. Those in `converted` must be
// float32, and are stored as `type`. Those in `copied` are stored as they are. `meanwhile` is
// called often during the work. Throws UserError for a value that `type` cannot hold.
void write_safetensors(const fs::path& target, const TensorIndex& converted, StoredType type,
                       const TensorIndex& copied, const std::function<void()>& meanwhile);

}  // namespace sluice
