#pragma once

#include <sys/stat.h>

#include <string>

#include "sluice/base/descriptor.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::features::static_files {

struct OpenFile {
  bool is_file() const { return error == 0 && S_ISREG(status.st_mode); }
  bool is_folder() const { return error == 0 && S_ISDIR(status.st_mode); }
  bool is_missing() const { return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG; }

  Descriptor descriptor;  // The descriptor may be empty for anything but a regular file.
  struct stat status {};
  int error = 0;
};

// Which symbolic links below the root may be followed. The root itself may always be a link, such as "current".
enum class Symlinks { inside_root, any, none };

// Opens a path that starts with `root`, without blocking the loop. A forbidden link gives ELOOP.
Task<OpenFile> open_file(Loop& loop, std::string path, std::string_view root, Symlinks symlinks);

bool is_within(const std::string& path, const std::string& folder);

}  // namespace sluice::features::static_files
