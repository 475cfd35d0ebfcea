#include "sluice/base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "sluice/base/descriptor.hpp"

namespace sluice {

std::string read_text_file(const std::filesystem::path& path, std::size_t most_bytes) {
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) throw_errno("open");
  const std::error_code too_large = std::make_error_code(std::errc::file_too_large);
  struct stat status {};
  if (::fstat(file.get(), &status) == 0 && std::cmp_greater(status.st_size, most_bytes))
    throw std::system_error{too_large};
  std::string text;
  text.reserve(status.st_size);
  char block[16 * 1024];
  while (const ssize_t count = ::read(file.get(), block, sizeof block)) {
    if (count < 0) throw_errno("read");
    text.append(block, count);
    if (text.size() > most_bytes) throw std::system_error{too_large};  // A pipe has no size to check in advance.
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

void write_private_file(const std::filesystem::path& path, std::string_view text) {
  // Each writer has a draft of its own, so that two at once cannot mix their texts.
  std::string draft = path.string() + ".XXXXXX";
  const Descriptor file{::mkostemp(draft.data(), O_CLOEXEC)};
  if (!file || ::write(file.get(), text.data(), text.size()) != static_cast<ssize_t>(text.size()) ||
      ::fsync(file.get()) != 0 || ::rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    if (file) ::unlink(draft.c_str());
    errno = cause;
    throw_errno("cannot write \"" + path.string() + '"');
  }
}

}  // namespace sluice
