#include "model/io/safetensors.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "runtime/base/number.h"
#include "runtime/os/json_file.h"

namespace sluice {
namespace {

using nlohmann::json;

// A file is the header's length, the header in JSON, then the tensors' bytes.
using LengthBytes = std::array<char, sizeof(std::uint64_t)>;
constexpr std::int64_t kLengthBytes = sizeof(LengthBytes);
static_assert(std::endian::native == std::endian::little);

constexpr std::array kTypeNames{"F32", "F16", "BF16"};

[[noreturn]] void damaged(const fs::path& file, std::string_view why) {
  throw UserError("{} is not a whole safetensors file: {}. Fetch it again", file.string(), why);
}

StoredType stored_type(const json& name, const std::string& tensor, const fs::path& file) {
  for (std::size_t type = 0; type < kTypeNames.size(); ++type) {
    if (name == kTypeNames[type]) return static_cast<StoredType>(type);
  }
  throw UserError("{}: {:.100} is {:.20}, but Sluice reads only F32, F16 and BF16", file.string(),
                  tensor, name.dump());
}

StoredTensor locate(const std::string& name, const json& entry, const fs::path& file,
                    std::int64_t data_start, std::int64_t data_size) {
  const StoredType type = stored_type(entry.at("dtype"), name, file);
  for (const char* key : {"shape", "data_offsets"}) {
    if (std::ranges::all_of(entry.at(key), &json::is_number_unsigned)) continue;
    damaged(file, fmt::format("the {} of {:.100} is not of whole numbers", key, name));
  }
  const auto shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<std::int64_t, 2>>();
  if (begin < 0 || end < begin || end > data_size) {
    damaged(file, fmt::format("{:.100} lies past its end", name));
  }
  std::int64_t bytes = bytes_of(type);
  bool valid = true;
  for (const std::int64_t extent : shape) {
    valid = valid && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
  }
  if (!valid || bytes != end - begin) {
    damaged(file, fmt::format("the shape of {:.100} does not match its size", name));
  }
  return {file, type, shape, data_start + begin, bytes};
}

// A tensor as a header lists it.
struct Entry {
  std::string name;
  Shape shape;
  StoredType type;
};

Frame header_of(const std::vector<Entry>& entries) {
  json header{{"__metadata__", {{"format", "pt"}}}};
  std::size_t end = 0;
  for (const auto& [name, shape, type] : entries) {
    const std::size_t begin = std::exchange(end, end + (element_count(shape) * bytes_of(type)));
    header[name] = {{"dtype", kTypeNames[static_cast<int>(type)]},
                    {"shape", shape},
                    {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');
  text.insert(0, std::bit_cast<LengthBytes>(std::uint64_t{text.size()}).data(), kLengthBytes);
  return Frame(std::vector(text.begin(), text.end()));
}

// Both types round to nearest, with ties to even.
std::uint16_t narrowed(float value, StoredType type) {
  if (type == StoredType::kFloat16)
    return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

// Appends a tensor's values to `output`. Unless `type` is the tensor's own, they must be float32.
void copy_values(const std::string& name, const StoredTensor& tensor, StoredType type,
                 const File& output, const std::function<void()>& meanwhile) {
  constexpr std::int64_t kBytesAtOnce = 1 << 22;
  constexpr float kLargestFloat16 = 65504;
  const File input(tensor.file, O_RDONLY);
  for (std::int64_t done = 0; done < tensor.bytes; done += kBytesAtOnce) {
    meanwhile();
    const std::int64_t size = std::min(kBytesAtOnce, tensor.bytes - done);
    std::vector<float> values(divide_rounding_up<std::int64_t>(size, sizeof(float)));
    const std::span bytes(reinterpret_cast<char*>(values.data()), size);
    input.read_at(tensor.offset + done, bytes);
    if (type == tensor.type) {
      output.write(bytes);
      continue;
    }
    const auto is_too_large = [](float value) { return std::abs(value) > kLargestFloat16; };
    if (type == StoredType::kFloat16 && std::ranges::any_of(values, is_too_large))
      throw UserError("{} has a value that float16 cannot hold. Choose bfloat16", name);
    std::vector<std::uint16_t> rounded(values.size());
    std::ranges::transform(values, rounded.begin(),
                           [&](float value) { return narrowed(value, type); });
    output.write({reinterpret_cast<const char*>(rounded.data()), 2 * rounded.size()});
  }
}

}  // namespace

void StoredTensor::read(std::span<char> into) const {
  INVARIANT(std::ssize(into) == bytes);
  File(file, O_RDONLY).read_at(offset, into);
}

TensorIndex index_safetensors(const fs::path& file) {
  if (!fs::is_regular_file(file)) throw UserError("{} is missing", file.string());
  const File source(file, O_RDONLY);
  if (source.size() < kLengthBytes) damaged(file, "it has no header");
  LengthBytes prefix{};
  source.read_at(0, prefix);
  const auto length = std::bit_cast<std::int64_t>(prefix);
  if (length < 0 || length > kMaxJsonBytes || length > source.size() - kLengthBytes) {
    damaged(file, "its header's length is wrong, as in a Git LFS pointer");
  }
  std::string text(length, '\0');
  source.read_at(kLengthBytes, text);
  json header = parse_object(text, file);
  header.erase("__metadata__");

  TensorIndex index;
  const std::int64_t data_start = kLengthBytes + length;
  try {
    for (const auto& item : header.items()) {
      index[item.key()] =
          locate(item.key(), item.value(), file, data_start, source.size() - data_start);
    }
  } catch (const json::exception& error) {
    damaged(file, error.what());
  }
  return index;
}

std::vector<Frame> to_safetensors(const std::vector<Layout::Named>& tensors,
                                  const Array<float>& values, std::int64_t first) {
  const std::span bytes(reinterpret_cast<const char*>(values.span().data()),
                        values.span().size_bytes());
  return to_safetensors(tensors, {bytes, values.owner()}, StoredType::kFloat32, first);
}

std::vector<Frame> to_safetensors(const std::vector<Layout::Named>& tensors, const Frame& values,
                                  StoredType type, std::int64_t first) {
  const std::int64_t each = bytes_of(type);
  std::vector<Frame> pieces;
  if (first == 0 && values.size() > 0) {
    std::vector<Entry> entries;
    entries.reserve(tensors.size());
    for (const auto& tensor : tensors) entries.push_back({tensor.name, tensor.region.shape, type});
    pieces.push_back(header_of(entries));
  }
  for (const auto& tensor : tensors) {
    const Slice slice =
        slice_of(tensor.region).within({first, first + (values.size() / each)}).from(first);
    if (slice.size() == 0) continue;
    pieces.emplace_back(values.span().subspan(slice.begin * each, slice.size() * each),
                        values.owner());
  }
  return pieces;
}

void write_safetensors(const fs::path& target, const TensorIndex& converted, StoredType type,
                       const TensorIndex& copied, const std::function<void()>& meanwhile) {
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : converted) entries.push_back({name, tensor.shape, type});
  for (const auto& [name, tensor] : copied) entries.push_back({name, tensor.shape, tensor.type});
  // The wider values come first, so that every tensor is aligned for a reader that maps the file.
  std::ranges::stable_partition(entries,
                                [](const Entry& entry) { return bytes_of(entry.type) == 4; });
  const File output(target, O_WRONLY | O_CREAT | O_TRUNC);
  output.write(header_of(entries).span());
  for (const Entry& entry : entries) {
    const TensorIndex& source = converted.contains(entry.name) ? converted : copied;
    copy_values(entry.name, source.at(entry.name), entry.type, output, meanwhile);
  }
}

}  // namespace sluice
