#include "features/static_files/root.hpp"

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
bool has_parent_segment(const std::string& path, std::size_t start) {
  return (path + '/').find("/../", std::max<std::size_t>(start, 2) - 2) != std::string::npos;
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
    symlinks_ = (*links)[0].flag() ? Symlinks::none : Symlinks::any;
}

std::optional<std::string> Root::path_of(std::string_view uri, Exchange& exchange) const {
  std::string path{folder(exchange)};
  if (path.empty() && !text_.constant()) return std::nullopt;
  if (!uri.starts_with(replaced_)) return std::nullopt;
  uri.remove_prefix(replaced_.size());
  // Without a slash between them, "/img" and "-private" would name a sibling of the folder.
  if (!uri.empty() && !uri.starts_with('/') && !path.ends_with('/')) path += '/';
  path += uri;
  if (!boundary_.empty() && !is_within(path, boundary_)) return std::nullopt;
  if (!path.starts_with('/') || path.find('\0') != std::string::npos || has_parent_segment(path, fixed_start_.size()))
    return std::nullopt;
  return path;
}

std::string_view Root::wanted_by(const Exchange& exchange) const {
  if (!is_whole_path_) return exchange.request.uri;
  const auto* found = exchange.find<FoundUnderAlias>();
  return found && found->location == &exchange.block() ? found->name : "";
}

Task<OpenFile> Root::open(std::string_view uri, Exchange& exchange, std::string_view suffix) const {
  std::optional<std::string> path = path_of(uri, exchange);
  if (!path) return open_file(exchange.worker->loop(), "", "", symlinks_);
  return open_file(exchange.worker->loop(), std::move(path->append(suffix)),
                   boundary_.empty() ? folder(exchange) : boundary_, symlinks_);
}

}  // namespace sluice::features::static_files
