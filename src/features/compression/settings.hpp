#pragma once

#include <string>
#include <vector>

#include "features/compression/encoder.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::compression {

// One of the families of directives: `gzip_`, `brotli_` or `zstd_`.
struct CodingSettings {
  enum class Static { off, on, always };

  const Coding* coding = nullptr;
  std::string_view suffix;  // A precompressed file's name ends with this suffix.
  bool is_on = false;
  Static serves_static = Static::off;
  EncoderSettings encoder;
  std::uint64_t min_length = 20;
  std::vector<std::string> types{"text/html"};
};

// The directives that keep gzip from some clients. The other codings have none.
struct GzipRules {
  int least_http_version = 11;
  std::vector<std::string> proxied;  // These are the words of `gzip_proxied`.
  bool disables_msie6 = false;
  std::vector<Regex> disabled_agents;
};

struct Settings {
  std::vector<CodingSettings> codings;  // Only those in use are listed, and the most preferred is first.
  GzipRules gzip;
  bool adds_vary = true;
};

void declare_directives(Registry& registry);
Settings read_settings(RouteBuilder& route);

}  // namespace sluice::features::compression
