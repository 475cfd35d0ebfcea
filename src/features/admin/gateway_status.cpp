#include "features/admin/gateway_status.hpp"

#include "sluice/base/address.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::admin {
namespace {

// Words are taken as they were written, so no secret goes into the digest, and a gateway's environment does not count.
void append_words(const Directive& directive, std::string& out) {
  out += directive.name;
  for (const Argument& word : directive.args) (out += '\0') += word.shown();
  out += '{';
  for (const auto& child : directive.children) append_words(*child, out);
  out += '}';
}

std::string short_digest(std::string_view text) { return to_hex(sha256(text)).substr(0, 8); }

}  // namespace

GatewayStatus::GatewayStatus(const Loader& loader) : sources_(loader.providers<StatusSource>()) {
  static const std::int64_t process_started = unix_time();
  const Directive& http = loader.http();
  const std::string file = http.position.file ? *http.position.file : "";
  std::string words;
  append_words(*http.parent, words);
  // Gateways that share a machine and their files still listen in different places.
  const Directives listens = loader.everywhere("listen");
  const std::string place = loader.prefix().string() + file + (listens.empty() ? "" : (*listens[0])[0].text());
  about_ = {{"id", host_name() + '-' + short_digest(place).substr(0, 6)},
            {"version", SLUICE_VERSION},
            {"started_at", process_started},
            {"configuration",
             {{"file", file},
              {"digest", short_digest(words)},
              {"loaded_at", unix_time()},
              {"servers", http.all("server").size()},
              {"locations", loader.everywhere("location").size()}}}};
}

nlohmann::json GatewayStatus::report(Worker& worker) const {
  nlohmann::json status = about_;
  status["status"] = worker.draining() ? "draining" : "ok";
  for (const StatusSource* source : sources_) source->report(status, worker);
  return status;
}

}  // namespace sluice::features::admin
