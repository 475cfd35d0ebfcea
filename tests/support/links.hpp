#pragma once

#include "support/any_redis.hpp"
#include "support/harness.hpp"

namespace sluice::test {

inline const std::string link_routes = R"(
    location ^~ /api       { return 404; }
    location = /api/create { shortlink_create; }
    location = /api/stats  { shortlink_stats; }
    location = /api/open   { shortlink_stats public; }
    location = /api/qr     { shortlink_qr; }
    location ~ "^/([\w-]{3,64})$" { shortlink_redirect $1; })" +
                                       observed;

inline const std::string browser_agent = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";
inline const Headers as_bot{{"User-Agent", "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)"}};

/// `body` is JSON or a form.
inline Response create(const Gateway& gateway, std::string body) {
  return gateway.post("/api/create", std::move(body));
}

/// The new link's code.
inline std::string shorten(const Gateway& gateway, std::string body) {
  const Response response = create(gateway, std::move(body));
  if (response.status != 200) throw std::runtime_error{response.body};
  return response.json("/data/short_code");
}

inline Response visit(const Gateway& gateway, const std::string& rest, Headers headers = {}) {
  if (header_value(headers, "User-Agent") == absent) headers.emplace_back("User-Agent", browser_agent);
  return gateway.get("/" + rest, std::move(headers));
}

inline std::string statistic(const Gateway& gateway, const std::string& code, std::string_view pointer) {
  return gateway.admin("GET", "links/" + code + "/stats").json(fmt::format("/data/{}", pointer));
}

inline bool counts(const Gateway& gateway, const std::string& code, int clicks) {
  return eventually([&] { return statistic(gateway, code, "clicks") == std::to_string(clicks); });
}

/// A database in which 192.0.2.0/24 is in Sweden, and 2001:db8::/32 in Japan.
inline void write_country_database(const std::string& path) {
  const Outcome outcome = run({"perl", "-MMaxMind::DB::Writer::Tree", "-e", R"(
      my $tree = MaxMind::DB::Writer::Tree->new(ip_version => 6, record_size => 24, database_type => 'Test',
          languages => ['en'], description => {en => 'Test'}, remove_reserved_networks => 0,
          map_key_type_callback => sub { $_[0] eq 'country' ? 'map' : 'utf8_string' });
      $tree->insert_network('192.0.2.0/24', {country => {iso_code => 'SE'}});
      $tree->insert_network('2001:db8::/32', {country => {iso_code => 'JP'}});
      open my $file, '>:raw', $ARGV[0] or die $!;
      $tree->write_tree($file);)",
                               path});
  if (outcome.status != 0) throw std::runtime_error{outcome.err};
}

}  // namespace sluice::test
