#pragma once

#include <exception>
#include <new>
#include <string_view>

namespace sluice {

// Recognizes an out-of-memory error, which LibTorch's allocators, cuBLAS and NCCL each word
// differently.
inline bool is_out_of_memory(const std::exception& error) {
  const auto says = [text = std::string_view(error.what())](const char* words) {
    return text.find(words) != std::string_view::npos;
  };
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr || says("out of memory") ||
         says("can't allocate memory") || says("ALLOC_FAILED");
}

}  // namespace sluice
