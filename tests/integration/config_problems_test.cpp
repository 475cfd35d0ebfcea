// `sluice -t` reports every problem in one run, and nothing that only follows from another.

#include "support/config_check.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

std::vector<std::string> problems(std::string_view http, std::string_view server) {
  std::vector<std::string> found = lines(refusal_of(http, server));
  std::erase_if(found, [](const std::string& line) { return !contains(line, "sluice.conf:"); });
  return found;
}

TEST(ConfigProblems, AllAreReportedInOneRun) {
  EXPECT_THAT(problems("gzip maybe;\nssi on;\n",
                       "\nlocation /a { proxy_pas http://a; }\nlocation /b { return 200 $nothing; }\nlocation /c { "
                       "limit_req zone=none; }"),
              UnorderedElementsAre(HasSubstr("maybe"), HasSubstr(R"("ssi")"), HasSubstr(R"(did you mean "proxy_pass")"),
                                   HasSubstr("nothing"), HasSubstr("none")));
}

TEST(ConfigProblems, AMistakeInADeclarationIsNotRepeatedForItsUses) {
  EXPECT_THAT(problems("limit_req_zone $uri zone=pages:1m rate=fast;", "location / { limit_req zone=pages; }"),
              ElementsAre(HasSubstr("fast")));
}

TEST(ConfigProblems, NoSuggestionIsADirectiveThatDoesSomethingElse) {
  for (const char* directive :
       {"scgi_pass a:1;", "proxy_store on;", "gunzip on;", "ssi on;", "proxy_cache_purge a;", "dav_methods PUT;"})
    EXPECT_THAT(problems("", fmt::format("location / {{ {} }}", directive)),
                ElementsAre(Not(HasSubstr("did you mean"))));
}

}  // namespace
}  // namespace sluice::test
