#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/upstream/protocol.hpp"
#include "sluice/upstream/settings.hpp"

// The header fields of a request to an HTTP server of any version.
namespace sluice::upstream {

// A block's `proxy_set_header` or `grpc_set_header` directives.
struct SetHeaders {
  struct Header {
    std::string name;
    Template value;
  };

  // Never returns null.
  static std::shared_ptr<const SetHeaders> of(RouteBuilder& route, InheritedList<SetHeaders>& directives);

  std::string_view host_for(Exchange& exchange, std::string_view otherwise) const {
    const std::string_view given = host ? host->render(exchange) : "";
    return given.empty() ? otherwise : given;
  }

  // Visits the name and value of each field but Host and those that frame the request.
  template <class Visit>
  void for_each_field(Exchange& exchange, bool with_clients_fields, Visit visit) const {
    for (const Header& header : headers) {
      const std::string_view value = header.value.render(exchange);
      if (!value.empty()) visit(header.name, value);
    }
    if (!with_clients_fields) return;
    const HopByHop hop_by_hop{exchange.request.headers};
    for (const Field& field : exchange.request.headers) {
      if (!hop_by_hop.contains(field.name) && !lists(replaced, field.name)) visit(field.name, field.value);
    }
  }

  std::vector<Header> headers;
  std::optional<Template> host;
  std::optional<Template> connection;
  std::optional<Template> upgrade;
  FieldNames replaced;  // The client's headers with these names are not passed on.
};

// Appends the request's own target, which is byte for byte the client's unless it has been rewritten.
void append_request_target(std::string& out, const Request& request);

// Appends a decoded path, encoded as far as it needs to be, and then the request's query.
void append_path_and_query(std::string& out, std::string_view path, const Request& request);

}  // namespace sluice::upstream
