#pragma once

#include <optional>
#include <string>

#include "features/static_files/open_file.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::static_files {

// What `try_files` found under an alias that stands for the whole URI.
struct FoundUnderAlias {
  void copy_to(Exchange& background) const {
    background.state<FoundUnderAlias>() = {location, background.arena.keep(name)};
  }

  const Directive* location = nullptr;
  std::string_view name;
};

// A block's `root` or `alias`. Nothing that a request says, in its path or through a variable, leads outside the
// folder that the directive's fixed part names.
class Root {
 public:
  explicit Root(RouteBuilder& route);

  std::string_view folder(Exchange& exchange) const { return text_.render(exchange); }
  // The result is absent if the path would be outside the root.
  std::optional<std::string> path_of(std::string_view uri, Exchange& exchange) const;
  // `suffix` is added to the file's name.
  Task<OpenFile> open(std::string_view uri, Exchange& exchange, std::string_view suffix = {}) const;
  // The part of the request's URI that follows the root or the alias.
  std::string_view wanted_by(const Exchange& exchange) const;
  // The part of a URI that an alias replaces. It is empty for a root.
  std::string_view replaced() const { return replaced_; }
  bool is_whole_path() const { return is_whole_path_; }

 private:
  Template text_;
  std::string fixed_start_;
  std::string boundary_;  // If variables follow the fixed part, this is the folder that the fixed part names.
  std::string replaced_;
  bool is_whole_path_ = false;  // This is set for an alias in a regular-expression location.
  Symlinks symlinks_ = Symlinks::inside_root;
};

}  // namespace sluice::features::static_files
