#include "features/static_files/root.hpp"

#include <fcntl.h>

#include <filesystem>

namespace sluice::features::static_files {
namespace {

namespace fs = std::filesystem;

const Directive* nearest_root_or_alias(const Directive* block) {
  for (; block; block = block->parent) {
    const Directive* alias = block->find("alias");
    if (alias && block->find("root")) alias->fail(R"("alias" cannot stand beside "root")");
    if (alias || block->find("root")) return alias ? alias : block->find("root");
  }
  return nullptr;
}

// Whether a ".." segment ends after `start`.
bool climbs(const std::string& path, std::size_t start) {
  return (path + '/').find("/../", std::max<std::size_t>(start, 2) - 2) != std::string::npos;
}

bool is_within(const std::string& path, const std::string& folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder.ends_with('/') || path[folder.size()] == '/');
}

}  // namespace

Root::Root(RouteBuilder& route) {
  Loader& loader = route.loader();
  const Directive* directive = nearest_root_or_alias(&route.block());
  std::vector<Template::Part> parts{{"html"}};
  if (directive) {
    route.uses(*directive);
    if ((*directive)[0] == "") (*directive)[0].fail_expecting("a folder");
    parts = loader.compile((*directive)[0]).parts();
  }
  if (!parts[0].variable) fixed_start_ = parts[0].literal = (loader.prefix() / parts[0].literal).string();
  if (directive && directive->name == "alias") {
    const Directive& location = *directive->parent;
    const std::string& first = location[0].text();
    if (first.starts_with('@')) directive->fail(R"("alias" cannot be used in a named location)");
    is_whole_path_ = first.starts_with('~');
    const std::string& pattern = location.args.back().text();
    if (!is_whole_path_) replaced_ = pattern.substr(std::min(pattern.find('/'), pattern.size()));
  } else if (parts.back().literal.ends_with('/')) {
    parts.back().literal.pop_back();
    if (parts.size() == 1) fixed_start_ = parts[0].literal;
  }
  if (parts.size() > 1 && !fixed_start_.empty()) {
    std::error_code taken_for_a_files_start;
    const bool is_folder = is_whole_path_ && fs::is_directory(fixed_start_, taken_for_a_files_start);
    boundary_ = is_folder ? fixed_start_ : fixed_start_.substr(0, fixed_start_.rfind('/') + 1);
  }
  text_ = Template{std::move(parts)};
  if (const Directive* links = route.inherited("disable_symlinks"))
    links_ = (*links)[0].flag() ? Links::none : Links::any;
}

std::optional<std::string> Root::path_of(std::string_view uri, Exchange& exchange) const {
  std::string path{folder(exchange)};
  if (path.empty() && !text_.constant()) return std::nullopt;
  if (!uri.starts_with(replaced_)) return std::nullopt;
  uri.remove_prefix(replaced_.size());
  // Joined without a slash, "/img" and "-private" would name the folder's neighbour.
  if (!uri.empty() && !uri.starts_with('/') && !path.ends_with('/')) path += '/';
  path += uri;
  if (!boundary_.empty() && !is_within(path, boundary_)) return std::nullopt;
  if (!path.starts_with('/') || path.find('\0') != std::string::npos || climbs(path, fixed_start_.size()))
    return std::nullopt;
  return path;
}

std::string_view Root::wanted_by(const Exchange& exchange) const {
  if (!is_whole_path_) return exchange.request.uri;
  const auto* found = exchange.find<FoundUnderAlias>();
  return found && found->location == &exchange.block() ? found->name : "";
}

// The root itself may be a link, as a release's "current" is.
bool Root::permits(const std::string& path, const std::string& resolved, Exchange& exchange) const {
  if (links_ == Links::any || resolved == path) return true;
  const std::string base = boundary_.empty() ? std::string{folder(exchange)} : boundary_;
  std::error_code error;
  const std::string resolved_base = fs::canonical(base.empty() ? "/" : base, error);
  if (error || !is_within(resolved, resolved_base)) return false;
  const fs::path direct = fs::path{resolved_base + '/' + path.substr(base.size())}.lexically_normal();
  return links_ == Links::inside || direct / "" == fs::path{resolved} / "";
}

OpenFile Root::open(std::string_view uri, Exchange& exchange) const {
  const std::optional<std::string> path = path_of(uri, exchange);
  if (!path) return {.error = ENOENT};
  std::error_code error;
  const std::string resolved = fs::canonical(*path, error);
  if (error) return {.error = error.value()};
  if (!permits(*path, resolved, exchange)) return {.error = ELOOP};
  OpenFile file;
  if (::stat(resolved.c_str(), &file.status) != 0) return {.error = errno};
  if (path->ends_with('/') && !file.is_folder()) return {.error = ENOTDIR};
  if (!file.is_file()) return file;
  // Without O_NONBLOCK, a pipe put in the file's place would hold the worker.
  file.descriptor = Descriptor{::open(resolved.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  if (!file.descriptor || ::fstat(file.descriptor.get(), &file.status) != 0) return {.error = errno};
  return file;
}

}  // namespace sluice::features::static_files
