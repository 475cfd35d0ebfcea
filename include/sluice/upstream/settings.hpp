#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/pipeline/feature.hpp"
#include "sluice/pipeline/reply_writer.hpp"
#include "sluice/upstream/tls_settings.hpp"

// The settings that every upstream protocol has. Each protocol's directives share a prefix, such as "proxy_".
namespace sluice::upstream {

using FieldNames = std::vector<std::string>;

bool lists(const FieldNames& names, std::string_view name);

// Protocols of one family have the same directives and defaults.
enum class Family { http, cgi, grpc };

// When a request goes on to another server.
struct NextUpstream {
  bool on_error = true;
  bool on_timeout = true;
  bool on_invalid_head = false;
  std::vector<int> on_statuses;
  bool repeats_any_method = false;
  std::size_t most_tries = 0;  // For the tries and for the time, 0 means no limit.
  Duration time_limit{0};
};

// The bounds on one request to one server.
struct CallLimits {
  Duration send_timeout{60'000};
  Duration read_timeout{60'000};
  std::size_t largest_head = 64 * 1024;
};

// How one location uses its upstream. The defaults are nginx's, except for larger buffers.
struct Settings {
  bool hides(std::string_view field_name) const;

  Family family = Family::http;
  Duration connect_timeout{60'000};
  CallLimits limits;
  bool uses_tcp_keepalive = false;
  bool passes_body = true;
  bool passes_headers = true;
  bool passes_trailers = false;
  bool ignores_client_abort = false;
  bool intercepts_errors = false;
  bool buffers_request = true;
  bool buffers_reply = true;
  bool obeys_accel_redirect = true;
  bool obeys_accel_buffering = true;
  bool obeys_accel_limit_rate = true;
  bool forces_ranges = false;
  std::optional<Template> method;  // This and the body replace the client's own.
  std::optional<Template> body;
  std::optional<Template> read_rate;
  std::optional<Template> local_address;
  bool is_transparent = false;
  ReplyBuffering buffering;
  NextUpstream next;
  std::optional<UpstreamTls> tls;  // These settings are present if the destination may use TLS.
  std::shared_ptr<const FieldNames> hidden;
  std::shared_ptr<const FieldNames> passed;
  std::shared_ptr<const std::vector<Template>> early_hints;
};

class SettingsReader {
 public:
  SettingsReader(std::string_view prefix, Family family);

  void declare(Registry& registry) const;
  // False if the block has no directive with this prefix, so that there is nothing to use or to check.
  bool is_worth_reading(const RouteBuilder& route) const;
  Settings read(RouteBuilder& route);

 private:
  std::string_view prefix_;
  Family family_;
  InheritedList<FieldNames> hidden_;
  InheritedList<FieldNames> passed_;
  InheritedList<std::vector<Template>> early_hints_{"early_hints"};
};

// Joins a prefix and a name. The text lasts as long as the process. Call this only while a configuration loads.
std::string_view directive_name(std::string_view prefix, std::string_view rest);

}  // namespace sluice::upstream
