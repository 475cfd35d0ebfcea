#pragma once

#include "support/browser.hpp"
#include "support/harness.hpp"
#include "support/links.hpp"

namespace sluice::test {

/// A gateway with every feature that the console shows, and a browser to drive it.
class ConsoleTest : public Test {
 protected:
  ~ConsoleTest() override {
    if (browser) {
      EXPECT_EQ(browser->complaints(), "");
    }
  }

  std::string url(std::string_view path) const { return fmt::format("http://localhost:{}{}", gateway.port(), path); }
  std::string main_token() const { return lines(read_file(gateway.path("data/admin-token"))).at(0); }

  void sign_in(int width = 1280, const std::string& token = "") {
    browser.emplace(url("/admin/"), width);
    browser->fill("Admin token", (token.empty() ? main_token() : token) + Browser::enter);
    ASSERT_TRUE(browser->shows("Requests a second"));
  }
  /// Signs in if need be.
  void go_to(const std::string& page) {
    if (!browser) sign_in();
    browser->open(url("/admin/#/" + page));
  }
  AssertionResult shows(const std::string& text) {
    return browser->shows(text) ? AssertionSuccess() : AssertionFailure() << browser->text();
  }
  /// Waits for a refusal that stands beside the field with this name.
  AssertionResult refuses(const std::string& field, const std::string& text) {
    const std::string script =
        fmt::format("return document.querySelector('label:has([name={}]) .problem')?.textContent", field);
    return eventually([&] { return contains(browser->evaluate(script), text); })
               ? AssertionSuccess()
               : AssertionFailure() << browser->text();
  }
  void set_value(const std::string& field, const std::string& value) {
    browser->evaluate(fmt::format("[...document.querySelectorAll('[name={}]')].pop().value = '{}'", field, value));
  }
  /// Presses the button, and returns the file that the browser would save.
  std::string download(const std::string& button) {
    browser->evaluate(
        "URL.createObjectURL = (file) => file.text().then((text) => window.saved = text); "
        "HTMLAnchorElement.prototype.click = () => {}");
    browser->press(button);
    EXPECT_TRUE(eventually([&] { return browser->evaluate("return 'saved' in window") == "true"; }));
    return browser->evaluate("return window.saved");
  }

  static GatewayOptions with_countries() {
    const TempDir folder;
    write_country_database(folder.path("countries"));
    return {.files = {{"countries", folder.read("countries")}}};
  }

  RedisServer redis;
  Backend backend;
  Gateway gateway{redis.block("timeout 1s;") + backend.upstream() + R"(access_log off; geoip_database countries;
      set_real_ip_from 127.0.0.1; shortlink_domains go.test; waiting_room_zone gate active=1;
      rate_limit_zone customer key=$http_x_customer rate=3/1h; rate_limit_zone twin key=$http_x_customer rate=3/1h;
      rate_limit_zone hidden key=$arg_monkey rate=1/1h; rate_limit_zone monthly key=$consumer rate=unlimited history=40d;)",
                  link_routes + R"(
      location = /       { shortlink_form /api/create custom_code; }
      location = /claim  { seckill_token sale=$arg_sale user=$json_user; }
      location /app/     { rate_limit customer twin; proxy_pass http://backend; }
      location /hidden/  { rate_limit hidden; respond 200; }
      location /room/    { waiting_room gate; respond 200; }
      location /paid/    { auth_consumer on; rate_limit monthly; respond 200 $consumer_plan; }
      location /cached/  { cache key=$uri ttl=1h; proxy_pass http://backend; })",
                  with_countries()};
  std::optional<Browser> browser;
};

}  // namespace sluice::test
