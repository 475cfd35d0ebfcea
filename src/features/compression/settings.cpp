#include "features/compression/settings.hpp"

#include <bit>

#include "sluice/base/text.hpp"

namespace sluice::features::compression {
namespace {

struct Family {
  std::string name;
  const Coding* coding;
  std::string_view suffix;
  int least_level;
  int most_level;
  int default_level;
};

const Family families[] = {{"brotli", &brotli_coding, ".br", 0, 11, 6},
                           {"zstd", &zstd_coding, ".zst", 1, 22, 1},
                           {"gzip", &gzip_coding, ".gz", 1, 9, 1}};
constexpr int default_brotli_window_bits = 19;

int read_window_bits(const Argument& size) {
  if (!std::has_single_bit(size.size()) || size.size() < 1024 || size.size() > 16 * 1024 * 1024)
    size.fail_expecting("a power of two from 1k to 16m");
  return std::countr_zero(size.size());
}

CodingSettings read_family(const Family& family, RouteBuilder& route) {
  const Directive& block = route.block();
  CodingSettings settings{family.coding, family.suffix, route.flag(family.name, false)};
  if (const Argument* mode = block.inherited_value(family.name + "_static"))
    settings.serves_static = static_cast<CodingSettings::Static>(mode->one_of({"off", "on", "always"}));
  const Argument* level = block.inherited_value(family.name + "_comp_level");
  settings.encoder.level =
      level ? static_cast<int>(level->integer(family.least_level, family.most_level)) : family.default_level;
  if (family.coding == &brotli_coding) {
    const Argument* window = block.inherited_value("brotli_window");
    settings.encoder.window_bits = window ? read_window_bits(*window) : default_brotli_window_bits;
  }
  if (const Argument* size = block.inherited_value(family.name + "_min_length")) settings.min_length = size->size();
  for (const Directive* listed : block.inherited_all(family.name + "_types")) {
    for (const Argument& type : listed->args) settings.types.push_back(type.text());
  }
  return settings;
}

GzipRules read_gzip_rules(RouteBuilder& route) {
  GzipRules rules;
  if (const Argument* version = route.block().inherited_value("gzip_http_version"))
    rules.least_http_version = version->one_of({"1.0", "1.1"}) == 0 ? 10 : 11;
  for (const Directive* directive : route.block().inherited_all("gzip_proxied")) {
    for (const Argument& word : directive->args) {
      word.one_of({"off", "expired", "no-cache", "no-store", "private", "no_last_modified", "no_etag", "auth", "any"});
      rules.proxied.push_back(lower_case(word.text()));
    }
  }
  for (const Directive* directive : route.block().inherited_all("gzip_disable")) {
    for (const Argument& word : directive->args) {
      if (word == "msie6") {
        rules.disables_msie6 = true;
      } else {
        rules.disabled_agents.push_back(route.loader().regex(word, true));
      }
    }
  }
  return rules;
}

}  // namespace

void declare_directives(Registry& registry) {
  for (const auto* name :
       {"gzip_static", "gzip_comp_level", "gzip_min_length", "gzip_vary", "gzip_http_version", "brotli_static",
        "brotli_comp_level", "brotli_min_length", "brotli_window", "zstd_static", "zstd_comp_level", "zstd_min_length"})
    registry.setting(name);
  for (const auto* name : {"gzip", "brotli", "zstd"}) registry.directive({name, any_http_level_or_if});
  for (const auto* name : {"gzip_types", "gzip_proxied", "gzip_disable", "brotli_types", "zstd_types"})
    registry.directive({name, any_http_level, 1, DirectiveRule::many, true});
  // These size the modules' own buffers, and have no visible effect.
  for (const auto* name : {"gzip_buffers", "brotli_buffers", "zstd_buffers"})
    registry.directive({name, any_http_level, 2, 2});
  for (const auto* name : {"gzip_window", "gzip_hash", "gzip_no_buffer", "postpone_gzipping"}) registry.setting(name);
}

Settings read_settings(RouteBuilder& route) {
  Settings settings{.gzip = read_gzip_rules(route), .adds_vary = route.flag("gzip_vary", true)};
  for (const Family& family : families) {
    CodingSettings coding = read_family(family, route);
    if (coding.is_on || coding.serves_static != CodingSettings::Static::off)
      settings.codings.push_back(std::move(coding));
  }
  return settings;
}

}  // namespace sluice::features::compression
