#include "features/shortlink/bots.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr auto npos = std::string_view::npos;

// These substrings mark a bot. They are words for what bots do, and parts of the contact addresses that bots give.
constexpr std::string_view bot_markers[] = {"bot",
                                            "crawl",
                                            "spider",
                                            "slurp",
                                            "scrap",
                                            "fetch",
                                            "preview",
                                            "scan",
                                            "monitor",
                                            "check",
                                            "archiv",
                                            "index",
                                            "headless",
                                            "phantom",
                                            "lighthouse",
                                            "synthetic",
                                            "uptime",
                                            "probe",
                                            "valid",
                                            "audit",
                                            "inspect",
                                            "verif",
                                            "feed",
                                            "render",
                                            "screenshot",
                                            "agent",
                                            "google-",
                                            "google ",
                                            "facebookexternalhit",
                                            "http",
                                            "www.",
                                            "@",
                                            ".com)",
                                            ".com;",
                                            ".com/"};
// These substrings contain a bot marker but come from people: a phone brand, and an app store tag of in-app browsers.
constexpr std::string_view false_markers[] = {"cubot", "channel/google"};
constexpr std::string_view engines[] = {"applewebkit/", "gecko/", "trident/", "msie ", "presto/", "khtml/"};
constexpr std::string_view manual_clients[] = {"curl/", "wget/", "httpie/", "lynx/", "links (", "elinks", "w3m/"};

bool classify(std::string_view user_agent) {
  std::string text = lower_case(user_agent);
  for (const std::string_view word : false_markers) {
    if (const std::size_t at = text.find(word); at != npos) text.erase(at, word.size());
  }
  const auto has = [&text](std::string_view word) { return text.find(word) != npos; };
  if (std::ranges::any_of(manual_clients, [&text](std::string_view name) { return text.starts_with(name); }))
    return false;
  if (!text.starts_with("mozilla/") && !text.starts_with("opera/")) return true;
  if (has("compatible") && !has("compatible; msie ") && !has("compatible; konqueror")) return true;
  return std::ranges::none_of(engines, has) || std::ranges::any_of(bot_markers, has);
}

}  // namespace

// Results are cached per thread, because a few user agents make up most visits.
bool is_bot(std::string_view user_agent) {
  struct CacheEntry {
    std::size_t hash = 0;
    bool is_bot = false;
  };
  thread_local std::array<CacheEntry, 1024> cache;
  const std::size_t hash = std::hash<std::string_view>{}(user_agent);
  CacheEntry& entry = cache[hash % cache.size()];
  if (entry.hash != hash) entry = {hash, classify(user_agent)};
  return entry.is_bot;
}

}  // namespace sluice::features::shortlink
