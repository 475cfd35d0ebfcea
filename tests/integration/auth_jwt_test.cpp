#include <ctime>

#include "support/certificates.hpp"
#include "support/harness.hpp"
#include "support/nginx.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

constexpr auto from_file = "auth_jwt_key_file keys.json;";
constexpr auto guarded = "location / { auth_jwt shop; respond 200 $jwt_claim_sub; }";

std::string claims(std::string_view more = "", long lifetime = 600) {
  return fmt::format(R"({{"sub":"ann","exp":{}{}}})", std::time(nullptr) + lifetime, more);
}

Response present(const Gateway& gateway, const std::string& token, const std::string& target = "/") {
  return gateway.get(target, {{"Authorization", "Bearer " + token}});
}

GatewayOptions with_keys(const std::string& keys) { return {.files = {{"keys.json", keys}}}; }

TEST(Jwt, EachAlgorithmIsVerifiedWithItsOwnKey) {
  const std::vector<Signer> signers{Signer{"HS256", "h"}, Signer{"RS256", "r"}, Signer{"ES256"}};
  Gateway gateway{from_file, guarded,
                  with_keys(fmt::format("\xEF\xBB\xBF{{\"keys\":[\r\n{},{},{},{}]}}\r\n",
                                        R"({"kty":"OKP","crv":"X25519","x":"AA"})", signers[0].jwk(), signers[1].jwk(),
                                        signers[2].jwk()))};
  for (const Signer& signer : signers) {
    const std::string token = signer.sign(claims());
    for (int i = 0; i < 2; ++i) EXPECT_EQ(present(gateway, token).body, "ann");
    const std::string forged =
        token.substr(0, token.find('.') + 1) + base64url(claims(R"(,"admin":true)")) + token.substr(token.rfind('.'));
    EXPECT_TRUE(is_error(present(gateway, forged), 401));
  }
  for (const Signer& stranger : {Signer{"HS256", "h"}, Signer{"RS256", "r"}, Signer{"ES256"}}) {
    EXPECT_EQ(present(gateway, stranger.sign(claims())).json("/msg"), "the token's signature is wrong");
  }
}

TEST(Jwt, ARefusalCarriesAChallenge) {
  Gateway gateway{from_file, guarded, with_keys(Signer{"HS256"}.jwks())};
  EXPECT_EQ(gateway.get("/").header("WWW-Authenticate"), R"(Bearer realm="shop")");
  EXPECT_EQ(present(gateway, "a.b.c").header("WWW-Authenticate"), R"(Bearer realm="shop", error="invalid_token")");
}

TEST(Jwt, NoneAndAlgorithmConfusionAreRefused) {
  const Signer signer{"RS256", "r"};
  Gateway gateway{from_file, guarded, with_keys(signer.jwks())};
  const std::string good = signer.sign(claims());
  std::vector<std::string> tokens{signer.sign(claims(), R"(,"crit":["b64"],"b64":false)"),
                                  good.substr(0, good.rfind('.') + 1), good + ".AAAA"};
  for (const char* name : {"none", "None", "NONE", ""}) {
    const std::string unsigned_part =
        base64url(fmt::format(R"({{"alg":"{}","kid":"r"}})", name)) + '.' + base64url(claims()) + '.';
    tokens.insert(tokens.end(), {unsigned_part, unsigned_part + "AAAA"});
  }
  for (const std::string& secret : {signer.public_pem(), signer.jwk(), std::string{}}) {
    tokens.push_back(hmac_token(R"({"alg":"HS256","kid":"r"})", claims(), secret));
  }
  for (const std::string& token : tokens) EXPECT_TRUE(is_error(present(gateway, token), 401)) << token;
}

TEST(Jwt, NoDamagedTokenPassesOrHarms) {
  const std::vector<Signer> signers{Signer{"HS256"}, Signer{"RS256"}, Signer{"ES256"}};
  Gateway gateway{
      from_file, guarded,
      with_keys(fmt::format(R"({{"keys":[{},{},{}]}})", signers[0].jwk(), signers[1].jwk(), signers[2].jwk()))};
  for (const Signer& signer : signers) {
    const std::string token = signer.sign(claims());
    for (std::size_t at = 1; at + 1 < token.size(); at += 3) {
      ASSERT_EQ(present(gateway, token.substr(0, at)).status, 401) << at;
      std::string changed = token;
      changed[at] = changed[at] == 'A' ? 'z' : 'A';
      ASSERT_EQ(present(gateway, changed).status, 401) << at;
    }
  }
  for (const std::string& header : {std::string{"[]"}, std::string{R"({"alg":5})"},
                                    std::string{R"({"alg":"HS256","kid":{}})"}, repeat("[", 4000)}) {
    EXPECT_EQ(present(gateway, hmac_token(header, claims(), "x")).status, 401);
  }
  for (const std::string& payload :
       {std::string{"[]"}, std::string{}, claims(",\"a\":" + repeat("[", 2000) + repeat("]", 2000))}) {
    EXPECT_EQ(present(gateway, signers[0].sign(payload)).status, 401);
  }
}

