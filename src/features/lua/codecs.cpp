#include <array>

#include "features/lua/native.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::lua {
namespace {

constexpr ByteSet unprintable = ByteSet{}.with_range(0, 32).with_range(127, 255);
constexpr ByteSet unsafe_in_uri = unprintable.with("#%?");
constexpr ByteSet unsafe_in_argument = unsafe_in_uri.with("\"$&+,/:;<=>@[\\]^`{|}");
constexpr ByteSet unsafe_in_name = unprintable.with("\"(),/:;<=>?@[\\]{}");

template <const ByteSet& unsafe>
int escape(lua_State* state) {
  const std::string_view text = text_at(state, 1);
  lua_settop(state, 1);
  if (unsafe.find_in(text) == text.size()) return 1;
  std::string escaped;
  append_percent_encoded(escaped, text, unsafe);
  return give(state, escaped);
}

template <auto convert>
int converted(lua_State* state) {
  return give(state, convert(text_at(state, 1)));
}

int milliseconds(lua_State* state) {
  std::optional<std::int64_t>& frozen = Vm::of(state).frozen_milliseconds;
  if (!frozen) frozen = unix_time<Duration>();
  return give(state, *frozen);
}

int thaw_clock(lua_State* state) {
  Vm::of(state).frozen_milliseconds.reset();
  return 0;
}

}  // namespace

void open_codecs(lua_State* state) {
  offer(state, {{"md5", converted<md5>},
                {"sha1", converted<sha1>},
                {"hmac_sha1", [](lua_State* s) { return give(s, hmac_sha1(text_at(s, 1), text_at(s, 2))); }},
                {"crc32", converted<crc32>},
                {"to_hex", converted<to_hex>},
                {"to_base64", converted<to_base64>},
                {"from_base64", converted<from_base64>},
                {"escape_uri", escape<unsafe_in_uri>},
                {"escape_argument", escape<unsafe_in_argument>},
                {"escape_field_name", escape<unsafe_in_name>},
                {"escape_field_value", escape<unsafe_in::header>},
                {"unescape", converted<form_decoded>},
                {"http_date", [](lua_State* s) { return give(s, http_date(integer_at(s, 1))); }},
                {"parse_http_date", converted<parse_http_date>},
                {"milliseconds", milliseconds},
                {"thaw_clock", thaw_clock}});
}

}  // namespace sluice::features::lua
