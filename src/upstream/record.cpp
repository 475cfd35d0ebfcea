#include "upstream/record.hpp"

#include <memory>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/field_variables.hpp"

namespace sluice::upstream {
namespace {

using Try = Record::Try;

// `read` gives empty text for a try that has no such value.
template <class Read>
Variable of_tries(Read read) {
  return Variable::given_by(source::reply, [read](Exchange& exchange) -> Value {
    const Record* record = exchange.find<Record>();
    if (!record) return std::nullopt;
    if (record->tries.size() == 1) return unless_empty(read(record->tries[0], exchange.arena));
    std::string list;
    for (const Try& one : record->tries) {
      const std::string_view value = read(one, exchange.arena);
      list.append(list.empty() ? "" : one.starts_upstream ? " : " : ", ").append(value.empty() ? "-" : value);
    }
    return unless_empty(exchange.arena.keep(list));
  });
}

Variable seconds_until(Instant Try::*event) {
  return of_tries([event](const Try& one, Arena& arena) {
    return one.*event == Instant{} ? "" : seconds_text(one.*event - one.started, arena);
  });
}

Variable count_of(std::uint64_t Try::*count) {
  return of_tries(
      [count](const Try& one, Arena& arena) { return arena.keep_integer(static_cast<std::int64_t>(one.*count)); });
}

// A reply from the cache has the fields that the upstream once sent with it, under any that it has sent just now.
Headers upstream_fields(const Exchange& exchange) {
  const Record* record = exchange.find<Record>();
  const CachedBody* cached = exchange.response.cached_body;
  Headers fresh;
  for (const Field& field :
       record && (!cached || exchange.backend.made_reply) ? record->fields : std::span<const Field>{})
    fresh.add(field.name, field.value);
  if (!cached) return fresh;
  Headers all = fresh;
  for (const Field& field : cached->origin_fields) {
    if (!fresh.find(field.name)) all.add(field.name, field.value);
  }
  return all;
}

Value cookie_value(const Headers& fields, std::string_view name) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, "Set-Cookie")) continue;
    std::string_view rest = field.value;
    std::string_view pair = take_until(rest, ';');
    if (equals_ignoring_case(trim(take_until(pair, '=')), name)) return trim(pair);
  }
  return std::nullopt;
}

}  // namespace

void Record::begin_upstream(Instant now) {
  tries.push_back({.starts_upstream = true, .started = now});
  fields = {};
  trailers.clear();
}

void Record::begin_next_try(Instant now) {
  latest().finished = now;
  tries.push_back({.started = now});
}

void Record::keep_fields(const Headers& headers, Arena& arena) {
  auto* copies = static_cast<Field*>(arena.allocate(headers.size() * sizeof(Field), alignof(Field)));
  fields = {copies, std::uninitialized_copy(headers.begin(), headers.end(), copies)};
}

void declare_variables(Registry& registry) {
  registry.variable("upstream_addr", of_tries([](const Try& one, Arena&) { return one.address; }));
  registry.variable("upstream_status", of_tries([](const Try& one, Arena& arena) {
                      return one.status == 0 ? "" : arena.keep_integer(one.status);
                    }));
  registry.variable("upstream_response_length", count_of(&Try::body_bytes));
  registry.variable("upstream_bytes_sent", count_of(&Try::bytes_sent));
  registry.variable("upstream_bytes_received", count_of(&Try::bytes_received));
  registry.variable("upstream_connect_time", seconds_until(&Try::connected));
  registry.variable("upstream_header_time", seconds_until(&Try::head_received));
  registry.variable("upstream_response_time", seconds_until(&Try::finished));
  registry.variable_family("upstream_trailer_", [](std::string_view wanted) {
    return Variable::given_by(source::reply, [name = std::string{wanted}](Exchange& exchange) {
      const Record* record = exchange.find<Record>();
      return record ? joined_field(record->trailers, name, exchange.arena) : std::nullopt;
    });
  });
  registry.variable_family("upstream_http_", [](std::string_view wanted) {
    Variable variable = Variable::given_by(source::reply, [name = std::string{wanted}](Exchange& exchange) {
      return joined_field(upstream_fields(exchange), name, exchange.arena);
    });
    variable.sources |= sources_of_part(wanted);
    return variable;
  });
  registry.variable_family("upstream_cookie_", [](std::string_view wanted) {
    Variable variable = Variable::given_by(source::reply, [name = std::string{wanted}](Exchange& exchange) {
      return cookie_value(upstream_fields(exchange), name);
    });
    variable.sources |= source::credential;
    return variable;
  });
}

}  // namespace sluice::upstream
