#include "sluice/pipeline/admin.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/text.hpp"

namespace sluice {

void begin_csv(Exchange& exchange, std::string_view file_name) {
  if (exchange.reply.head_sent()) return;
  exchange.begin_stream("text/csv; charset=utf-8");
  exchange.response.headers.set("Content-Disposition",
                                exchange.arena.join({"attachment; filename=\"", file_name, "\""}));
}

// Compression makes an ETag weak, and the version is the same all the same.
std::string_view wanted_version(const Exchange& exchange) {
  std::string_view tag = trim(exchange.request.headers.find("If-Match").value_or(""));
  if (tag.starts_with("W/")) tag.remove_prefix(2);
  return tag.size() > 2 && tag.starts_with('"') && tag.ends_with('"') ? tag.substr(1, tag.size() - 2) : tag;
}

Verdict respond_versioned(Exchange& exchange, const nlohmann::json& data) {
  exchange.response.headers.set("ETag",
                                exchange.arena.join({"\"", data.at("version").get_ref<const std::string&>(), "\""}));
  return exchange.respond_data(data);
}

}  // namespace sluice
