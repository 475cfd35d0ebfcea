#pragma once

#include <optional>
#include <string>
#include <vector>

#include "features/rate_limit/key_encoding.hpp"
#include "features/rate_limit/policy.hpp"
#include "features/rate_limit/rate.hpp"
#include "features/rate_limit/zone_totals.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::rate_limit {

// The settings of one `rate_limit_zone`, `limit_req_zone` or `limit_conn_zone` directive.
struct Zone {
  enum class OnError { local, allow, deny };
  enum class OnEmpty { address, skip, deny };

  Zone(const Directive& directive, Loader& loader);

  bool is_nginx_zone() const { return source->name != "rate_limit_zone"; }
  // The templates that are read when the limit is checked.
  std::vector<const Template*> templates() const;
  Sources sources() const;
  bool needs_identity() const;
  // Returns true if one of those templates reads a variable that a script has not set yet.
  bool awaits_script(const Exchange& exchange) const;
  std::string_view render_key(Exchange& exchange) const;
  // Masks an IPv6 address to its `ipv6_prefix` network. Text that is not an address is returned unchanged.
  std::string_view group_address(std::string_view text, Arena& arena) const;

  // The client that an admin request names with `key` or `address`. Throws BadInput.
  std::optional<ClientKey> key_in_query(Exchange& exchange) const;
  // How the operator is shown a client's key, and a stored name of one, which may be in braces.
  std::string shown_client(std::string_view text) const;
  std::string shown_key(std::string_view stored) const;

  const Directive* source;
  std::string name;
  Template key;
  const Variable* binary_address;
  std::optional<Template> cost;
  std::optional<Template> settle;
  PolicySource policy_source;
  Policy policy;
  Duration history{0};
  bool is_local = false;
  bool shadow = false;
  KeyEncoding encoding;
  bool hides_keys = false;
  std::optional<Argument> redis_name;
  OnError on_error = OnError::local;
  OnEmpty on_empty = OnEmpty::address;
  int ipv6_prefix = 64;
  std::size_t local_bytes = 32 * 1024 * 1024;
  std::shared_ptr<ZoneTotals> totals;

 private:
  void read_own_options(Loader& loader);
  void read_nginx_options(Loader& loader);
};

// The name that a zone's directive gives it.
Argument zone_name_of(const Directive& directive);

}  // namespace sluice::features::rate_limit
