#include "generation/remote/sglang_options.h"

#include <regex>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxServers = 512;

std::string server_url(const std::string& text) {
  static const std::regex form(
      R"((https?://(?:[\w.-]+|\[[\w:]+\])(?::(\d{1,5}))?(?:/[\w.-]+)*)/?)");
  std::smatch parts;
  if (text.size() <= 300 && std::regex_match(text, parts, form) &&
      std::stoi("0" + parts[2].str()) <= UINT16_MAX)
    return parts[1];
  throw UserError("expected a URL such as http://127.0.0.1:30000, with no password, not '{:.60}'",
                  text);
}

}  // namespace

Option sglang_option(std::vector<std::string>& urls) {
  const auto read = [&urls](const Setting& setting) {
    urls.clear();
    for (const Setting& item : setting.items(kMaxServers)) {
      std::string url = server_url(item.text());
      if (std::ranges::count(urls, url) > 0) throw UserError("it has {} twice", url);
      urls.push_back(std::move(url));
    }
  };
  return {
      .key = "generation.sglang",
      .values = "a URL, or a list of up to 512",
      .help = "The [SGLang servers](sglang.md) at these URLs generate in place of Sluice's own.",
      .read = read,
      .write = [&urls] { return Json(urls); },
      .structured = true,
      .schema = schema::one_or_list_of(schema::text())};
}

}  // namespace sluice
