#include "server/replay_table.hpp"

#include <algorithm>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_hours = 5;

std::int64_t number(const Json& object, const char* name) { return object.at(name).get<std::int64_t>(); }

std::string moment(const Json& object, const char* name) {
  constexpr std::size_t size = std::string_view{"2030-01-31T00:00:00"}.size();
  std::string text = object.at(name).get<std::string>().substr(0, size);
  std::ranges::replace(text, 'T', ' ');
  return text;
}

// A key comes from the log, and must not be able to steer the terminal.
std::string printable(const Json& text) {
  static constexpr ByteSet unsafe = ByteSet{}.with_range(0, 31).with_range(127, 255);
  std::string shown;
  append_hex_escaped(shown, text.get<std::string>(), unsafe);
  return shown;
}

std::string describe_refusals(const Json& zone) {
  std::size_t width = 3;
  for (const Json& key : zone.at("keys")) width = std::max(width, printable(key.at("key")).size());
  std::string text = fmt::format("  {:<{}}  {:>9}  {:<19}  {}\n", "Key", width, "Refused", "First", "Last");
  for (const Json& key : zone.at("keys"))
    text += fmt::format("  {:<{}}  {:>9}  {}  {}\n", printable(key.at("key")), width, number(key, "refused"),
                        moment(key, "first"), moment(key, "last"));
  if (const std::int64_t more = number(zone, "refused_keys") - std::ssize(zone.at("keys")); more > 0)
    text += fmt::format("  {} more keys were refused. --top shows more of them.\n", more);
  if (zone.at("keys_are_exact") == false)
    text += "  So many keys were refused that their counts are only lower bounds.\n";

  std::vector<Json> hours = zone.at("hours");
  std::ranges::stable_sort(hours, std::greater{}, [](const Json& hour) { return number(hour, "refused"); });
  hours.resize(std::min(hours.size(), most_hours));
  text += fmt::format("\n  {:<16}  {:>9}\n", "Worst hours", "Refused");
  for (const Json& hour : hours)
    text += fmt::format("  {:.16}  {:>9}\n", moment(hour, "hour"), number(hour, "refused"));
  return text;
}

std::string describe(const Json& zone) {
  const std::string name = zone.at("zone");
  if (zone.at("judged") == false)
    return fmt::format("Zone {} could not be judged: {}.\n", name, zone.at("reason").get<std::string>());
  if (number(zone, "requests") == 0) return fmt::format("Zone {} applies to no request of the log.\n", name);
  std::string text =
      fmt::format("Zone {} would have refused {} of {} requests ({:.2f}%).\n", name, number(zone, "refused"),
                  number(zone, "requests"), 100 * zone.at("refused").get<double>() / zone.at("requests").get<double>());
  if (number(zone, "delayed") > 0) text += fmt::format("It would have delayed {}.\n", number(zone, "delayed"));
  if (number(zone, "invalid") > 0)
    text += fmt::format("{} had no valid key, cost or rate, and would have got an error.\n", number(zone, "invalid"));
  return number(zone, "refused") > 0 ? text + '\n' + describe_refusals(zone) : text;
}

}  // namespace

std::string replay_table(const Json& report) {
  std::string text = fmt::format("The log has {} lines, from {} to {}. All times are in UTC.\n",
                                 number(report, "lines"), moment(report, "from"), moment(report, "to"));
  if (number(report, "unreadable") > 0)
    text += fmt::format("Unreadable lines: {}. The first is line {}.\n", number(report, "unreadable"),
                        number(report, "first_unreadable_line"));
  if (number(report, "out_of_order") > 0)
    text += fmt::format(
        "Lines over a minute older than one before them: {}. Each was counted at the later time, so give the oldest "
        "file first.\n",
        number(report, "out_of_order"));
  if (!report.at("assumed_server").is_null())
    text += fmt::format("Lines that name no host were sent to the server \"{}\". --host chooses another.\n",
                        report.at("assumed_server").get<std::string>());
  if (report.at("zones").empty()) text += "\nThe configuration has no limits.\n";
  for (const Json& zone : report.at("zones")) text += '\n' + describe(zone);
  return text;
}

}  // namespace sluice
