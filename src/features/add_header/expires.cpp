#include "features/add_header/expires.hpp"

#include <algorithm>

#include <fmt/chrono.h>

#include "sluice/http/date.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::add_header {
namespace {

struct Expiry {
  enum class Kind { off, epoch, max, after_access, after_change, daily };

  // Throws ConfigError.
  static Expiry of(const Argument& time, bool is_modified) {
    if (time == "" || (!is_modified && time == "off")) return {Kind::off};
    if (!is_modified && (time == "epoch" || time == "max")) return {time == "max" ? Kind::max : Kind::epoch};
    const char sign = time.text()[0];
    const bool is_daily = sign == '@' && !is_modified;
    const std::int64_t seconds =
        std::chrono::floor<std::chrono::seconds>(time.slice(is_daily || sign == '-' || sign == '+' ? 1 : 0).duration())
            .count();
    if (is_daily && seconds > 24 * 3600) time.fail_expecting("a time of day, such as @15h30m");
    return {is_daily      ? Kind::daily
            : is_modified ? Kind::after_change
                          : Kind::after_access,
            sign == '-' ? -seconds : seconds};
  }

  std::time_t date(std::time_t now, const Headers& reply) const {
    if (kind == Kind::epoch) return 1;
    if (kind == Kind::max) return 2'145'916'555;
    if (kind == Kind::after_access) return now + seconds;
    if (kind == Kind::after_change)
      return parse_http_date(reply.find("Last-Modified").value_or("")).value_or(now) + seconds;
    const auto on_day = [&](int days_ahead) {
      std::tm day = fmt::localtime(now);
      day = {.tm_sec = static_cast<int>(seconds % 60),
             .tm_min = static_cast<int>(seconds / 60 % 60),
             .tm_hour = static_cast<int>(seconds / 3600),
             .tm_mday = day.tm_mday + days_ahead,
             .tm_mon = day.tm_mon,
             .tm_year = day.tm_year,
             .tm_isdst = -1};
      return std::mktime(&day);
    };
    return on_day(0) > now ? on_day(0) : on_day(1);
  }

  Kind kind;
  std::int64_t seconds = 0;
};

class Expires final : public HeaderFilter {
 public:
  Expires(const Directive& directive, Loader& loader)
      : directive_(directive),
        is_modified_(directive.args.size() > 1 && directive[0].one_of({"modified"}) == 0),
        time_(loader.compile(directive.args.back())) {
    if (time_.constant()) constant_ = Expiry::of(directive.args.back(), is_modified_);
  }

 private:
  void filter_head(Exchange& exchange) const override {
    constexpr std::int64_t ten_years = 315'360'000;
    if (!is_success(exchange.response.status)) return;
    const Expiry expiry = constant_ ? *constant_ : from_variables(exchange);
    if (expiry.kind == Expiry::Kind::off) return;
    Headers& headers = exchange.response.headers;
    const std::time_t now = std::time(nullptr);
    const std::time_t date = expiry.date(now, headers);
    const std::int64_t max_age = expiry.kind == Expiry::Kind::max ? ten_years : date - now;
    headers.set("Expires", exchange.arena.keep(http_date(date)));
    headers.set("Cache-Control", max_age < 0 ? "no-cache" : exchange.arena.keep("max-age=" + std::to_string(max_age)));
    restart_age(exchange.response);
  }

  Expiry from_variables(Exchange& exchange) const {
    try {
      return Expiry::of(Argument{directive_, directive_.position, std::string{time_.render(exchange)}}, is_modified_);
    } catch (const ConfigError&) {
      exchange.log(Level::warn, R"(the variables of "expires" do not make a time)");
      return {Expiry::Kind::off};
    }
  }

  const Directive& directive_;
  bool is_modified_;
  Template time_;
  std::optional<Expiry> constant_;
};

}  // namespace

bool is_success(int status) {
  constexpr int successes[] = {200, 201, 204, 206, 301, 302, 303, 304, 307, 308};
  return std::ranges::count(successes, status) > 0;
}

void restart_age(Response& response) {
  if (!response.cached_body) return;
  response.headers.remove("Age");
  response.headers.remove("Date");
}

std::shared_ptr<const ReplyFilter> make_expires_filter(const Directive& directive, Loader& loader) {
  return std::make_shared<Expires>(directive, loader);
}

}  // namespace sluice::features::add_header
