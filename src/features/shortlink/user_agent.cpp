#include "features/shortlink/user_agent.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr auto npos = std::string_view::npos;

// These substrings mark a bot. They are words for what bots do, and parts of the contact addresses that bots give.
constexpr std::string_view bot_markers[] = {
    "bot",        "crawl", "spider",  "slurp",       "scrap",    "fetch",     "preview",    "scan",
    "monitor",    "check", "archiv",  "index",       "headless", "phantomjs", "lighthouse", "synthetic",
    "uptime",     "probe", "valid",   "audit",       "inspect",  "verif",     "feed",       "render",
    "screenshot", "agent", "google-", "externalhit", "http:",    "https:",    "www.",       "@",
    ".com)",      ".com;", ".com/",   "python",      "java/",    "rss",       "seo",        "test"};
// These substrings contain a bot marker but come from people's phones and apps.
constexpr std::string_view false_markers[] = {"cubot",    "channel/google", "camscanner",   "checkout",    "ios@",
                                              "android@", "@calendar",      "google-pixel", "google-nexus"};
// These chat apps fetch previews under their own names, and open links in a browser.
constexpr std::string_view previewers[] = {"whatsapp/", "viber/", "line/", "signal"};
// A person's client names its engine or its platform, or is the HTTP library of a phone's apps.
constexpr std::string_view person_markers[] = {
    "applewebkit", "gecko/",     "trident/",    "msie",       "presto/", "khtml",   "android",
    "iphone",      "ipad",       "ios ",        "cfnetwork/", "darwin/", "okhttp/", "dalvik/",
    "dart:io",     "windows",    "macintosh",   "mac os",     "linux",   "x11",     "midp",
    "symbian",     "blackberry", "playstation", "nintendo",   "roku",    "smarttv"};
constexpr std::string_view manual_clients[] = {"curl/", "wget/", "httpie/", "lynx/", "links (", "elinks", "w3m/"};

// Android names Linux too, and iOS names Mac OS, so the order matters.
constexpr std::pair<std::string_view, Device> devices[] = {
    {"android", {"android", "mobile"}},   {"iphone", {"ios", "mobile"}},       {"ipad", {"ios", "mobile"}},
    {"mobile", {"", "mobile"}},           {"windows", {"windows", "desktop"}}, {"macintosh", {"macos", "desktop"}},
    {"; cros ", {"chromeos", "desktop"}}, {"linux", {"linux", "desktop"}}};

bool looks_like_a_bot(std::string text) {
  for (const std::string_view word : false_markers) {
    if (const std::size_t at = text.find(word); at != npos) text.erase(at, word.size());
  }
  const auto has = [&text](std::string_view word) { return text.find(word) != npos; };
  const auto starts = [&text](std::string_view name) { return text.starts_with(name); };
  if (std::ranges::any_of(manual_clients, starts)) return false;
  if (has("compatible") && !has("compatible; msie ") && !has("compatible; konqueror")) return true;
  return std::ranges::any_of(previewers, starts) || std::ranges::none_of(person_markers, has) ||
         std::ranges::any_of(bot_markers, has);
}

UserAgent classify(const std::string& text) {
  const auto* known =
      std::ranges::find_if(devices, [&text](const auto& device) { return text.find(device.first) != npos; });
  return {looks_like_a_bot(text), known == std::end(devices) ? Device{} : known->second};
}

}  // namespace

// Results are cached per thread, because a few user agents make up most visits.
UserAgent read_user_agent(std::string_view text) {
  struct CacheEntry {
    std::size_t hash = 0;
    UserAgent agent;
  };
  thread_local std::array<CacheEntry, 1024> cache;
  const std::size_t hash = std::hash<std::string_view>{}(text);
  CacheEntry& entry = cache[hash % cache.size()];
  if (entry.hash != hash) entry = {hash, classify(lower_case(text))};
  return entry.agent;
}

}  // namespace sluice::features::shortlink
