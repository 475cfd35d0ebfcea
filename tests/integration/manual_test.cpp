// Runs what the README and the manual show, as it is printed but for ports and absolute paths.

#include <filesystem>

#include "support/links.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> blocks_of(const std::string& page, const std::string& language) {
  std::vector<std::string> blocks;
  bool is_inside = false;
  for (const std::string& line : lines(read_file(source_path(page)))) {
    if (line == "```") is_inside = false;
    if (is_inside) blocks.back() += line + '\n';
    if (line != "```" + language) continue;
    is_inside = true;
    blocks.emplace_back();
  }
  return blocks;
}

// A page leaves out the blocks around its example, and the upstreams that stand for the reader's own.
std::string whole_file(std::string text) {
  if (contains(text, "http {")) return text;
  if (contains('\n' + text, "\nlocation ")) text = "server {" + text + "}";
  for (const std::string name : {"backend", "auth"}) {
    if (!contains(text, "upstream " + name)) text += "upstream " + name + " { server 127.0.0.1:9000; }";
  }
  return "http {" + text + "}";
}

WholeFile demo() {
  const std::string text = read_file(source_path("config/sluice.conf"));
  return {replace_all(replace_all(text, "8080", "@PORT@"), "9000", std::to_string(free_port()))};
}

// In the gateway's prefix. What the commands print.
std::string type(const std::string& commands, const Gateway& gateway) {
  const std::string script =
      "curl() { command curl -s \"$@\"; }\n" + replace_all(commands, "8080", std::to_string(gateway.port()));
  const Outcome outcome = run({"bash", "-ec", script}, {.folder = gateway.prefix()});
  EXPECT_EQ(outcome.status, 0) << commands << outcome.err;
  return outcome.out;
}

TEST(Manual, EveryConfigurationLoadsWithoutAWarning) {
  const TempDir prefix;
  Authority authority;
  const Certificate certificate = authority.issue("shop.example.com");
  prefix.write("shop.pem", read_file(certificate.file));
  prefix.write("shop.key", read_file(certificate.key));
  fs::copy(source_path("config/examples"), prefix.path());
  std::vector<std::string> examples = blocks_of("README.md", "nginx");
  for (const auto& page : fs::directory_iterator{source_path("docs")}) {
    for (const std::string& block : blocks_of("docs" / page.path().filename(), "nginx")) examples.push_back(block);
  }
  ASSERT_GT(examples.size(), 15U);
  for (const std::string& example : examples) {
    prefix.write("own.conf", replace_all(replace_all(whole_file(example), "/etc/sluice/", ""), "/var/log/sluice/", ""));
    const Outcome outcome =
        run_sluice({"-tq", "-p", prefix.path(), "-c", "own.conf"},
                   {.env = {"REDIS_PASSWORD=a", "DB_PASSWORD=b", "ADMIN_TOKEN=the-token-of-this-test"}});
    EXPECT_EQ(outcome.status, 0) << example;
    EXPECT_EQ(outcome.err, "") << example;
  }
}

