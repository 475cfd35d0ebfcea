#include "features/acme/client.hpp"

#include "sluice/base/json.hpp"

namespace sluice::features::acme {
namespace {

using Json = nlohmann::json;

constexpr Duration request_timeout{30'000};
constexpr std::size_t largest_reply = 1024 * 1024;
constexpr int most_bad_nonces = 10;
constexpr Duration first_poll_delay{250};
constexpr Duration longest_poll_delay{10'000};

Json json_in(const Fetched& reply) {
  Json body = parse_json(reply.body);
  return body.is_object() ? body : Json::object();
}

// An authority that is only busy or away may still finish the same order later.
[[noreturn]] void fail_with(const Fetched& reply) {
  const std::string problem = describe_problem(json_in(reply));
  throw AcmeError{problem.empty() ? reply.outcome() : problem, reply.status / 100 == 4, reply.retry_after};
}

}  // namespace

std::string describe_problem(const Json& problem) {
  if (!problem.is_object() || !problem.contains("type")) return "";
  const std::string type = problem.value("type", "");
  return fmt::format("{}: {:.500}", type.substr(type.rfind(':') + 1), problem.value("detail", ""));
}

Task<Fetched> Client::send(std::string url, std::optional<std::string> body) {
  const std::optional<HttpUrl> place = HttpUrl::parse(url);
  if (!place || (!place->secure && !starts_with_ignoring_case(issuer_.directory, "http:")))
    throw AcmeError{"the authority has named a URL that is not https", true};
  Dialer dialer{loop_, place->server, issuer_.resolver};
  Fetch request{.host = place->authority,
                .target = place->target,
                .tls = place->secure ? &*issuer_.tls : nullptr,
                .tls_name = place->server.host,
                .timeout = request_timeout,
                .most_body_bytes = largest_reply,
                .body = body};
  if (body) request.fields = {{"Content-Type", "application/jose+json"}};
  Fetched reply = co_await fetch(dialer, request);
  nonce_ = reply.field("Replay-Nonce");
  co_return reply;
}

Task<Fetched> Client::post(std::string url, Json payload) {
  for (int tries = 1;; ++tries) {
    if (nonce_.empty()) {
      const Task<Fetched> asking = send(directory_.at("newNonce"), std::nullopt);
      const Fetched reply = co_await asking;
      if (nonce_.empty()) fail_with(reply);
    }
    Json header{{"url", url}, {"nonce", nonce_}};
    header[account_.empty() ? "jwk" : "kid"] = account_.empty() ? key_.public_jwk() : Json(account_);
    const Task<Fetched> sending = send(url, key_.sign(header, payload.is_null() ? "" : payload.dump()).dump());
    Fetched reply = co_await sending;
    if (reply.status / 100 == 2) co_return reply;
    if (tries == most_bad_nonces || !describe_problem(json_in(reply)).starts_with("badNonce")) fail_with(reply);
  }
}

Task<Json> Client::read(std::string url) {
  const Task<Fetched> reading = post(std::move(url), nullptr);
  const Fetched reply = co_await reading;
  co_return json_in(reply);
}

Task<Json> Client::wait_while(std::string status, std::string url) {
  for (Duration delay = first_poll_delay;; delay = std::min(2 * delay, longest_poll_delay)) {
    const Task<Fetched> reading = post(url, nullptr);
    const Fetched reply = co_await reading;
    Json resource = json_in(reply);
    if (resource.value("status", "") != status) co_return resource;
    co_await sleep_for(loop_, std::max(delay, reply.retry_after));
  }
}

Task<> Client::log_in() {
  const Task<Fetched> listing = send(issuer_.directory, std::nullopt);
  const Fetched listed = co_await listing;
  if (listed.status != 200) fail_with(listed);
  directory_ = json_in(listed);
  if (!directory_.contains("newAccount")) throw AcmeError{"the uri is not that of an ACME directory", true};

  const std::string url = directory_["newAccount"];
  Json account{{"termsOfServiceAgreed", true}};
  if (!issuer_.contacts.empty()) account["contact"] = issuer_.contacts;
  if (!issuer_.external_account_id.empty()) {
    account["externalAccountBinding"] =
        JoseKey::of_secret(issuer_.external_account_key)
            .sign({{"kid", issuer_.external_account_id}, {"url", url}}, key_.public_jwk().dump());
  }
  const Task<Fetched> creating = post(url, account);
  const Fetched created = co_await creating;
  account_ = created.field("Location");
  if (account_.empty()) throw AcmeError{"the authority did not name the account", true};
}

}  // namespace sluice::features::acme
