#pragma once

#include <optional>
#include <string_view>

#include "features/proxy/settings.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/upstream/upstreams.hpp"

namespace sluice::features::proxy {

// A `proxy_pass` URL, split.
struct ProxyUrl : upstream::Destination {
  // The result is absent unless the URL starts with "http://" or "https://" and names a host.
  static std::optional<ProxyUrl> of(std::string_view text);
  void bind(const Argument& written, RouteBuilder& route);

  static constexpr std::string_view expected = "a URL that starts with http:// or https://";

  std::string_view text;
  std::string_view uri;  // If this is empty, the request's own URI is passed.
  // The part of the request's URI that `uri` replaces, unless the URL has variables.
  std::optional<std::string_view> location_path;
  bool has_variables = true;
};

// What a request's head becomes on its way to an HTTP server, and how the reply's redirects are rewritten.
class HttpProtocol final : public upstream::Protocol {
 public:
  using Settings = ProxySettings;
  using Address = ProxyUrl;

  HttpProtocol(const ProxySettings& settings, const ProxyUrl& url) : settings_(settings), url_(url) {}

  upstream::CodecFactory codec() const override {
    return settings_.version == Version::http_2 ? nullptr : upstream::make_http1_codec;
  }
  bool can_stream_unknown_length() const override { return settings_.version != Version::http_1_0; }
  // Returns WebSocket, or the protocol that `proxy_set_header Upgrade` names.
  std::string_view wanted_upgrade(Exchange& exchange) const override;
  bool append_head(std::string& out, Exchange& exchange, const upstream::RequestFraming& framing) const override;
  upstream::Http2Head http2_head(Exchange& exchange) const override;
  std::string_view value_for_client(const Field& field, Exchange& exchange) const override;

 private:
  using Version = ProxySettings::Version;

  const ProxySettings& settings_;
  const ProxyUrl& url_;
};

}  // namespace sluice::features::proxy
