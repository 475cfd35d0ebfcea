#include "sluice/http/credentials.hpp"

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(Credentials, AreKnownByTheWordsOfTheirNames) {
  for (const char* name :
       {"X-API-Key", "apikey", "access_token", "PHPSESSID", "connect.sid", "X-Auth", "Authorization"}) {
    EXPECT_TRUE(names_a_credential(name)) << name;
  }
  for (const char* name : {"", "author", "keyword", "inside", "X-User", "Accept-Language"})
    EXPECT_FALSE(names_a_credential(name)) << name;
}

TEST(Credentials, AreFoundAmongTheNamesOfAQueryAndNotItsValuesOrPath) {
  EXPECT_TRUE(query_has_credential("a.test/x?page=1&access_token=abc"));
  EXPECT_TRUE(query_has_credential("sig=abc"));
  EXPECT_FALSE(query_has_credential("/token/list?q=password&page=2"));
}

}  // namespace
}  // namespace sluice
