#include "features/auth/api_key_file.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace sluice::features::auth {
namespace {

using namespace testing;

const std::string first(64, 'a');
const std::string second(64, 'b');

std::string filled(std::string_view text) {
  return fmt::format(fmt::runtime(text), fmt::arg("a", first), fmt::arg("b", second),
                     fmt::arg("A", std::string(64, 'A')));
}

TEST(KeyFile, ReadsAsPeopleSaveIt) {
  for (const char* text :
       {"Acme Ltd {a}\nbolt {b}", "Acme Ltd\t{A}\r\n\r\n  bolt   {b}  \r\n", "# keys\nAcme Ltd: {a} # old\nbolt={b}\n",
        "Our customers\nName;SHA-256\n\"Acme Ltd\";\"{a}\"\n;\nbolt,{b},\n", "{a}  Acme Ltd\nbolt {b}  -\n",
        "Acme Ltd {a}\nbolt {b}\nbolt {b}\n"}) {
    EXPECT_THAT(parse_key_file(filled(text)), UnorderedElementsAre(Pair(first, "Acme Ltd"), Pair(second, "bolt")))
        << text;
  }
}

TEST(KeyFile, AFaultNamesItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"acme plain\nbolt {b}", "line 1 needs"},
      {"acme {a}\n\nbolt {b}0", "line 3 needs"},
      {"{a}", "line 1 has no name"},
      {"acme {a}\nbolt {A}", "line 2 gives a key"},
      {"acme e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855", "empty key"}};
  for (const auto& one : cases) {
    EXPECT_THAT([&] { parse_key_file(filled(one.first)); }, ThrowsMessage<std::runtime_error>(HasSubstr(one.second)));
  }
}

}  // namespace
}  // namespace sluice::features::auth
