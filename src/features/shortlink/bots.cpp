#include "features/shortlink/bots.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr auto npos = std::string_view::npos;

// What programs say they do, and the ways in which they give an address for complaints.
constexpr std::string_view signs[] = {"bot",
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
// A maker of phones, and what some apps' own browsers say of their store.
constexpr std::string_view innocent[] = {"cubot", "channel/google"};
constexpr std::string_view engines[] = {"applewebkit/", "gecko/", "trident/", "msie ", "presto/", "khtml/"};
constexpr std::string_view by_hand[] = {"curl/", "wget/", "httpie/", "lynx/", "links (", "elinks", "w3m/"};

bool judge(std::string_view user_agent) {
  std::string text = lower_case(user_agent);
  for (const std::string_view word : innocent) {
    if (const std::size_t at = text.find(word); at != npos) text.erase(at, word.size());
  }
  const auto has = [&text](std::string_view word) { return text.find(word) != npos; };
  if (std::ranges::any_of(by_hand, [&text](std::string_view name) { return text.starts_with(name); })) return false;
  if (!text.starts_with("mozilla/") && !text.starts_with("opera/")) return true;
  if (has("compatible") && !has("compatible; msie ") && !has("compatible; konqueror")) return true;
  return std::ranges::none_of(engines, has) || std::ranges::any_of(signs, has);
}

}  // namespace

// A few user agents make up most visits.
bool is_bot(std::string_view user_agent) {
  struct Known {
    std::size_t hash = 0;
    bool is_bot = false;
  };
  thread_local std::array<Known, 1024> known;
  const std::size_t hash = std::hash<std::string_view>{}(user_agent);
  Known& place = known[hash % known.size()];
  if (place.hash != hash) place = {hash, judge(user_agent)};
  return place.is_bot;
}

}  // namespace sluice::features::shortlink
