#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/upstream/protocol.hpp"
#include "sluice/upstream/settings.hpp"

// What FastCGI and uwsgi share: a request is a list of variables, and a reply's head may give its status in a field.
namespace sluice::upstream {

// A block's `fastcgi_param` or `uwsgi_param` directives.
class CgiParams {
 public:
  // Never returns null.
  static std::shared_ptr<const CgiParams> of(RouteBuilder& route, InheritedList<CgiParams>& directives);

  // Visits the configured parameters, and then one HTTP_ parameter for each of the client's header fields.
  void for_each(Exchange& exchange, const RequestFraming& framing, bool with_clients_fields,
                const std::function<void(std::string_view name, std::string_view value)>& visit) const;

 private:
  struct Param {
    std::string name;
    Template value;
    bool only_if_not_empty;
  };

  std::vector<Param> params_;
};

// Reads a reply's head, which either starts with an HTTP status line or is in CGI's form, and then the body after it.
class CgiReplyParser {
 public:
  // Offer the same input again, with more after it, until the result is complete.
  Parsed parse_head(std::string_view input, bool answers_head_request, std::size_t largest_head, Arena& arena,
                    Response& head);
  MessageParser& body_parser() { return parser_; }
  const MessageParser& body_parser() const { return parser_; }

 private:
  MessageParser parser_;
  std::size_t searched_ = 0;
};

}  // namespace sluice::upstream
