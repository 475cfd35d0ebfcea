#include "features/lua/binding.hpp"
#include "sluice/base/crypto.hpp"

// The bindings for digests, Base64 and escaping.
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
  return push_all(state, escaped);
}

template <auto convert>
int converted(lua_State* state) {
  return push_all(state, convert(text_at(state, 1)));
}

}  // namespace

void open_codecs(lua_State* state) {
  register_functions(
      state, {{"md5", converted<md5>},
              {"sha1", converted<sha1>},
              {"hmac_sha1", [](lua_State* s) { return push_all(s, hmac_sha1(text_at(s, 1), text_at(s, 2))); }},
              {"crc32", converted<crc32>},
              {"random_bytes",
               [](lua_State* s) {
                 return push_all(s, random_bytes(std::clamp<std::int64_t>(integer_at(s, 1), 0, max_buffered_bytes)));
               }},
              {"to_hex", converted<to_hex>},
              {"to_base64", converted<to_base64>},
              {"from_base64", converted<from_base64>},
              {"escape_uri", escape<unsafe_in_uri>},
              {"escape_argument", escape<unsafe_in_argument>},
              {"escape_field_name", escape<unsafe_in_name>},
              {"escape_field_value", escape<unsafe_in::header>},
              {"unescape", converted<form_decoded>}});
}

}  // namespace sluice::features::lua
