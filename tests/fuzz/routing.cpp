// A request goes through locations, rewrites and templates. No path climbs, and no value ends a field's line.

#include "fuzz.hpp"
#include "load.hpp"
#include "pipeline/driver.hpp"

namespace sluice {
namespace {

// Every location has its own content, because serving a file needs a worker and this request has none.
constexpr std::string_view routes = R"conf(http {
  map $http_x_kind $kind { hostnames; *.a.test one; ~^(?<word>\w+)$ $word; default $arg_kind; }
  split_clients $cookie_id $share { 10% a; * b; }
  server {
    listen 127.0.0.1:1;
    server_name ~^(?<site>.+)\.test$;
    set_real_ip_from 0.0.0.0/0; set_real_ip_from unix:;
    real_ip_header X-Forwarded-For; real_ip_recursive on;
    add_header X-All "$uri $args $host $remote_addr $remote_user $kind $share $site $cookie_a" always;
    error_page 404 /said;
    location = /said   { return 200 "$json_a ${json_b.c} $form_a $arg_a $http_x_a"; }
    location ^~ /away/ { return 302 /$arg_to$uri; }
    location ~* ^/old/(.*)$ { rewrite ^/old/(.*) /$1?from=$1 last; respond 200 unmatched; }
    location /moved    { if ($args ~ "a=(.+)") { rewrite ^ http://$host/$1 permanent; } return 404; }
    location /         { respond 200 $request_uri; }
  }
})conf";

struct FakeStream final : ClientStream {
  Task<BodyPiece> read_body() override { co_return BodyPiece{body, true}; }
  Task<bool> write(Piece piece) override { co_return is_answered = piece.last; }

  std::string_view body;
  bool is_answered = false;
};

}  // namespace

void try_input(std::string_view input) {
  static ProcessState process;
  static const std::shared_ptr<Configuration> configuration = load_text(routes, process);
  const ConnectionInfo connection;
  FakeStream client;
  Exchange exchange{client};
  exchange.connection = &connection;
  const Parsed head = MessageParser{}.parse_request_head(input, {}, exchange.arena, exchange.request);
  if (!head.complete || head.error) return;
  client.body = input.substr(head.consumed);
  if (admit(exchange, *configuration->addresses.find({*IpAddress::parse("127.0.0.1"), 1}))) return;
  require((std::string{exchange.request.uri} + '/').find("/../") == std::string::npos);
  drive_request(exchange).result();
  require(client.is_answered);
  for (const Field& field : exchange.response.headers) {
    std::string line;
    append_field(line, field.name, field.value);
    require(line.find_first_of("\r\n") == line.size() - 2);
  }
}

}  // namespace sluice
