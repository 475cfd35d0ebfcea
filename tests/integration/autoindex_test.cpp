// Listings of folders.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

const GatewayOptions folder{
    .files = {{"pub/b.txt", "12345"}, {"pub/<i>&\"a b#.txt", ""}, {"pub/.hidden", ""}, {"pub/z/file", ""}}};

TEST(Autoindex, NamesStayTextAndTheirLinksWork) {
  const Gateway gateway{"", "root .; autoindex on;", folder};
  const std::string page = gateway.get("/pub/").body;
  const std::string link = "%3Ci%3E%26%22a%20b%23.txt";
  EXPECT_THAT(page, AllOf(HasSubstr("<a href=\"" + link + "\">&lt;i&gt;&amp;"), Not(HasSubstr("<i>")),
                          Not(HasSubstr("hidden"))));
  EXPECT_LT(page.find("z/"), page.find("b.txt"));
  EXPECT_EQ(gateway.get("/pub/" + link).status, 200);
}

TEST(Autoindex, GivesJsonAndGivesWayToAnIndexFile) {
  const Gateway gateway{"", "root .; autoindex on; autoindex_format jsonp; index file;", folder};
  const Response listing = gateway.get("/pub/");
  EXPECT_EQ(listing.json("/0/type") + listing.json("/1/name") + listing.json("/2/size"), "directory<i>&\"a b#.txt5");
  EXPECT_THAT(gateway.get("/pub/?callback=show").body, HasSubstr("show(["));
  EXPECT_TRUE(is_error(gateway.get("/pub/?callback=alert(1)"), 400));
  EXPECT_EQ(gateway.get("/pub/z/").body, "");
}

}  // namespace
}  // namespace sluice::test
