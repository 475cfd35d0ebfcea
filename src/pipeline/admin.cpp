#include "sluice/pipeline/admin.hpp"

namespace sluice {

void begin_csv(Exchange& exchange, std::string_view file_name) {
  if (exchange.reply.head_sent()) return;
  exchange.begin_stream("text/csv; charset=utf-8");
  exchange.response.headers.set("Content-Disposition",
                                exchange.arena.join({"attachment; filename=\"", file_name, "\""}));
}

}  // namespace sluice
