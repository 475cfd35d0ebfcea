#include "features/shortlink/link_search.hpp"

#include <algorithm>
#include <locale>

#include <boost/locale/encoding_utf.hpp>
#include <nlohmann/json.hpp>

#include "features/shortlink/link_scan.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/http/url.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

// A search stops after examining this many links, and returns its matches with a cursor to continue from.
constexpr std::size_t max_searched = 20'000;
constexpr std::size_t searched_at_once = 500;
constexpr std::size_t most_words = 32;

std::wstring folded(const std::string& text) {
  static const std::locale unicode{"C.UTF-8"};
  std::wstring wide = boost::locale::conv::utf_to_utf<wchar_t>(text);
  std::use_facet<std::ctype<wchar_t>>(unicode).tolower(wide.data(), wide.data() + wide.size());
  return wide;
}

class Filter {
 public:
  explicit Filter(const Exchange& exchange) : tag_(exchange.query("tag").value_or("")) {
    const std::string text = exchange.query("q").value_or(exchange.query("search").value_or(""));
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view word = trim(take_until(rest, ' '));
      if (words_.size() == most_words) throw BadInput{"q may have at most 32 words"};
      if (!word.empty()) words_.push_back({folded(std::string{word}), code_at_end_of(word)});
    }
  }

  bool is_empty() const { return words_.empty() && tag_.empty(); }

  bool passes(const Link& link) const {
    if (!tag_.empty() && std::ranges::count(link.tags, tag_) == 0) return false;
    if (words_.empty()) return true;
    std::string text = fmt::format("{} {} {} {}", link.stored_name, link.url, form_decoded(link.url), link.title);
    for (const auto* list : {&link.tags, &link.aliases}) {
      for (const std::string& item : *list) (text += ' ') += item;
    }
    const std::wstring searched = folded(text);
    return std::ranges::all_of(words_, [&](const Word& word) {
      const auto is_named = [&word](std::string_view name) { return code_of(name) == word.code; };
      return searched.find(word.text) != std::wstring::npos || is_named(link.stored_name) ||
             std::ranges::any_of(link.aliases, is_named);
    });
  }

 private:
  struct Word {
    std::wstring text;
    std::string code;
  };

  // A word that looks like a short URL also finds the link with its code, under whatever host it was copied.
  static std::string code_at_end_of(std::string_view word) {
    if (const std::optional<UrlParts> url = UrlParts::of(word)) word = url->rest;
    word = word.substr(0, word.find_first_of("?#"));
    return word.find('/') == std::string_view::npos ? "" : std::string{word.substr(word.rfind('/') + 1)};
  }

  std::string tag_;
  std::vector<Word> words_;
};

Task<std::optional<std::int64_t>> count_links(LinkStore& store) {
  std::array<RedisWords, Keys::partitions> commands;
  std::array<Task<RedisResult>, Keys::partitions> counts;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    commands[i].add("ZCARD").add(store.keys().index(i));
    counts[i] = store.redis().call(commands[i], commands[i][1]);
  }
  std::int64_t total = 0;
  for (const Task<RedisResult>& count : counts) {
    const RedisResult result = co_await count;
    if (!result.ok()) co_return std::nullopt;
    total += result.value().integer();
  }
  co_return total;
}

}  // namespace

Task<Verdict> list_links(const LinkLocation& location, AdminCall& call) {
  Exchange& exchange = call.exchange;
  LinkStore& store = location.service(exchange).store;
  const auto limit = static_cast<std::size_t>(query_integer(exchange, "limit", 1, 1000, 50));
  const Filter filter{exchange};
  std::string cursor = exchange.query("cursor").value_or("");
  if (!cursor.empty() && (!is_digit(cursor[0]) || !is_link_name(name_in_index_entry(cursor))))
    throw BadInput{"cursor must be an earlier page's next_cursor"};

  const Task<std::optional<std::int64_t>> counting = count_links(store);
  LinkScan scan{store, cursor};
  LinkScan::Links page;
  bool more = true;
  for (std::size_t searched = 0; more && page.size() < limit && searched < max_searched; searched += searched_at_once) {
    const std::optional<LinkScan::Links> links =
        co_await scan.next(filter.is_empty() ? limit - page.size() : searched_at_once);
    if (!links) co_return exchange.fail(errors::redis_unavailable);
    std::ranges::copy_if(*links, std::back_inserter(page),
                         [&filter](const auto& link) { return filter.passes(*link); });
    more = !scan.ended() || page.size() > limit;
    cursor = page.size() > limit ? page[limit - 1]->index_entry() : scan.position();
  }
  page.resize(std::min(page.size(), limit));

  const std::optional<std::vector<Usage>> usages = co_await usages_of(page, store);
  const std::optional<std::int64_t> total = co_await counting;
  if (!usages || !total) co_return exchange.fail(errors::redis_unavailable);
  Json described = Json::array();
  for (std::size_t i = 0; i < page.size(); ++i)
    described.push_back(describe(*page[i], (*usages)[i], location.short_url(page[i]->name(), exchange)));
  co_return exchange.respond_data({{"links", described},
                                   {"next_cursor", more ? Json(cursor) : Json{}},
                                   {"total", *total},
                                   {"domains", location.settings.domains}});
}

}  // namespace sluice::features::shortlink
