#include "pipeline/core_settings.hpp"

#include "pipeline/server_tls.hpp"
#include "pipeline/usable_cores.hpp"
#include "sluice/pipeline/resolver_settings.hpp"

namespace sluice {
namespace {

constexpr std::size_t many = DirectiveRule::many;

void declare_directives_without_effect(Registry& registry) {
  for (const auto* name : {"load_module", "worker_rlimit_nofile", "worker_cpu_affinity", "master_process", "pcre_jit",
                           "timer_resolution", "lock_file", "thread_pool", "ssl_object_cache_inheritable"}) {
    registry.directive({name, {"main"}, 1, many, true});
  }
  for (const auto* name :
       {"use", "multi_accept", "accept_mutex", "accept_mutex_delay", "worker_aio_requests", "epoll_events"}) {
    registry.directive({name, {"events"}});
  }
  registry.directive({"debug_connection", {"events"}, 1, 1, true});
  constexpr std::string_view at_any_level =
      "sendfile_max_chunk tcp_nopush tcp_nodelay aio directio output_buffers postpone_output server_tokens "
      "types_hash_max_size types_hash_bucket_size server_names_hash_max_size server_names_hash_bucket_size "
      "variables_hash_max_size variables_hash_bucket_size map_hash_max_size map_hash_bucket_size "
      "client_header_buffer_size reset_timedout_connection open_file_cache open_file_cache_valid "
      "open_file_cache_min_uses open_file_cache_errors http2_recv_buffer_size http2_pool_size http2_streams_index_size "
      "http2_recv_timeout http2_idle_timeout http2_max_requests http2_max_field_size http2_max_header_size "
      "http2_max_concurrent_pushes http2_push http2_push_preload client_body_in_single_buffer msie_padding send_lowat "
      "read_ahead directio_alignment aio_write connection_pool_size request_pool_size subrequest_output_buffer_size";
  for (std::string_view rest = at_any_level; !rest.empty();) {
    const std::string_view name = take_until(rest, ' ');
    registry.directive({name, any_http_level, 1, many, name == "http2_push"});
  }
}

std::shared_ptr<const MediaTypes> read_types(Directives blocks) {
  auto types = std::make_shared<MediaTypes>();
  for (const Directive* block : blocks) {
    for (const Directive* entry : block->all("entry")) {
      if (entry->args.size() < 2) entry->fail("a type needs at least one extension");
      for (const Argument& extension : std::span{entry->args}.subspan(1))
        (*types)[lower_case(extension.text())] = (*entry)[0].text();
    }
  }
  return types;
}

void read_connection_settings(const Directive& block, RouteSettings& settings) {
  if (const Argument* time = block.value("client_body_timeout")) settings.body_timeout = time->duration();
  if (const Argument* time = block.value("send_timeout")) settings.send_timeout = time->duration();
  if (const Directive* keepalive = block.find("keepalive_timeout")) {
    settings.keepalive_timeout = (*keepalive)[0].duration();
    if (keepalive->args.size() > 1) settings.advertised_keepalive = (*keepalive)[1].duration();
  }
  if (const Argument* count = block.value("keepalive_requests"))
    settings.keepalive_requests = count->integer(0, std::numeric_limits<std::int64_t>::max());
  if (const Argument* time = block.value("keepalive_time")) settings.keepalive_time = time->duration();
  if (const Directive* browsers = block.find("keepalive_disable")) {
    settings.closes_for_msie6 = settings.closes_for_safari = false;
    for (const Argument& name : browsers->args) {
      const std::size_t browser = name.one_of({"none", "msie6", "safari"});
      settings.closes_for_msie6 |= browser == 1;
      settings.closes_for_safari |= browser == 2;
    }
  }
  if (const Argument* when = block.value("lingering_close"))
    settings.lingering.when = static_cast<Lingering::When>(when->one_of({"off", "on", "always"}));
  if (const Argument* time = block.value("lingering_time")) settings.lingering.time = time->duration();
  if (const Argument* time = block.value("lingering_timeout")) settings.lingering.timeout = time->duration();
  if (const Argument* flag = block.value("chunked_transfer_encoding")) settings.uses_chunks = flag->flag();
}

std::shared_ptr<const ErrorLog> read_error_log(Directives directives, Loader& loader) {
  auto log = std::make_shared<ErrorLog>();
  for (const Directive* directive : directives) {
    Level least = Level::error;
    if (directive->args.size() > 1) {
      least = static_cast<Level>(
          (*directive)[1].one_of({"debug", "info", "notice", "warn", "error", "crit", "alert", "emerg"}));
    }
    log->add(loader.log_output((*directive)[0]), least);
  }
  return log;
}

std::shared_ptr<const ErrorLog> default_error_log(const Directive& root, const ConfigSource& source, Loader& loader) {
  std::string path = source.error_log;
  if (path.empty()) path = loader.runs_as_daemon() ? "logs/error.log" : "stderr";
  auto log = std::make_shared<ErrorLog>();
  log->add(loader.log_output(Argument{root, {}, path}), Level::notice);
  return log;
}

}  // namespace

void declare_core_directives(Registry& registry) {
  for (const auto* name : {"worker_processes", "worker_shutdown_timeout", "daemon", "pid"}) {
    registry.directive({name, {"main"}});
  }
  registry.directive({"user", {"main"}, 1, 2});
  registry.directive({"error_log", {"main", "http", "server", "location"}, 1, 2, true});
  registry.directive({.name = "events", .in = {"main"}, .least_args = 0, .most_args = 0, .block = true});
  registry.directive({"worker_connections", {"events"}});
  registry.directive({.name = "http", .in = {"main"}, .least_args = 0, .most_args = 0, .block = true});
  registry.directive(
      {.name = "server", .in = {"http"}, .least_args = 0, .most_args = 0, .repeats = true, .block = true});
  registry.directive(
      {.name = "location", .in = {"server", "location"}, .most_args = 2, .repeats = true, .block = true});
  registry.directive({"listen", {"server"}, 1, many, true});
  registry.directive({"server_name", {"server"}, 1, many, true});
  registry.directive({"large_client_header_buffers", {"http", "server"}, 2, 2});
  for (const auto* name :
       {"client_header_timeout", "underscores_in_headers", "merge_slashes", "http2", "http2_max_concurrent_streams",
        "http2_body_preread_size", "ignore_invalid_headers", "max_headers"}) {
    registry.directive({name, {"http", "server"}});
  }
  for (const auto* name : {"client_max_body_size",
                           "client_body_timeout",
                           "send_timeout",
                           "keepalive_requests",
                           "default_type",
                           "absolute_redirect",
                           "port_in_redirect",
                           "client_body_buffer_size",
                           "http2_chunk_size",
                           "keepalive_time",
                           "lingering_close",
                           "lingering_time",
                           "lingering_timeout",
                           "chunked_transfer_encoding",
                           "max_ranges",
                           "server_name_in_redirect",
                           "log_subrequest",
                           "satisfy",
                           "client_body_in_file_only",
                           "msie_refresh"}) {
    registry.setting(name);
  }
  for (const auto* name : {"sendfile", "limit_rate", "limit_rate_after"})
    registry.directive({name, any_http_level_or_if});
  registry.directive({"keepalive_disable", any_http_level, 1, 2});
  registry.directive({.name = "limit_except", .in = {"location"}, .most_args = many, .block = true});
  registry.directive({"keepalive_timeout", any_http_level, 1, 2});
  registry.directive({"client_body_temp_path", any_http_level, 1, 4});
  registry.directive({"temp_files_max_size", {"http"}});
  registry.directive({"resolver", {"http", "server", "location", "upstream"}, 1, many});
  registry.directive({"resolver_timeout", {"http", "server", "location", "upstream"}});
  registry.directive({.name = "types",
                      .in = any_http_level,
                      .least_args = 0,
                      .most_args = 0,
                      .repeats = true,
                      .block = true,
                      .holds_data = true});
  registry.directive({"internal", {"location"}, 0, 0});
  declare_tls_directives(registry);
  declare_directives_without_effect(registry);
  for (const auto* name : {"worker_priority", "worker_rlimit_core"}) registry.directive({name, {"main"}});
}

std::filesystem::path pid_file_of(const Directive& root, const std::filesystem::path& prefix) {
  const Directive* pid = root.find("pid");
  return prefix / (pid && !pid->args.empty() ? (*pid)[0].text() : "logs/sluice.pid");
}

ProcessSettings read_process_settings(const Directive& root, const ConfigSource& source, Loader& loader) {
  ProcessSettings settings;
  if (const Directive* workers = root.find("worker_processes")) {
    settings.workers = (*workers)[0] == "auto" ? usable_cores() : (*workers)[0].integer(1, 1024);
  }
  if (const Directive* events = root.find("events")) {
    if (const Directive* most = events->find("worker_connections")) {
      settings.worker_connections = (*most)[0].integer(1, 10'000'000);
    }
  }
  if (const Directive* timeout = root.find("worker_shutdown_timeout"))
    settings.shutdown_timeout = (*timeout)[0].duration();
  settings.daemon = loader.runs_as_daemon();
  if (const Argument* priority = root.value("worker_priority"))
    settings.priority = static_cast<int>(priority->integer(-20, 20));
  if (const Argument* size = root.value("worker_rlimit_core")) settings.largest_core = size->size();
  settings.user = root.find("user");
  settings.pid_file = pid_file_of(root, source.prefix);
  settings.error_log =
      root.find("error_log") ? read_error_log(root.all("error_log"), loader) : default_error_log(root, source, loader);
  return settings;
}

RouteSettings read_route_settings(const Directive& block, RouteSettings inherited, Loader& loader) {
  RouteSettings settings = std::move(inherited);
  if (const Argument* size = block.value("client_max_body_size")) {
    settings.max_body_size = size->size() == 0 ? std::numeric_limits<std::uint64_t>::max() : size->size();
  }
  read_connection_settings(block, settings);
  for (const auto& [name, size] :
       {std::pair{"limit_rate", &settings.limit_rate}, std::pair{"limit_rate_after", &settings.limit_rate_after}}) {
    const Argument* given = block.value(name);
    if (given && size->emplace(loader.compile(*given)).constant()) given->size();
  }
  if (const Argument* count = block.value("max_ranges")) settings.max_ranges = count->integer(0, 1'000'000);
  if (const Argument* flag = block.value("server_name_in_redirect")) settings.server_name_in_redirect = flag->flag();
  if (const Argument* flag = block.value("log_subrequest")) settings.logs_subrequests = flag->flag();
  if (const Argument* rule = block.value("satisfy")) rule->one_of({"all", "any"});
  if (const Argument* flag = block.value("msie_refresh"); flag && flag->flag())
    flag->fail(R"("msie_refresh on" is not supported by Sluice)");
  if (const Argument* rule = block.value("client_body_in_file_only"))
    settings.body_file_name = static_cast<TempFile::Name>(rule->one_of({"off", "clean", "on"}));
  if (const Argument* type = block.value("default_type")) settings.default_type = type->text();
  if (const Argument* flag = block.value("absolute_redirect")) settings.absolute_redirect = flag->flag();
  if (const Argument* flag = block.value("port_in_redirect")) settings.port_in_redirect = flag->flag();
  if (block.find("types")) settings.types = read_types(block.all("types"));
  if (const Argument* size = block.value("client_body_buffer_size")) settings.body_buffer_size = size->size();
  if (block.find("client_body_temp_path") || !settings.body_temp_folder)
    settings.body_temp_folder = loader.temp_folder(block.value("client_body_temp_path"));
  if (const Argument* size = block.value("http2_chunk_size")) {
    if ((settings.http2_chunk_size = size->size()) == 0) size->fail_expecting("a size above 0");
  }
  if (const Argument* flag = block.value("sendfile")) settings.uses_sendfile = flag->flag();
  // The resolver is read here only so that a mistake in it is reported, even if nothing in the block uses it.
  if (block.find("resolver") || block.find("resolver_timeout")) resolver_in(block);
  if (block.find("internal")) settings.internal = true;
  if (block.find("error_log")) settings.error_log = read_error_log(block.all("error_log"), loader);
  return settings;
}

void read_server_settings(const Directive& block, VirtualServer& server) {
  if (const Directive* names = block.find("server_name")) {
    const std::string& first = (*names)[0].text();
    server.name = first.starts_with('~') ? first : lower_case(first.substr(first.starts_with('.') ? 1 : 0));
    server.shown_name = (*names)[0].shown();
  }
  if (const Directive* time = block.inherited("client_header_timeout")) server.header_timeout = (*time)[0].duration();
  if (const Directive* buffers = block.inherited("large_client_header_buffers")) {
    server.head_limits.line = (*buffers)[1].size();
    if (server.head_limits.line < 256 || server.head_limits.line > 1024 * 1024) {
      (*buffers)[1].fail_expecting("a size from 256 to 1m");
    }
    server.head_limits.total = server.head_limits.line * (*buffers)[0].integer(1, 1024);
  }
  if (const Directive* flag = block.inherited("underscores_in_headers"))
    server.underscores_in_headers = (*flag)[0].flag();
  if (const Argument* flag = block.inherited_value("ignore_invalid_headers"))
    server.ignores_invalid_headers = flag->flag();
  if (const Argument* most = block.inherited_value("max_headers"))
    server.head_limits.fields = most->integer(1, 100'000);
  if (const Argument* flag = block.inherited_value("http2")) server.http2.is_on = flag->flag();
  if (const Argument* most = block.inherited_value("http2_max_concurrent_streams"))
    server.http2.max_streams = static_cast<std::uint32_t>(most->integer(1, 10'000));
  if (const Argument* size = block.inherited_value("http2_body_preread_size")) {
    if (size->size() == 0 || size->size() > 1024 * 1024 * 1024) size->fail_expecting("a size from 1 to 1g");
    server.http2.initial_window = static_cast<std::uint32_t>(size->size());
  }
  if (const Directive* flag = block.inherited("merge_slashes")) server.merge_slashes = (*flag)[0].flag();
}

}  // namespace sluice
