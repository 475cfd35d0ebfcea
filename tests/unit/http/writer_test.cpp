#include "http/writer.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "sluice/http/codec.hpp"

namespace sluice {
namespace {

TEST(Writer, EveryControlByteAndNoOtherIsEncodedWhereverItStands) {
  for (const char filler : {' ', '~', '\x80', '\xff'}) {
    for (std::size_t size = 1; size <= 18; ++size) {
      for (std::size_t at = 0; at < size; ++at) {
        for (int byte = 0; byte < 256; ++byte) {
          std::string value(size, filler);
          value[at] = static_cast<char>(byte);
          Response response{.status = 200};
          response.headers.add("A", value);
          std::string head;
          append_response_head(head, response, {});
          if ((byte < ' ' && byte != '\t') || byte == 0x7f) value.replace(at, 1, fmt::format("%{:02X}", byte));
          ASSERT_THAT(head, testing::HasSubstr("\r\nA: " + value + "\r\nConnection"));
        }
      }
    }
  }
}

}  // namespace
}  // namespace sluice
