// The console's pages for sales, in Chromium.

#include "support/console.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

class ConsoleSales : public ConsoleTest {
 protected:
  std::string about(const std::string& field) { return gateway.admin("GET", "sales/drop").json("/data/" + field); }
  bool becomes(const std::string& field, const std::string& value) {
    return eventually([&] { return about(field) == value; });
  }
};

TEST_F(ConsoleSales, OneIsCreatedWatchedPausedAndRestocked) {
  go_to("sales");
  ASSERT_TRUE(shows("No sales yet"));
  browser->press("New sale");
  browser->fill("Id", "drop/ ");
  browser->fill("Stock", "3");
  browser->press("Create");
  ASSERT_TRUE(shows("Available\n3"));
  win(gateway, "ann");
  EXPECT_TRUE(shows("Held\n1"));
  browser->double_click("Pause");
  ASSERT_TRUE(shows("Resume"));
  EXPECT_TRUE(throughout(300ms, [&] { return verdict(claim(gateway, "cy")) == "403 paused"; }));
  browser->press("Restock");
  browser->fill("New total, with what is sold", std::string{"0"} + Browser::enter);
  EXPECT_TRUE(refuses("total", "Give a higher total"));
  browser->fill("New total, with what is sold", std::string{"10"} + Browser::enter);
  EXPECT_TRUE(shows("Available\n9"));
}

TEST_F(ConsoleSales, MistakesAreRefusedBesideTheirFields) {
  go_to("sales");
  browser->press("New sale");
  browser->fill("Id", "a/b");
  browser->fill("Stock", std::string{"3"} + Browser::enter);
  EXPECT_TRUE(refuses("id", "no slash"));
  browser->fill("Id", "drop");
  set_value("starts_at", "20301-01-01T10:00");
  browser->press("Create");
  EXPECT_TRUE(refuses("starts_at", "Give a year"));
  set_value("starts_at", "2040-01-01T10:00");
  set_value("ends_at", "2039-01-01T10:00");
  browser->press("Create");
  EXPECT_TRUE(refuses("ends_at", "The end must be after the start"));
  set_value("ends_at", "");
  browser->fill("Replicas that must hold a win", std::string{"1"} + Browser::enter);
  EXPECT_TRUE(refuses("min_replicas", "every claim would fail"));
  browser->fill("Replicas that must hold a win", "0");
  browser->fill("Post orders to", std::string{"nowhere"} + Browser::enter);
  EXPECT_TRUE(refuses("notify_url", "“Post orders to” must be"));
  EXPECT_EQ(gateway.admin("GET", "sales").json("/data/sales"), "[]");
  EXPECT_EQ(gateway.admin("PUT", "sales/drop%20", R"({"total":1})").json("/error"), "bad_id");
}

TEST_F(ConsoleSales, AColleaguesChangeIsNeverUndone) {
  put_sale(gateway, R"({"total":5})");
  go_to("sales/drop");
  browser->press("Edit");
  put_sale(gateway, R"({"per_user":4})");
  browser->fill("Seconds to confirm; 0 buys at once", std::string{"60"} + Browser::enter);
  ASSERT_TRUE(becomes("hold_seconds", "60"));
  EXPECT_EQ(about("per_user"), "4");

  ASSERT_TRUE(shows("Up to 4"));
  browser->press("Restock");
  put_sale(gateway, R"({"total":6})");
  browser->fill("New total, with what is sold", std::string{"7"} + Browser::enter);
  EXPECT_TRUE(refuses("total", "Someone else has changed this"));
  EXPECT_EQ(about("total"), "6");
  gateway.admin("DELETE", "sales/drop");
  browser->press("Save");
  EXPECT_TRUE(shows("This sale has been deleted"));
  EXPECT_EQ(gateway.admin("GET", "sales/drop").status, 404);
}

TEST_F(ConsoleSales, OrdersAreListedRefundedAndOnlyKnowinglyLost) {
  put_sale(gateway, R"({"total":50,"hold_seconds":0,"notify_url":"http://127.0.0.1:1/"})");
  for (int i = 0; i < 27; ++i) win(gateway, fmt::format("buyer{}", i));
  go_to("sales/drop");
  ASSERT_TRUE(shows("buyer24"));
  browser->photograph("sale");
  browser->press("Next");
  ASSERT_TRUE(shows("buyer26"));
  browser->press("Refund");
  browser->press("Refund order");
  ASSERT_TRUE(shows("Refunded\n1"));
  EXPECT_THAT(download("Download orders"), ContainsRegex(",drop,buyer25,1,[^,]*,false,true"));
  browser->press("Delete");
  EXPECT_TRUE(shows("28 orders never reached your backend"));
  browser->press("Delete anyway");
  EXPECT_TRUE(shows("No sales yet"));
}

TEST_F(ConsoleSales, ANewUrlIsTriedAtOnceAndGetsOnlyItsOwnCredit) {
  const Backend earlier{[](Call& call) {
    call.reply(contains(call.request.body, "ann") ? Response{} : Response{503, {{"Retry-After", "300"}}});
  }};
  put_sale(gateway, fmt::format(R"({{"total":5,"hold_seconds":0,"notify_url":"http://{}/"}})", earlier.address()));
  for (const char* user : {"ann", "bob"}) win(gateway, user);
  go_to("sales/drop");
  ASSERT_TRUE(shows("status 503"));
  ASSERT_TRUE(shows("1 delivered to"));
  browser->press("Edit");
  browser->fill("Post orders to", "http://" + backend.address() + "/new" + Browser::enter);
  EXPECT_TRUE(shows("1 delivered to http://" + backend.address() + "/new, and 0 waiting"));
  EXPECT_THAT(browser->text(), Not(HasSubstr("status 503")));
  EXPECT_THAT(backend.last_request().body, HasSubstr("bob"));
}

}  // namespace
}  // namespace sluice::test
