#include "features/static_files/listing.hpp"

#include <sys/stat.h>

#include <algorithm>

#include <fmt/chrono.h>

#include "sluice/http/date.hpp"
#include "sluice/net/thread_pool.hpp"
#include "sluice/pipeline/exchange.hpp"

// The layouts are nginx's, because scripts and mirroring tools parse them.
namespace sluice::features::static_files {
namespace {

using Style = Listing::Style;

constexpr std::size_t most_entries = 200'000;
constexpr std::size_t name_column = 50;
constexpr Error too_many{500, "folder_too_large", "the folder has too many entries to list", Fault::gateway};

struct Item {
  std::string_view type() const { return is_folder ? "directory" : is_file ? "file" : "other"; }

  std::string name;
  bool is_folder;
  bool is_file;
  std::time_t modified;
  std::int64_t size;
};

std::optional<std::vector<Item>> read_folder(const std::string& path) {
  std::vector<Item> items;
  for (const auto& entry : std::filesystem::directory_iterator{path}) {
    std::string name = entry.path().filename();
    struct stat status {};
    if (name.starts_with('.') ||
        (::stat(entry.path().c_str(), &status) != 0 && ::lstat(entry.path().c_str(), &status) != 0))
      continue;
    if (items.size() == most_entries) return std::nullopt;
    items.push_back(
        {std::move(name), S_ISDIR(status.st_mode), S_ISREG(status.st_mode), status.st_mtime, status.st_size});
  }
  std::ranges::sort(
      items, [](const Item& a, const Item& b) { return a.is_folder != b.is_folder ? a.is_folder : a.name < b.name; });
  return items;
}

std::string rounded_size(std::int64_t size) {
  constexpr std::int64_t largest_in_bytes = 9999;
  for (const auto& [shift, unit] : {std::pair{30, 'G'}, std::pair{20, 'M'}, std::pair{10, 'K'}}) {
    const std::int64_t one = std::int64_t{1} << shift;
    if (size >= one && size > largest_in_bytes) return fmt::format("{}{}", (size + one / 2) / one, unit);
  }
  return std::to_string(size);
}

// A name that is too long for its column ends with "..>". A column is one UTF-8 character.
void append_link(std::string& out, const Item& item) {
  static constexpr ByteSet unsafe = unsafe_in::argument.with(":'=");
  const std::string name = item.name + (item.is_folder ? "/" : "");
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if ((name[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  append_percent_encoded(out += "<a href=\"", name, unsafe);
  append_html_escaped(out += "\">",
                      starts.size() > name_column ? name.substr(0, starts[name_column - 3]) + "..>" : name);
  out.append("</a>").append(name_column - std::min(starts.size(), name_column), ' ');
}

std::string as_html(const std::vector<Item>& items, std::string_view uri, const Style& style) {
  std::string title;
  append_html_escaped(title, uri);
  std::string out = fmt::format(
      "<html>\r\n<head><meta charset=\"utf-8\"><title>Index of {0}</title></head>\r\n<body>\r\n<h1>Index of "
      "{0}</h1><hr><pre><a href=\"../\">../</a>\r\n",
      title);
  for (const Item& item : items) {
    append_link(out, item);
    const std::string size = item.is_folder           ? "-"
                             : style.shows_exact_size ? std::to_string(item.size)
                                                      : rounded_size(item.size);
    out += fmt::format(" {:%d-%b-%Y %H:%M} {:>{}}\r\n",
                       style.shows_local_time ? fmt::localtime(item.modified) : fmt::gmtime(item.modified), size,
                       style.shows_exact_size ? 19 : 7);
  }
  return out + "</pre><hr></body>\r\n</html>\r\n";
}

std::string as_xml(const std::vector<Item>& items) {
  std::string out = "<?xml version=\"1.0\"?>\r\n<list>\r\n";
  for (const Item& item : items) {
    out += fmt::format("<{} mtime=\"{:%FT%T}Z\"{}>", item.type(), fmt::gmtime(item.modified),
                       item.is_file ? fmt::format(" size=\"{}\"", item.size) : "");
    append_html_escaped(out, item.name);
    out += fmt::format("</{}>\r\n", item.type());
  }
  return out + "</list>\r\n";
}

std::string as_json(const std::vector<Item>& items) {
  std::string out = "[";
  for (const Item& item : items) {
    append_json_escaped(out.append(out.size() > 1 ? "," : "").append("\r\n{ \"name\":\""), item.name);
    out += fmt::format(R"(", "type":"{}", "mtime":"{}"{} }})", item.type(), http_date(item.modified),
                       item.is_file ? fmt::format(", \"size\":{}", item.size) : "");
  }
  return out + "\r\n]";
}

bool is_callback_name(std::string_view name) {
  constexpr std::size_t longest = 128;
  return name.size() <= longest &&
         std::ranges::all_of(name, [](char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '.'; });
}

// The result is absent if the folder is too large. Throws std::filesystem::filesystem_error.
std::optional<std::string> render(const std::string& path, std::string_view uri, std::string_view callback,
                                  const Style& style) {
  const std::optional<std::vector<Item>> items = read_folder(path);
  if (!items) return std::nullopt;
  if (style.format == Style::Format::html) return as_html(*items, uri, style);
  if (style.format == Style::Format::xml) return as_xml(*items);
  return callback.empty() ? as_json(*items) : fmt::format("/* callback */\r\n{}({});", callback, as_json(*items));
}

}  // namespace

void Listing::declare(Registry& registry) {
  for (const auto* name : {"autoindex", "autoindex_format", "autoindex_exact_size", "autoindex_localtime"})
    registry.setting(name);
}

Listing::Listing(RouteBuilder& route)
    : is_on_(route.flag("autoindex", false)),
      style_{.shows_exact_size = route.flag("autoindex_exact_size", true),
             .shows_local_time = route.flag("autoindex_localtime", false)} {
  if (const Directive* format = route.inherited("autoindex_format"))
    style_.format = static_cast<Style::Format>((*format)[0].one_of({"html", "xml", "json", "jsonp"}));
}

Task<Verdict> Listing::send(std::string path, Exchange& exchange) const {
  const std::string callback{
      style_.format == Style::Format::jsonp ? find_argument(exchange.request.args, "callback").value_or("") : ""};
  if (!is_callback_name(callback)) co_return exchange.fail(errors::bad_request.saying("the callback is not a name"));
  const Task<std::optional<std::string>> rendering =
      run_blocking(exchange.worker->loop(), [path, uri = std::string{exchange.request.uri}, callback, style = style_] {
        return render(path, uri, callback, style);
      });
  try {
    std::optional<std::string> text = co_await rendering;
    if (!text) co_return exchange.fail(too_many);
    constexpr std::string_view types[] = {"text/html", "text/xml; charset=utf-8", "application/json",
                                          "application/json"};
    co_return exchange.respond(200, exchange.make<std::string>(std::move(*text)),
                               callback.empty() ? types[static_cast<int>(style_.format)] : "application/javascript");
  } catch (const std::filesystem::filesystem_error& error) {
    exchange.log(Level::error, "cannot list the folder: " + error.code().message());
    co_return exchange.fail(error.code() == std::errc::permission_denied ? errors::forbidden : errors::internal);
  }
}

}  // namespace sluice::features::static_files
