#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "sluice/base/descriptor.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::static_files {

struct OpenFile {
  bool is_file() const { return error == 0 && S_ISREG(status.st_mode); }
  bool is_folder() const { return error == 0 && S_ISDIR(status.st_mode); }
  bool is_missing() const { return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG; }

  Descriptor descriptor;  // only of a regular file
  struct stat status {};
  int error = 0;
};

// What `try_files` found under an alias that stands for the whole URI.
struct FoundUnderAlias {
  const Directive* location = nullptr;
  std::string_view name;
};

// A block's `root` or `alias`. Nothing that a request says, in its path or through a variable, leads outside the
// folder that the directive's fixed part names.
class Root {
 public:
  explicit Root(RouteBuilder& route);

  std::string_view folder(Exchange& exchange) const { return text_.render(exchange); }
  // Absent if it would be outside.
  std::optional<std::string> path_of(std::string_view uri, Exchange& exchange) const;
  OpenFile open(std::string_view uri, Exchange& exchange) const;
  // The part of the request's URI that follows the root or the alias.
  std::string_view wanted_by(const Exchange& exchange) const;
  // The part of a URI that an alias stands for; empty for a root.
  std::string_view replaced() const { return replaced_; }
  bool is_whole_path() const { return is_whole_path_; }

 private:
  enum class Links { inside, any, none };

  bool permits(const std::string& path, const std::string& resolved, Exchange& exchange) const;

  Template text_;
  std::string fixed_start_;
  std::string boundary_;  // if variables follow the fixed start, the folder that it names
  std::string replaced_;
  bool is_whole_path_ = false;  // an alias in a location that a pattern gives
  Links links_ = Links::inside;
};

}  // namespace sluice::features::static_files
