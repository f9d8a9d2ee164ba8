// Creates and reads a trial's key file, which holds a ZeroMQ CURVE secret key in Z85 text.

#include "runtime/network/key.h"

#include <zmq.h>

#include <array>
#include <cstdlib>
#include <sstream>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

constexpr std::size_t kKeyLength = 40;
using KeyText = std::array<char, kKeyLength + 1>;

}  // namespace

void create_key_unless_there(const fs::path& file) {
  if (fs::exists(file)) return;
  KeyText public_half{};
  KeyText secret_half{};
  if (zmq_curve_keypair(public_half.data(), secret_half.data()) != 0) {
    throw UserError("this system's ZeroMQ was built without CURVE, which other hosts need");
  }
  std::string partial = file.string() + ".XXXXXX";
  // mkstemp gives the file mode 0600.
  const File created = File::adopt(::mkstemp(partial.data()), file);
  created.write(std::string(secret_half.data()) + "\n");
  created.sync();
  // Unlike a rename, a link does not replace a key that another process has just created.
  std::error_code another_was_first;
  fs::create_hard_link(partial, file, another_was_first);
  if (!fs::exists(file)) fs::rename(partial, file);  // Not every file system has hard links.
  fs::remove(partial);
}

Key read_key(const fs::path& file) {
  std::istringstream words(read_file(file, 1 << 20));
  if ((fs::status(file).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
      fs::perms::none) {
    throw UserError("other users have access to the key {0}. Run: chmod 600 {0}", file.string());
  }
  std::string secret;
  std::string more;
  words >> secret >> more;
  KeyText public_half{};
  if (secret.size() != kKeyLength || !more.empty() ||
      zmq_curve_public(public_half.data(), secret.c_str()) != 0) {
    throw UserError("{} is not a key, which is one line of {} ASCII characters. Copy it unchanged",
                    file.string(), kKeyLength);
  }
  return {secret, public_half.data()};
}

}  // namespace sluice
