#include "sluice/net/temp_file.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "sluice/net/thread_pool.hpp"

namespace sluice {

struct TempFile::Shared {
  Shared(TempFolder place, Name its_name) : folder(std::move(place)), naming(its_name) {}
  Shared(const Shared&) = delete;
  ~Shared() {
    if (counted_bytes > 0) *folder.bytes_in_use -= counted_bytes;
    if (naming == Name::until_closed && descriptor) ::unlink(name.c_str());
  }

  std::optional<std::string> append(std::string_view bytes, std::uint64_t offset) {
    counted_bytes += bytes.size();
    if ((*folder.bytes_in_use += bytes.size()) > folder.max_bytes) return "temp_files_max_size has been reached";
    if (!descriptor) {
      name = folder.path / "sluice-XXXXXX";
      descriptor = Descriptor{::mkostemp(name.data(), O_CLOEXEC)};
      if (!descriptor || (naming == Name::none && ::unlink(name.c_str()) != 0)) return describe_errno();
    }
    while (!bytes.empty()) {
      const ssize_t count = ::pwrite(descriptor.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0) return describe_errno();
      bytes.remove_prefix(count);
      offset += count;
    }
    return std::nullopt;
  }

  std::string describe_errno() const {
    const std::string cause = std::generic_category().message(errno);
    return "cannot write in \"" + folder.path.string() + "\": " + cause;
  }

  TempFolder folder;
  Name naming;
  std::string name;
  std::uint64_t counted_bytes = 0;
  Descriptor descriptor;
};

TempFile::TempFile(Loop& loop, TempFolder folder, Name name)
    : loop_(loop),
      // Closing a large file frees its blocks, which can take long.
      shared_(new Shared{std::move(folder), name}, [](Shared* last) { post_to_thread_pool([last] { delete last; }); }) {
}

Task<std::optional<std::string>> TempFile::append(std::string& bytes) {
  const auto owned = std::make_shared<std::string>(std::exchange(bytes, {}));
  const Task<std::optional<std::string>> writing = run_blocking(loop_, [shared = shared_, owned, offset = size_] {
    std::optional<std::string> cause = shared->append(*owned, offset);
    if (cause) *shared->folder.bytes_in_use -= std::exchange(shared->counted_bytes, offset) - offset;
    return cause;
  });
  std::optional<std::string> failure = co_await writing;
  bytes = std::move(*owned);
  if (failure) co_return failure;
  size_ += bytes.size();
  bytes.clear();
  co_return std::nullopt;
}

TempFile::TempFile(Loop& loop, const std::filesystem::path& existing) : TempFile(loop, {}, Name::kept) {
  shared_->name = existing;
  shared_->descriptor = Descriptor{::open(existing.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!shared_->descriptor) throw_errno("cannot open \"" + shared_->name + '"');
  size_ = std::filesystem::file_size(existing);
}

void TempFile::append_now(std::string_view bytes) {
  if (const std::optional<std::string> failure = shared_->append(bytes, size_)) throw std::runtime_error{*failure};
  size_ += bytes.size();
}

std::string TempFile::path() const {
  if (shared_->naming != Name::none) return shared_->name;
  return "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(shared_->descriptor.get());
}

FileRange TempFile::range_from(std::uint64_t offset) const {
  return {&loop_, {shared_, &shared_->descriptor}, offset, size_ - offset};
}

}  // namespace sluice
