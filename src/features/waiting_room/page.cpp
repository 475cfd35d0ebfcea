#include "features/waiting_room/page.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "sluice/base/text.hpp"

namespace sluice::features::waiting_room {
namespace {

constexpr std::array<std::string_view, 12> placeholders{"lang",         "state",       "title",          "message",
                                                        "advice",       "position",    "position_label", "wait",
                                                        "wait_seconds", "retry_after", "opens_at",       "opens_in"};

struct Wording {
  std::string_view lang;
  std::array<std::string_view, 6> titles;  // These follow the order of Notice::Kind, as do the messages.
  std::array<std::string_view, 6> messages;
  std::string_view opens_soon;
  std::string_view low_stock;
  std::string_view advice;
  std::string_view position_label;
  std::array<std::string_view, 3> waits;
};

constexpr Wording english{
    "en",
    {"You are in the queue", "We open soon", "The queue is paused", "Sold out", "The sale has ended",
     "Please wait a moment"},
    {"Your estimated wait is {}.", "We open in {}. Everyone who is here by then gets a random place in the queue.",
     "You keep your place, and the queue will move on shortly.",
     "Everything has been sold. This page will tell you if anything comes back.", "Thank you for your interest.",
     "We cannot give you a place just now. This page will try again."},
    "Everyone who is here at the opening gets a random place in the queue.",
    " There are more people ahead of you than there is stock left.",
    "Keep this page open, and it will go on by itself. Reloading it does not change your place.",
    "Your position",
    {"under a minute", "about {} minutes", "about {} hours"}};

constexpr Wording chinese{
    "zh-Hans",
    {"您正在排队", "即将开始", "排队已暂停", "已售罄", "活动已结束", "请稍候"},
    {"预计等待时间：{}。", "距离开始还有{}。开始前到达的访客将随机排序。", "您的位置已保留，排队稍后将继续。",
     "全部库存已售出。如有库存退回，本页面会通知您。", "感谢您的关注。", "暂时无法为您安排位置，本页面会自动重试。"},
    "开始前到达的访客将随机排序。",
    "排在您前面的人数已多于剩余库存。",
    "请保持本页面打开，轮到您时会自动进入。刷新页面不会改变您的位置。",
    "您的位置",
    {"不到 1 分钟", "约 {} 分钟", "约 {} 小时"}};

const Wording& wording_for(const Headers& request) {
  const Wording* chosen = &english;
  std::string_view best_weight = "0";
  for_each_item(request, "Accept-Language", [&](std::string_view item) {
    const std::string_view language = take_until(item, ';');
    // Weights have one digit before the point, so they compare as text.
    const std::string_view weight = trim(item).starts_with("q=") ? trim(item).substr(2) : "1";
    const bool is_chinese = starts_with_ignoring_case(language, "zh");
    if (weight <= best_weight || !(is_chinese || starts_with_ignoring_case(language, "en"))) return;
    best_weight = weight;
    chosen = is_chinese ? &chinese : &english;
  });
  return *chosen;
}

std::string wait_in_words(std::int64_t seconds, const Wording& wording) {
  if (seconds < 60) return std::string{wording.waits[0]};
  const std::int64_t minutes = std::max<std::int64_t>(2, (seconds + 30) / 60);
  return minutes < 120 ? fmt::format(fmt::runtime(wording.waits[1]), minutes)
                       : fmt::format(fmt::runtime(wording.waits[2]), (minutes + 30) / 60);
}

std::string message_of(const Notice& notice, const Wording& wording) {
  const std::string_view pattern = wording.messages.at(static_cast<std::size_t>(notice.kind));
  if (notice.kind != Notice::Kind::not_open) {
    const bool is_beyond_stock = notice.remaining > 0 && notice.position > notice.remaining;
    return fmt::format(fmt::runtime(pattern), wait_in_words(notice.wait_seconds, wording))
        .append(is_beyond_stock ? wording.low_stock : "");
  }
  if (notice.opens_at == 0) return std::string{wording.opens_soon};
  const std::int64_t left = notice.opens_in;
  return fmt::format(fmt::runtime(pattern), fmt::format(R"(<span role="timer" data-seconds="{}">{}:{:02}:{:02}</span>)",
                                                        left, left / 3600, left / 60 % 60, left % 60));
}

std::string unless_zero(std::int64_t number) { return number == 0 ? "" : std::to_string(number); }

}  // namespace

std::string_view name_of(Notice::Kind kind) {
  constexpr std::string_view names[] = {"waiting", "not_open", "paused", "sold_out", "ended", "unavailable"};
  return names[static_cast<int>(kind)];
}

Page::Page() : is_built_in_(true) {
  parse(
#include "features/waiting_room/page.html.inc"
  );
}

Page::Page(std::string_view text, const Argument& source) {
  if (const std::string unknown = parse(text); !unknown.empty())
    source.fail(fmt::format(R"(the page has the unknown placeholder "{{{{{}}}}}"{})", unknown,
                            suggestion(unknown, {placeholders.begin(), placeholders.end()})));
}

// Braces around anything but a plain word are left alone, since scripts and styles have them.
std::string Page::parse(std::string_view text) {
  std::size_t start = 0;
  for (std::size_t open = text.find("{{"); open != std::string_view::npos; open = text.find("{{", open + 1)) {
    const std::size_t close = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_ ", open + 2);
    if (close == std::string_view::npos || !text.substr(close).starts_with("}}")) continue;
    const std::string_view name = trim(text.substr(open + 2, close - open - 2));
    if (name.empty()) continue;
    const auto* known = std::ranges::find(placeholders, name);
    if (known == placeholders.end()) return std::string{name};
    parts_.push_back({std::string{text.substr(start, open - start)}, static_cast<int>(known - placeholders.begin())});
    start = close + 2;
  }
  parts_.push_back({std::string{text.substr(start)}, -1});
  return "";
}

std::string Page::render(const Notice& notice, const Headers& request) const {
  const Wording& wording = wording_for(request);
  const bool has_place = notice.kind < Notice::Kind::sold_out;
  const std::array<std::string, placeholders.size()> values{
      std::string{wording.lang},
      std::string{name_of(notice.kind)},
      std::string{wording.titles.at(static_cast<std::size_t>(notice.kind))},
      message_of(notice, wording),
      std::string{has_place ? wording.advice : ""},
      unless_zero(notice.position),
      std::string{notice.position > 0 ? wording.position_label : ""},
      wait_in_words(notice.wait_seconds, wording),
      std::to_string(notice.wait_seconds),
      std::to_string(notice.retry_seconds),
      unless_zero(notice.opens_at),
      std::to_string(notice.opens_in)};
  std::string html;
  for (const Part& part : parts_) {
    html += part.text;
    if (part.placeholder >= 0) html += values.at(part.placeholder);
  }
  return html;
}

}  // namespace sluice::features::waiting_room
