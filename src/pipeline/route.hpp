#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/net/temp_file.hpp"
#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/reply_filter.hpp"
#include "sluice/pipeline/template.hpp"
#include "sluice/pipeline/tls_hook.hpp"

namespace sluice {

using MediaTypes = StringMap<std::string>;  // The key is the extension in lower case.

// How a connection that is being closed reads and drops what its client still sends.
struct Lingering {
  enum class When { off, on, always };

  When when = When::on;
  Duration time{30'000};
  Duration timeout{5000};
};

// The core's settings that a location can change. The defaults are nginx's, except for a larger body buffer and
// sendfile.
struct RouteSettings {
  std::uint64_t max_body_size = 1024 * 1024;
  std::uint64_t body_buffer_size = 64 * 1024;
  TempFile::Name body_file_name = TempFile::Name::none;  // Unless this is `none`, every body goes to a file.
  std::shared_ptr<const TempFolder> body_temp_folder;
  bool uses_sendfile = true;
  std::size_t http2_chunk_size = 16 * 1024;
  Duration body_timeout{60'000};
  Duration send_timeout{60'000};
  Duration keepalive_timeout{75'000};
  Duration advertised_keepalive{0};
  std::uint64_t keepalive_requests = 1000;
  Duration keepalive_time{3'600'000};
  bool closes_for_msie6 = true;
  bool closes_for_safari = false;
  Lingering lingering;
  bool uses_chunks = true;
  std::size_t max_ranges = std::numeric_limits<std::size_t>::max();
  std::optional<Template> limit_rate;
  std::optional<Template> limit_rate_after;
  std::string default_type = "text/plain";
  std::shared_ptr<const MediaTypes> types =
      std::make_shared<MediaTypes>(MediaTypes{{"html", "text/html"}, {"gif", "image/gif"}, {"jpg", "image/jpeg"}});
  bool absolute_redirect = true;
  bool port_in_redirect = true;
  bool server_name_in_redirect = false;
  bool logs_subrequests = false;
  bool internal = false;
  std::shared_ptr<const ErrorLog> error_log;
};

// A location, compiled into flat lists. A server has one too, for requests that match no location.
struct Route {
  using Handlers = std::vector<std::shared_ptr<const Handler>>;
  using Filters = std::vector<std::shared_ptr<const ReplyFilter>>;
  using TlsHooks = std::vector<std::shared_ptr<const TlsHook>>;

  const Directive* block = nullptr;
  RouteSettings settings;
  TlsHooks hello_hooks;
  TlsHooks certificate_hooks;
  Handlers arrival;
  Handlers handlers;  // The rewrite, access and content handlers are in that order.
  std::size_t access_begin = 0;
  std::optional<std::size_t> late_rewrite;  // This is the index of the only access handler that subrequests run.
  std::size_t content_begin = 0;
  std::string_view content_name;
  std::shared_ptr<const ErrorPages> error_pages;
  Filters filters;
  std::vector<std::shared_ptr<const LogHandler>> log;
  // These are the filters of the transform and encode stages.
  std::vector<std::pair<FilterStage, const ReplyFilter*>> body_changers;
  std::vector<std::shared_ptr<const Route>> branches;  // These are the routes of the location's `if` blocks.
  // A request whose method is not listed takes the route of `limit_except`, if there is one.
  std::shared_ptr<const Route> limited;
  std::vector<std::string> unlimited_methods;
  bool arrival_needs_body = false;
  bool needs_body = false;
  bool redirects_to_trailing_slash = false;
};

}  // namespace sluice
