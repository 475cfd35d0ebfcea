#include "features/acme/order.hpp"

#include "features/acme/challenges.hpp"

namespace sluice::features::acme {
namespace {

using Json = nlohmann::json;

Task<> authorize(Client& client, const Issuer& issuer, Redis& redis, std::string url) {
  Json authorization = co_await client.read(url);
  const std::string identifier = authorization.at("identifier").at("value");
  if (authorization.at("status") == "pending") {
    const std::string type = issuer.uses_tls_alpn ? "tls-alpn-01" : "http-01";
    const Json& offered = authorization.at("challenges");
    const auto challenge = std::ranges::find_if(offered, [&type](const Json& each) { return each.at("type") == type; });
    if (challenge == offered.end())
      throw AcmeError{fmt::format("the authority offers no {} challenge for {}", type, identifier), true};
    const std::string token = challenge->at("token");
    const Task<bool> publishing =
        publish_challenge(redis, issuer.uses_tls_alpn, identifier, token, client.key_authorization(token));
    const bool is_published = co_await publishing;
    if (!is_published) throw AcmeError{"Redis is unavailable", false};
    if (challenge->at("status") == "pending") {
      const Task<Fetched> starting = client.post(challenge->at("url"), Json::object());
      try {
        co_await starting;
      } catch (const AcmeError& error) {
        // A gateway that has died may have started it, and some authorities still list it as pending then.
        if (!std::string_view{error.what()}.starts_with("malformed")) throw;
      }
    }
    const Task<Json> waiting = client.wait_while("pending", url);
    authorization = co_await waiting;
  }
  if (authorization.at("status") == "valid") co_return;
  std::string cause;
  for (const Json& challenge : authorization.value("challenges", Json::array()))
    cause += describe_problem(challenge.value("error", Json{}));
  throw AcmeError{fmt::format("{} could not be validated: {}", identifier, cause), true};
}

bool ends_at(const std::string& chain, const std::string& root_name) {
  const std::vector<Certificate> certificates = read_certificates(chain);
  return !certificates.empty() && issuer_common_name(certificates.back()) == root_name;
}

std::vector<std::string> alternates_of(const Fetched& reply) {
  std::vector<std::string> urls;
  for (const auto& [name, value] : reply.fields) {
    for (std::string_view links = value; equals_ignoring_case(name, "Link") && !links.empty();) {
      take_until(links, '<');
      const std::string_view url = take_until(links, '>');
      if (links.substr(0, links.find('<')).find("alternate") != std::string_view::npos) urls.emplace_back(url);
    }
  }
  return urls;
}

Task<std::string> download_chain(Client& client, const Issuer& issuer, std::string url) {
  const Task<Fetched> reading = client.post(std::move(url), nullptr);
  const Fetched usual = co_await reading;
  if (issuer.preferred_chain.empty() || ends_at(usual.body, issuer.preferred_chain)) co_return usual.body;
  for (const std::string& alternate : alternates_of(usual)) {
    const Task<Fetched> trying = client.post(alternate, nullptr);
    const Fetched other = co_await trying;
    if (ends_at(other.body, issuer.preferred_chain)) co_return other.body;
  }
  co_return usual.body;
}

}  // namespace

Task<std::string> place_order(Client& client, const Issuer& issuer, const std::vector<std::string>& identifiers) {
  Json order;
  for (const std::string& identifier : identifiers)
    order["identifiers"].push_back({{"type", IpAddress::parse(identifier) ? "ip" : "dns"}, {"value", identifier}});
  if (client.directory().value("/meta/profiles"_json_pointer, Json::object()).contains(issuer.profile)) {
    order["profile"] = issuer.profile;
  } else if (issuer.requires_profile) {
    throw AcmeError{fmt::format(R"(the authority has no profile "{}")", issuer.profile), true};
  }
  const Task<Fetched> placing = client.post(client.directory().at("newOrder"), order);
  const Fetched placed = co_await placing;
  co_return std::string{placed.field("Location")};
}

Task<std::string> complete_order(Client& client, const Issuer& issuer, Redis& redis, std::string url,
                                 std::string certificate_request) {
  Json order = co_await client.read(url);
  if (order.at("status") == "pending") {
    const std::vector<std::string> authorizations = order.at("authorizations");
    for (const std::string& authorization : authorizations) co_await authorize(client, issuer, redis, authorization);
    const Task<Json> waiting = client.wait_while("pending", url);
    order = co_await waiting;
  }
  if (order.at("status") == "ready") {
    const Task<Fetched> finalizing = client.post(order.at("finalize"), {{"csr", to_base64url(certificate_request)}});
    co_await finalizing;
  }
  const Task<Json> waiting = client.wait_while("processing", url);
  order = co_await waiting;
  if (order.at("status") != "valid")
    throw AcmeError{"the order failed " + describe_problem(order.value("error", Json{})), true};
  const Task<std::string> downloading = download_chain(client, issuer, order.at("certificate"));
  std::string chain = co_await downloading;
  co_return chain;
}

}  // namespace sluice::features::acme