TEST(Manual, TheReadmesCommandsDoWhatItSays) {
  const Gateway gateway{demo()};
  EXPECT_THAT(
      type(blocks_of("README.md", "sh").at(1), gateway),
      AllOf(StartsWith(repeat("200 ", 10) + repeat("429 ", 5)), HasSubstr("Location: https://example.com/sale"),
            HasSubstr(R"("state":"held")"), ContainsRegex("X-Cache: MISS.*X-Cache: HIT"), HasSubstr(R"("Unauthorized"}
Hello from the backend.
{"code":200,"data":1}
Hello from LuaJIT)")));
}

TEST(Manual, ThePagesCommandsWorkOnTheDemo) {
  const Gateway gateway{demo()};
  for (const auto& [page, shown] : {std::pair{"short-links", R"(HTTP/1.1 302)"},
                                    {"flash-sales", R"("state":"held")"},
                                    {"admin", R"("limit":500)"}}) {
    EXPECT_THAT(type(blocks_of(fmt::format("docs/{}.md", page), "sh").at(0), gateway),
                AllOf(HasSubstr(shown), Not(HasSubstr(R"("error")"))));
  }
}

TEST(Manual, AConsumerIsCreatedAndBilled) {
  const Backend backend;
  const std::string http = replace_all(blocks_of("docs/consumers.md", "nginx").at(0), "8080", "127.0.0.1:@PORT@");
  const Gateway gateway{WholeFile{"http {" + backend.upstream() + http + "}"}};
  EXPECT_THAT(type(blocks_of("docs/consumers.md", "sh").at(0), gateway),
              ContainsRegex("/api/orders.*\nacme,[-0-9]+,1"));
}

TEST(Manual, TheKeyFilesThatItMakesAreAccepted) {
  Gateway gateway{"", "location / { respond 200; }"};
  const std::vector<std::string> blocks = blocks_of("docs/authentication.md", "sh");
  const std::string secret(40, 's');
  const std::string key = type("SECRET=" + secret + '\n' + blocks.at(0) + blocks.at(1) + "printf %s $key", gateway);
  ASSERT_EQ(
      gateway.reload("", "location / { auth_jwt a; auth_jwt_key_file keys.json; auth_key keys; respond 200; }").status,
      0);
  const std::string token = hmac_token(R"({"alg":"HS256"})", R"({"exp":4070908800})", secret);
  EXPECT_EQ(gateway.get("/", {{"Authorization", "Bearer " + token}, {"X-API-Key", key}}).status, 200);
}

// What the reader of a guide sees, who starts its configuration and types all its commands.
std::string follow_guide(const std::string& name) {
  const std::string page = "docs/guide-" + name + ".md";
  const std::string backend_port = std::to_string(free_port());
  const Gateway gateway{
      WholeFile{replace_all(replace_all(blocks_of(page, "nginx").at(0), "8080", "@PORT@"), "9000", backend_port)}};
  std::string commands;
  for (const std::string& block : blocks_of(page, "sh")) commands += block;
  return type(replace_all(commands, "9000", backend_port), gateway);
}

TEST(Guides, MoveASite) {
  EXPECT_THAT(
      follow_guide("move-a-site"),
      AllOf(HasSubstr("/products 200\nThis is /products."), HasSubstr("/old/products 301 http://localhost/products"),
            HasSubstr("/private 403"), HasSubstr(repeat("login 200\n", 3) + "login 429\nlogin 429")));
}

TEST(Guides, ProtectAnApi) {
  EXPECT_THAT(follow_guide("protect-an-api"),
              AllOf(HasSubstr("missing_api_key"), HasSubstr(repeat("Hello, acme.\n", 3) + "HTTP/1.1 429"),
                    HasSubstr(R"("monthly";r=0)"), HasSubstr(R"(zone="trial",result="shadow_rejected"} 3)"),
                    HasSubstr(repeat("401 ", 5) + "429 429")));
}

TEST(Guides, CacheASite) {
  EXPECT_THAT(follow_guide("cache-a-site"),
              AllOf(HasSubstr("GET / for guest [MISS]\nGET / for guest [HIT]"),
                    HasSubstr("GET / for ann [MISS]\nGET / for bob [MISS]\nGET / for guest [HIT]"),
                    HasSubstr("POST /posts/1 for ann\nGET /posts/1 for guest [MISS]\nGET / for guest [MISS]"),
                    HasSubstr("{\"purged\":1}}\nGET /posts/1 for guest [MISS]")));
}

TEST(Guides, RunADrop) {
  EXPECT_THAT(follow_guide("run-a-drop"), AllOf(HasSubstr(R"("state":"waiting","position":1)"),
                                                HasSubstr("You bought 2 tickets.\nWelcome to the shop."),
                                                HasSubstr(R"("available":8 "confirmed":2 "held":0 "refunded":0)"),
                                                HasSubstr(R"("available":10 "confirmed":0 "held":0 "refunded":2)")));
}

TEST(Guides, HostShortLinks) {
  EXPECT_THAT(follow_guide("host-short-links"),
              AllOf(HasSubstr("missing_api_key"), HasSubstr("Location: https://example.com/sale?from=poster"),
                    HasSubstr("302 302 410\n200 image/png"), HasSubstr(R"("clicks":41)"),
                    HasSubstr("gift,https://example.com/gift")));
}

TEST(Manual, ABackupIsRestored) {
  Gateway gateway{"", link_routes};
  const std::vector<std::string> blocks = blocks_of("docs/fleet.md", "sh");
  shorten(gateway, "url=http://a.test/&custom_code=before");
  type(blocks.at(0), gateway);
  shorten(gateway, "url=http://a.test/&custom_code=after");
  EXPECT_EQ(gateway.stop(), 0);
  type(blocks.at(1), gateway);
  gateway.start();
  EXPECT_EQ(visit(gateway, "before").status, 302);
  EXPECT_EQ(visit(gateway, "after").status, 404);
}

}  // namespace
}  // namespace sluice::test
