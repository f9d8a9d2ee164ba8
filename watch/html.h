#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace sluice {

// A piece of HTML. Text can enter only by being escaped, so no completion or name can become
// markup.
class Html {
 public:
  Html() = default;

  // `markup` is a literal with a {} for each argument: Html, a number, or text.
  template <std::size_t kSize, class... Arguments>
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  explicit Html(const char (&markup)[kSize], const Arguments&... arguments)
      : markup_(fmt::format(fmt::runtime(markup), safe(arguments)...)) {}

  // Wraps a trusted constant as it is, without treating its braces as placeholders.
  static Html of_our_own(const char* markup) {
    Html html;
    html.markup_ = markup;
    return html;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  [[nodiscard]] const std::string& markup() const { return markup_; }

 private:
  static std::string safe(std::string_view text);
  static const std::string& safe(const Html& html) { return html.markup_; }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number safe(Number number) {
    return number;
  }

  std::string markup_;
};

}  // namespace sluice
