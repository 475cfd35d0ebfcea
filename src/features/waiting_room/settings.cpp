#include "features/waiting_room/settings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/redis/sale_keys.hpp"

namespace sluice::features::waiting_room {
namespace {

Duration read_time(const Options& options, std::string_view name, Duration otherwise) {
  const Argument* given = options.find(name);
  if (!given) return otherwise;
  if (given->duration() < std::chrono::seconds{1} || given->duration() > std::chrono::days{7})
    given->fail_expecting("a time from 1s to 7d");
  return given->duration();
}

}  // namespace

AdmitRate AdmitRate::of(const Argument& text) {
  const std::size_t slash = text.text().find('/');
  if (slash == std::string::npos || slash + 1 == text.text().size()) text.fail_expecting("a rate such as 100/1m");
  const Argument period = text.slice(slash + 1);
  constexpr std::int64_t units_ms[] = {1000, 60'000, 3'600'000};
  const std::int64_t window_ms =
      is_digit(period.text()[0]) ? period.duration().count() : units_ms[period.one_of({"s", "m", "h"})];
  if (window_ms < 1 || window_ms > 86'400'000) period.fail_expecting("a period of at most 1d");
  return {text.slice(0, slash).integer(1, 1'000'000), window_ms};
}

std::string AdmitRate::text() const {
  if (window_ms % 60'000 == 0) return fmt::format("{}/{}m", count, window_ms / 60'000);
  return window_ms % 1000 == 0 ? fmt::format("{}/{}s", count, window_ms / 1000)
                               : fmt::format("{}/{}ms", count, window_ms);
}

RoomSettings::RoomSettings(const Argument& room_name, const Options& options)
    : name(room_name.text()), active(options.required("active").integer(1, most_active)) {
  const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '-'; };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, is_allowed) || name == "off")
    room_name.fail_expecting("a room's name, of up to 64 letters, digits, dashes and underscores");
  if (const Argument* given = options.find("admit")) admit = AdmitRate::of(*given);
  if (const Argument* given = options.find("max_waiting")) max_waiting = given->integer(1, 100'000'000);
  session = read_time(options, "session", session);
  grace = read_time(options, "grace", grace);
  claim_within = read_time(options, "claim_within", std::max(claim_within, session));

  if (const Argument* given = options.find("opens")) {
    opens_at = parse_time(given->text()).value_or(0);
    if (opens_at == 0) given->fail_expecting("a time with its offset, such as 2030-01-31T10:00:00+01:00");
  }
  if (const Argument* given = options.find("sale")) {
    sale = given->text();
    if (sale.empty() || sale.size() > longest_sale_id || sale.find('$') != std::string::npos || !is_utf8(sale))
      given->fail_expecting("one sale's id, with no variable");
  } else if (const Argument* time = options.find("claim_within")) {
    time->fail(R"("claim_within=" is only for a room with "sale=")");
  }
}

std::string RoomSettings::text() const {
  return fmt::format("{} {} {} {} {} {} {} {} {}", name, active, admit.text(), session.count(), grace.count(),
                     claim_within.count(), opens_at, max_waiting, sale);
}

}  // namespace sluice::features::waiting_room
