#include "watch/html.h"

#include <algorithm>
#include <cctype>

#include "runtime/os/text.h"

namespace sluice {

std::string Html::safe(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char c : text) {
    if (kSpecial.find(c) != std::string_view::npos) {
      escaped += fmt::format("&#{};", int{c});
    } else if (std::iscntrl(static_cast<unsigned char>(c)) != 0 && c != '\n' && c != '\t') {
      // A control character is shown as its symbol from Unicode's Control Pictures block.
      escaped += fmt::format("&#{};", 0x2400 + std::min(int{c}, 0x21));
    } else {
      escaped += c;
    }
  }
  return printable(escaped);
}

}  // namespace sluice
