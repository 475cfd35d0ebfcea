#include "features/static_files/handlers.hpp"

namespace sluice::features::static_files {
namespace {

Verdict refuse(const OpenFile& file, Exchange& exchange) {
  if (file.error == 0 || file.is_missing()) {
    const Argument* logs = exchange.block().inherited_value("log_not_found");
    if (!logs || logs->flag()) exchange.log(Level::error, "the file was not found");
    return exchange.fail(errors::not_found);
  }
  const std::string cause = file.error == ELOOP ? R"(it is reached through a link; see "disable_symlinks")"
                                                : std::generic_category().message(file.error);
  exchange.log(Level::error, "cannot open the file: " + cause);
  return exchange.fail(file.error == EACCES || file.error == ELOOP ? errors::forbidden : errors::internal);
}

}  // namespace

Step ServeFile::run(Exchange& exchange) const {
  return exchange.request.uri.ends_with('/') ? serve_index(exchange) : serve_file(exchange);
}

Task<Verdict> ServeFile::serve_file(Exchange& exchange) const {
  const bool is_read = exchange.request.is_get_or_head();
  std::string_view coding;
  OpenFile file;
  if (settings_.codings && is_read) file = co_await open_precompressed(exchange, coding);
  if (coding.empty()) file = co_await root_->open(root_->wanted_by(exchange), exchange);
  if (file.is_folder()) co_return exchange.redirect_to_folder();
  if (!file.is_file()) co_return refuse(file, exchange);
  if (!is_read) co_return exchange.refuse_method("GET, HEAD");
  co_return co_await send_file(file, coding, settings_, exchange);
}

// `coding` stays empty unless a compressed copy is to be sent.
Task<OpenFile> ServeFile::open_precompressed(Exchange& exchange, std::string_view& coding) const {
  const std::vector<ContentCodings::Precompressed> copies = settings_.codings->precompressed(exchange);
  bool is_marked = false;
  for (const ContentCodings::Precompressed& copy : copies) {
    if (!copy.is_accepted && (is_marked || !copy.varies)) continue;
    OpenFile file = co_await root_->open(root_->wanted_by(exchange), exchange, copy.suffix);
    if (!file.is_file()) continue;
    if (copy.varies && !std::exchange(is_marked, true)) add_vary(exchange.response.headers, "Accept-Encoding");
    if (!copy.is_accepted) continue;
    coding = copy.coding;
    // The choice of a copy also depends on what Vary does not name, such as `gzip_disable`, so `cache` leaves it alone.
    static constexpr Field no_store[] = {{"Cache-Control", "no-store"}};
    exchange.response.hidden_fields = no_store;
    co_return std::move(file);
  }
  co_return OpenFile{};
}

Task<Verdict> ServeFile::serve_index(Exchange& exchange) const {
  const Request& request = exchange.request;
  for (const Template& index : *indexes_) {
    const std::string_view name = index.render(exchange);
    if (name.starts_with('/')) co_return exchange.redirect_internally(name, request.args);
    const std::string_view uri = exchange.arena.join({request.uri, name});
    const std::string_view wanted = exchange.arena.join({root_->wanted_by(exchange), name});
    const OpenFile file = co_await root_->open(wanted, exchange);
    if (file.is_file()) co_return exchange.redirect_internally(uri, request.args);
    if (file.error != 0 && !file.is_missing()) co_return refuse(file, exchange);
  }
  const OpenFile folder = co_await root_->open(root_->wanted_by(exchange), exchange);
  if (!folder.is_folder()) co_return refuse(folder, exchange);
  if (!listing_.is_on() || !request.is_get_or_head())
    co_return exchange.fail(errors::forbidden.saying("this folder has no index"));
  const Task<Verdict> sending = listing_.send(*root_->path_of(root_->wanted_by(exchange), exchange), exchange);
  co_return co_await sending;
}

TryFiles::TryFiles(const Directive& directive, std::shared_ptr<const Root> root, RouteBuilder& route)
    : root_(std::move(root)) {
  for (const Argument& name : std::span{directive.args}.first(directive.args.size() - 1)) {
    const bool is_folder = name.text().ends_with('/');
    candidates_.push_back({route.loader().compile(name.slice(0, name.text().size() - (is_folder ? 1 : 0))), is_folder});
  }
  const Argument& last = directive.args.back();
  if (last.text().starts_with('='))
    fallback_reply_.emplace(directive.name, static_cast<int>(last.slice(1).integer(200, 999)), Template{});
  fallback_ = route.loader().compile(last);
  if (last.text().starts_with('@') && fallback_.constant()) route.require_named_location(last);
}

Task<Verdict> TryFiles::choose(Exchange& exchange) const {
  Request& request = exchange.request;
  for (const Candidate& candidate : candidates_) {
    std::string_view uri = candidate.name.render(exchange);
    if (!uri.starts_with(root_->replaced())) uri = exchange.arena.join({root_->replaced(), uri});
    const OpenFile file = co_await root_->open(uri, exchange);
    if (file.error == ELOOP) co_return refuse(file, exchange);
    if (candidate.is_folder ? !file.is_folder() : !file.is_file()) continue;
    if (root_->is_whole_path()) {
      exchange.state<FoundUnderAlias>() = {&exchange.block(), uri};
    } else {
      request.uri = uri;
    }
    co_return Verdict::next;
  }
  co_return fallback_reply_ ? fallback_reply_->give(exchange)
                            : exchange.redirect_internally(fallback_.render(exchange));
}

}  // namespace sluice::features::static_files