TEST(Jwt, TimesIssuerAndAudienceMustHold) {
  const Signer signer{"HS256"};
  Gateway gateway{from_file, std::string{guarded} + R"(
      location /lenient { auth_jwt shop; auth_jwt_leeway 2m; respond 200 ann; }
      location /picky { auth_jwt shop; auth_jwt_issuer https://id; auth_jwt_audience shop app; respond 200 ann; })",
                  with_keys(signer.jwk())};
  const std::string soon = fmt::format(R"(,"nbf":{})", std::time(nullptr) + 60);
  const std::vector<std::array<std::string, 3>> cases{
      {"/", R"({"sub":"ann"})", "no expiry"},
      {"/", R"({"sub":"ann","exp":"9999999999"})", "malformed"},
      {"/lenient", claims("", -60), "ann"},
      {"/", claims("", -60), "expired"},
      {"/lenient", claims("", -180), "expired"},
      {"/", claims(soon), "not valid yet"},
      {"/lenient", claims(soon), "ann"},
      {"/picky", claims(R"(,"iss":"https://id","aud":"app")"), "ann"},
      {"/picky", claims(R"(,"iss":"https://id","aud":["mail","shop"])"), "ann"},
      {"/", claims(R"(,"iss":"https://id","aud":"mail,shop")"), "auth_jwt_audience"},
      {"/picky", claims(R"(,"iss":"https://id","aud":"mail,shop")"), "another audience"},
      {"/picky", claims(R"(,"iss":"https://id")"), "another audience"},
      {"/picky", claims(R"(,"iss":"https://id2","aud":"shop")"), "another issuer"}};
  for (const auto& [target, payload, outcome] : cases) {
    EXPECT_THAT(present(gateway, signer.sign(payload), target).body, HasSubstr(outcome)) << target << payload;
  }
}

TEST(Jwt, ARememberedTokenStillExpiresAndGoesWithItsKey) {
  const Signer signer{"ES256"};
  Gateway gateway{from_file, guarded, with_keys(signer.jwks())};
  const std::string brief = signer.sign(claims("", 3));
  const std::string lasting = signer.sign(claims());
  EXPECT_EQ(present(gateway, brief).status, 200);
  EXPECT_TRUE(eventually([&] { return present(gateway, brief).status == 401; }));
  EXPECT_EQ(present(gateway, lasting).status, 200);
  write_file(gateway.path("keys.json"), Signer{"ES256"}.jwks());
  ASSERT_EQ(gateway.reload(from_file, guarded).status, 0);
  EXPECT_EQ(present(gateway, lasting).status, 401);
}

TEST(Jwt, RememberedTokensTakeBoundedMemory) {
  const Signer signer{"HS256"};
  Gateway gateway{std::string{from_file} + "access_log off; keepalive_requests 10000;", guarded,
                  with_keys(signer.jwks())};
  const std::size_t before = gateway.process().rss();
  HttpClient client = gateway.connect();
  for (int i = 0; i < 5000; ++i) {
    const std::string token = signer.sign(claims(fmt::format(R"(,"pad":"{:05000}")", i)));
    ASSERT_EQ(client.get("/", {{"Authorization", "Bearer " + token}}).status, 200);
  }
  EXPECT_LT(gateway.process().rss(), before + 20 * MiB);
}

TEST(Jwt, ClaimsAreVariablesAndAuthenticationComesBeforeLimits) {
  const Signer signer{"HS256"};
  Gateway gateway{std::string{from_file} + "rate_limit_zone z key=$jwt_claim_id rate=1/1h store=local; auth_jwt shop;",
                  R"(
      location / { rate_limit z; respond 200 "$jwt_claim_id $jwt_claim_roles [$jwt_claim_none]"; }
      location /cookie { auth_jwt shop token=$cookie_session; respond 200; }
      location /open { auth_jwt off; respond 200; })",
                  with_keys(signer.jwks())};
  const std::string token = signer.sign(claims(R"(,"id":9007199254740993,"roles":["a","b"])"));
  EXPECT_THAT(gateway.statuses("/", 3), Each(401));
  EXPECT_EQ(present(gateway, token).body, "9007199254740993 a,b []");
  EXPECT_EQ(present(gateway, token).status, 429);
  EXPECT_EQ(present(gateway, signer.sign(claims(R"(,"id":9007199254740992)"))).status, 200);
  EXPECT_EQ(gateway.get("/cookie", {{"Cookie", "session=" + token}}).status, 200);
  EXPECT_EQ(gateway.get("/open").status, 200);
}

TEST(Jwt, ABadKeyFileIsRefusedWithItsCause) {
  Gateway gateway{from_file, guarded, with_keys(Signer{"HS256"}.jwks())};
  const std::vector<std::pair<std::string, std::string>> files{{Signer{"ES256"}.public_pem(), "not a JSON Web Key Set"},
                                                               {R"({"keys":[]})", "no signing key"},
                                                               {R"({"keys":[7,{"kty":"RSA"}]})", "key 2 is not"},
                                                               {R"({"kty":"oct","k":""})", "key 1 is not"},
                                                               {Signer{"RS256", "", 1024}.jwks(), "needs 2048"}};
  for (const auto& [text, cause] : files) {
    write_file(gateway.path("keys.json"), text);
    EXPECT_THAT(gateway.control({"-t"}).err, HasSubstr(cause));
  }
  EXPECT_THAT(gateway.reload("", guarded).err, HasSubstr("auth_jwt_key_file"));
}

class KeyServer {
 public:
  void publish(int status, const std::string& body) {
    const std::lock_guard lock{mutex_};
    reply_ = {status, {}, body};
  }
  std::string directive(std::string_view options = "") const {
    return fmt::format("auth_jwt_key_url http://{}/jwks?v=1 {};", backend.address(), options);
  }

 private:
  std::mutex mutex_;
  Response reply_{503};

 public:
  Backend backend{[this](Call& call) {
    const std::lock_guard lock{mutex_};
    call.reply(reply_);
  }};
};

TEST(JwtKeyUrl, ANewKeyIdIsFetchedAtOnceButMadeUpOnesAreNoFlood) {
  const Signer first{"RS256", "1"};
  const Signer second{"ES256", "2"};
  KeyServer keys;
  keys.publish(200, first.jwks());
  Gateway gateway{keys.directive(), guarded};
  EXPECT_EQ(present(gateway, first.sign(claims())).status, 200);
  EXPECT_EQ(keys.backend.last_request().target, "/jwks?v=1");
  keys.publish(200, second.jwks());
  EXPECT_EQ(present(gateway, second.sign(claims())).status, 200);
  for (int i = 0; i < 50; ++i)
    ASSERT_EQ(present(gateway, Signer{"HS256", std::to_string(i)}.sign(claims())).status, 401);
  EXPECT_LE(keys.backend.requests().size(), 4U);
}

TEST(JwtKeyUrl, TheLastGoodKeysOutliveAFailureAndAWithdrawnOneDoesNot) {
  const Signer signer{"ES256", "1"};
  const std::string token = signer.sign(claims());
  KeyServer keys;
  Gateway gateway{keys.directive("refresh=100ms"), guarded};
  EXPECT_TRUE(is_error(present(gateway, token), 503));
  keys.publish(200, fmt::format(R"({{"keys":[{},{}]}})", Signer{"RS256", "weak", 1024}.jwk(), signer.jwk()));
  ASSERT_TRUE(eventually([&] { return present(gateway, token).status == 200; }));
  keys.publish(200, "<html>maintenance</html>");
  ASSERT_TRUE(keys.backend.receives(keys.backend.requests().size() + 3));
  EXPECT_EQ(present(gateway, token).status, 200);
  keys.publish(200, Signer{"ES256", "2"}.jwks());
  EXPECT_TRUE(eventually([&] { return present(gateway, token).status == 401; }));
  EXPECT_EQ(occurrences(gateway.error_log(), "cannot get the keys"), 2U);
}

TEST(JwtKeyUrl, HttpsIsVerified) {
  const Signer signer{"ES256"};
  Authority authority;
  const Certificate own = authority.issue("localhost");
  const Nginx provider{fmt::format(
      "server {{ listen 127.0.0.1:@PORT@ ssl; ssl_certificate {}; ssl_certificate_key {}; return 200 '{}'; }}",
      own.file, own.key, signer.jwks())};
  const std::string url = fmt::format("auth_jwt_key_url https://localhost:{}/", provider.port());
  Gateway trusting{url + " trusted_certificate=" + authority.file() + ";", guarded};
  Gateway wary{url + ";", guarded};
  EXPECT_EQ(present(trusting, signer.sign(claims())).status, 200);
  EXPECT_EQ(present(wary, signer.sign(claims())).status, 503);
  EXPECT_TRUE(wary.logs_error("the certificate was refused"));
}

}  // namespace
}  // namespace sluice::test
