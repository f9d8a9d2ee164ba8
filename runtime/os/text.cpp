// Makes text from outside safe to print, and checks that paths are UTF-8.

#include "runtime/os/text.h"

#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

// Each byte that is not UTF-8 becomes U+FFFD.
std::string as_utf8(std::string_view text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr unsigned char kLatin1Lead = 0xC2;  // The first byte of U+0080 to U+00BF.
  std::string shown;
  unsigned char previous = 0;
  for (const unsigned char byte : as_utf8(text)) {
    // U+0080 to U+009F are control characters too, and take two bytes.
    if (previous == kLatin1Lead && byte < 0xA0) {
      shown.back() = '?';
    } else {
      const bool is_control = std::iscntrl(byte) != 0 && byte != '\n' && byte != '\t';
      shown += is_control ? '?' : static_cast<char>(byte);
    }
    previous = byte;
  }
  return shown;
}

fs::path in_utf8(fs::path path) {
  if (as_utf8(path.native()) == path.native()) return path;
  throw UserError("the path {} is not UTF-8. Rename the folder or file", path.string());
}

}  // namespace sluice
