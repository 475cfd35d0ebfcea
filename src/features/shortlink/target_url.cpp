#include "features/shortlink/target_url.hpp"

#include <idn2.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/base/address.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/url.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t longest_host = 253;
constexpr ByteSet controls = ByteSet{}.with_range(0, 31).with("\x7f");
constexpr ByteSet non_ascii = ByteSet{}.with_range(128, 255);
// Browsers do not encode "|", braces or a lone "%", so these are not in the set.
constexpr ByteSet unsafe_after_host = non_ascii.with_range(0, 32).with("\"<>\\`\x7f");

std::optional<std::string> to_ascii(const std::string& host) {
  // Browsers take names that IDNA 2008 alone refuses, such as those with symbols.
  for (const int rules : {IDN2_NONTRANSITIONAL, IDN2_TRANSITIONAL}) {
    char* converted = nullptr;
    if (idn2_to_ascii_8z(host.c_str(), &converted, rules | IDN2_NFC_INPUT) != IDN2_OK) continue;
    std::string ascii = converted;
    idn2_free(converted);
    return ascii;
  }
  return std::nullopt;
}

// A browser reads a host whose last label is a number as an IPv4 address, in any of several bases.
bool ends_in_a_number(std::string_view host) {
  const std::string last = lower_case(host.substr(host.rfind('.') + 1));
  return last.starts_with("0x") ? last.find_first_not_of("0123456789abcdef", 2) == npos
                                : std::ranges::all_of(last, is_digit);
}

std::optional<std::string> normalise_host(std::string_view written) {
  if (written.starts_with('[')) {
    const bool is_v6 =
        written.ends_with(']') && written.find(':') != npos && IpAddress::parse(written.substr(1, written.size() - 2));
    return is_v6 ? std::optional{std::string{written}} : std::nullopt;
  }
  std::optional<std::string> host = form_decoded(written);
  if (controls.find_in(*host) == host->size() && non_ascii.find_in(*host) != host->size()) host = to_ascii(*host);
  if (!host) return std::nullopt;
  const std::string_view name = std::string_view{*host}.substr(0, host->size() - (host->ends_with('.') ? 1 : 0));
  const auto allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '_'; };
  if (name.empty() || name.size() > longest_host || name.starts_with('.') || host->find("..") != npos)
    return std::nullopt;
  if (!std::ranges::all_of(name, allowed) || (ends_in_a_number(name) && !IpAddress::parse(name))) return std::nullopt;
  return host;
}

// This is true of "example.com/a" and "example.com:8080", but not of "mailto:a@example.com" or of a single word.
bool starts_with_a_host(std::string_view text) {
  const std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  const std::string_view host = authority.substr(0, authority.find(':'));
  return !host.empty() && host.find('.') < host.size() - 1 && authority.find('@') == npos && !authority.ends_with(':');
}

std::optional<std::string> normalise_app_target(std::string_view text, const Schemes& schemes) {
  const std::size_t colon = text.find(':');
  std::string target = lower_case(text.substr(0, colon));
  if (colon >= text.size() - 1 || std::ranges::count(schemes, target) == 0 || controls.find_in(text) != text.size())
    return std::nullopt;
  append_percent_encoded(target, text.substr(colon), unsafe_after_host);
  return target;
}

}  // namespace

std::optional<std::string> normalise_target(std::string_view url) {
  const std::optional<UrlParts> parts = UrlParts::of(url);
  if (!parts || controls.find_in(url) != url.size()) return std::nullopt;
  std::string target{parts->scheme};
  std::string_view authority = parts->authority;
  url = parts->rest;
  if (authority.find('\\') != npos) return std::nullopt;
  if (const std::size_t at = authority.rfind('@'); at != npos) {
    append_percent_encoded(target, authority.substr(0, at), unsafe_after_host.with("@[]"));
    target += '@';
    authority.remove_prefix(at + 1);
  }
  const std::size_t host_size =
      std::min(authority.find(':', authority.starts_with('[') ? authority.find(']') : 0), authority.size());
  const std::string_view port = authority.substr(host_size);
  const std::optional<std::string> host = normalise_host(authority.substr(0, host_size));
  if (!host || (port.size() > 1 && !parse_integer<std::uint16_t>(port.substr(1)))) return std::nullopt;
  append_percent_encoded(target.append(*host).append(port), url, unsafe_after_host);
  return target;
}

std::string with_query(std::string_view target, std::string_view query) {
  const std::string_view before = target.substr(0, target.find('#'));
  std::string joined{before};
  const bool has_query = before.find('?') != npos;
  if (!has_query || (before.find('?') + 1 < before.size() && !before.ends_with('&'))) joined += has_query ? '&' : '?';
  append_percent_encoded(joined, query, unsafe_after_host);
  return joined.append(target.substr(before.size()));
}

std::string read_target(const Fields& fields, const char* name, const Schemes& schemes) {
  const nlohmann::json* given = fields.find(name);
  const std::string_view text = given && given->is_string() ? trim(given->get_ref<const std::string&>()) : "";
  if (!given || (given->is_string() && text.empty()))
    throw BadInput{fmt::format("{} parameter is required", name), "url_required"};
  std::optional<std::string> target = text.size() > longest_target ? std::string{text} : normalise_target(text);
  if (!target && !text.empty()) target = normalise_app_target(text, schemes);
  if (!target && starts_with_a_host(text)) target = normalise_target("https://" + std::string{text});
  if (!target) throw BadInput{fmt::format("invalid {} format", name), "invalid_url"};
  if (target->size() > longest_target)
    throw BadInput{fmt::format("{} is longer than 8192 bytes", name), "url_too_long"};
  return std::move(*target);
}

}  // namespace sluice::features::shortlink
