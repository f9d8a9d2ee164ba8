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

namespace sluice {

enum class StoredType : std::uint8_t { kFloat32, kFloat16, kBfloat16 };
inline constexpr std::array kDtypeNames{"float32", "float16", "bfloat16"};  // As PyTorch has them.

inline std::int64_t bytes_of(StoredType type) { return type == StoredType::kFloat32 ? 4 : 2; }

struct StoredTensor {
  fs::path file;
  StoredType type = StoredType::kFloat32;
  Shape shape;
  std::int64_t offset = 0;  // In bytes, from the start of the file.
  std::int64_t bytes = 0;

  void read(std::span<char> into) const;
};

using TensorIndex = std::map<std::string, StoredTensor>;

// Reads a file's header, and checks that every tensor lies within the file. Throws UserError.
TensorIndex index_safetensors(const fs::path& file);

// The pieces of a file of `tensors` that lie in `values`, which are a flat buffer's from `first`
// on. They point into `values`. If `first` is 0, the header comes before them.
std::vector<Frame> to_safetensors(const std::vector<Layout::Named>& tensors,
                                  const Array<float>& values, std::int64_t first);
std::vector<Frame> to_safetensors(const std::vector<Layout::Named>& tensors, const Frame& values,
                                  StoredType type, std::int64_t first);

// Writes a file of float32 tensors again, rounded to a type of 16 bits. `meanwhile` is called
// often. Throws UserError for a value that the type cannot hold.
void narrow_safetensors(const fs::path& source, const fs::path& target, StoredType type,
                        const std::function<void()>& meanwhile);

}  // namespace sluice
