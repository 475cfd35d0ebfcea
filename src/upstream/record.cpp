#include "upstream/record.hpp"

#include "sluice/base/text.hpp"
#include "sluice/pipeline/field_variables.hpp"

namespace sluice::upstream {
namespace {

template <class Read>
Variable of_record(Read read) {
  return Variable::given_by(source::reply, [read](Exchange& exchange) -> Value {
    const Record* record = exchange.find<Record>();
    return record ? Value{read(*record, exchange.arena)} : std::nullopt;
  });
}

Variable seconds_until(Instant Record::*event) {
  return of_record([event](const Record& record, Arena& arena) -> Value {
    if (record.*event == Instant{}) return std::nullopt;
    return seconds_text(record.*event - record.started, arena);
  });
}

}  // namespace

void Record::begin(std::string_view new_host, bool is_secure) {
  *this = {new_host, is_secure, addresses.empty() ? "" : " : ", addresses, statuses};
}

void Record::add_attempt(std::string_view address, int status, Arena& arena) {
  addresses = arena.join({addresses, separator, address});
  statuses = arena.join({statuses, separator, arena.keep_integer(status)});
  separator = ", ";
}

void Record::keep_fields(const Headers& headers, Arena& arena) {
  auto* copies = static_cast<Field*>(arena.allocate(headers.size() * sizeof(Field), alignof(Field)));
  fields = {copies, std::uninitialized_copy(headers.begin(), headers.end(), copies)};
}

void declare_variables(Registry& registry) {
  registry.variable("proxy_host", of_record([](const Record& record, Arena&) { return record.host; }));
  registry.variable(
      "proxy_port", of_record([](const Record& record, Arena& arena) {
        return arena.keep_integer(HostPort::parse(record.host, record.secure ? 443 : 80).value_or(HostPort{}).port);
      }));

  registry.variable("upstream_addr",
                    of_record([](const Record& record, Arena&) { return unless_empty(record.addresses); }));
  registry.variable("upstream_status",
                    of_record([](const Record& record, Arena&) { return unless_empty(record.statuses); }));
  registry.variable("upstream_response_length", of_record([](const Record& record, Arena& arena) {
                      return arena.keep_integer(static_cast<std::int64_t>(record.body_bytes));
                    }));
  registry.variable("upstream_connect_time", seconds_until(&Record::connected));
  registry.variable("upstream_header_time", seconds_until(&Record::head_received));
  registry.variable("upstream_response_time", seconds_until(&Record::finished));
  registry.variable_family("upstream_trailer_", [](std::string_view wanted) {
    return of_record([name = std::string{wanted}](const Record& record, Arena& arena) {
      return joined_field(record.trailers, name, arena);
    });
  });
  registry.variable_family("upstream_http_", [](std::string_view wanted) {
    Variable variable = of_record([name = std::string{wanted}](const Record& record, Arena& arena) {
      Headers headers;
      for (const Field& field : record.fields) headers.add(field.name, field.value);
      return joined_field(headers, name, arena);
    });
    variable.sources |= sources_of_part(wanted);
    return variable;
  });
}

}  // namespace sluice::upstream
