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
