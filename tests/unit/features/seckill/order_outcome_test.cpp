// Tests the table in the "Orders" section of docs/flash-sales.md.

#include "features/seckill/order_outcome.hpp"

#include <gtest/gtest.h>

namespace sluice::features::seckill {
namespace {

BackendOutcome answered(int status) { return {status, false}; }
BackendOutcome broke_off(int status) { return {status, true}; }

OrderResponse proxied(BackendOutcome backend) { return {.status = backend.status, .backend = backend}; }

OrderResponse error_page(int status, std::optional<BackendOutcome> earlier) {
  return {.status = status, .earlier_backend = earlier, .entered_error_page = true, .body_dropped = true};
}

// The error page is a named location, which passes the whole request to a second backend.
OrderResponse fallback(BackendOutcome second, std::optional<BackendOutcome> first) {
  return {.status = second.status, .backend = second, .earlier_backend = first, .entered_error_page = true};
}

OrderResponse accel_redirect(int status, BackendOutcome earlier) {
  return {.status = status, .earlier_backend = earlier, .body_dropped = true};
}

struct Case {
  const char* name;
  OrderResponse response;
  Action expected;
  std::set<int> refusals;
};

void check(std::initializer_list<Case> cases) {
  for (const Case& test : cases)
    EXPECT_EQ(action_after_response(test.response, test.refusals), test.expected) << test.name;
}

TEST(OrderOutcome, SuccessConfirms) {
  check({{"200", proxied(answered(200)), Action::confirm},
         {"201", proxied(answered(201)), Action::confirm},
         {"204", proxied(answered(204)), Action::confirm},
         {"303", proxied(answered(303)), Action::confirm},
         {"200 from the gateway's own handler", {.status = 200}, Action::confirm}});
}

TEST(OrderOutcome, ARefusalOrAnUnsentRequestReleases) {
  check({{"400", proxied(answered(400)), Action::release},
         {"409", proxied(answered(409)), Action::release},
         {"503 in refusals", proxied(answered(503)), Action::release, {503}},
         {"303 in refusals", proxied(answered(303)), Action::release, {303}},
         {"no connection to the backend", {.status = 502}, Action::release},
         {"303 from the gateway", {.status = 303}, Action::release}});
}

TEST(OrderOutcome, AnythingElseIsUncertain) {
  check({{"302", proxied(answered(302)), Action::assume},
         {"500", proxied(answered(500)), Action::assume},
         {"500 not in refusals", proxied(answered(500)), Action::assume, {503}},
         {"timeout", proxied(broke_off(504)), Action::assume},
         {"the gateway's 502 in refusals", proxied(broke_off(502)), Action::assume, {502}}});
}

TEST(OrderOutcome, TheStatusOfAnErrorPageIsIgnored) {
  OrderResponse proxied_page = error_page(200, answered(409));
  proxied_page.backend = answered(200);
  check({{"200 page after a refusal", error_page(200, answered(409)), Action::release},
         {"200 page after no connection", error_page(200, std::nullopt), Action::release},
         {"200 page after a 500", error_page(200, answered(500)), Action::assume},
         {"404 page after a timeout", error_page(404, broke_off(504)), Action::assume},
         {"200 page from another backend after a refusal", proxied_page, Action::release}});
}

TEST(OrderOutcome, AFallbackBackendThatGetsTheWholeRequestDecides) {
  check({{"accepts", fallback(answered(200), std::nullopt), Action::confirm},
         {"refuses", fallback(answered(409), std::nullopt), Action::release},
         {"fails", fallback(answered(500), answered(404)), Action::assume},
         {"refuses after the first failed", fallback(answered(409), answered(500)), Action::assume}});
}

TEST(OrderOutcome, AnInternalRedirectCannotHideTheBackendsAnswer) {
  check({{"file after a 200", accel_redirect(200, answered(200)), Action::confirm},
         {"missing file after a 200", accel_redirect(404, answered(200)), Action::assume},
         {"file after a refusal", accel_redirect(200, answered(403)), Action::release}});
}

TEST(OrderOutcome, WithoutAResponseOnlyAnUnsentOrRefusedOrderIsReleased) {
  EXPECT_EQ(action_without_response(false, std::nullopt, {}), Action::release);
  EXPECT_EQ(action_without_response(false, answered(409), {}), Action::release);
  EXPECT_EQ(action_without_response(false, answered(503), {503}), Action::release);
  EXPECT_EQ(action_without_response(false, answered(503), {}), Action::assume);
  EXPECT_EQ(action_without_response(true, std::nullopt, {}), Action::assume);
}

}  // namespace
}  // namespace sluice::features::seckill
