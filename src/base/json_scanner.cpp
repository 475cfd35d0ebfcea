#include "sluice/base/json_scanner.hpp"

#include <limits>
#include <vector>

#include <boost/json/src.hpp>

namespace sluice {
namespace {

namespace json = boost::json;

struct Handler {
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  Handler(std::size_t longest, JsonScanner::Visit visitor) : longest_text(longest), visit(std::move(visitor)) {}

  bool enter() {
    if (names.size() == depth) names.emplace_back();
    names[depth++].clear();
    return true;
  }
  bool leave() {
    --depth;
    return true;
  }
  bool add(std::string_view part) {
    text += part.substr(0, longest_text - text.size());
    size += part.size();
    return true;
  }
  bool report(std::string_view last_part, bool is_string) {
    if (size > 0) add(last_part);
    visit({{names.data(), depth},
           size > 0 ? text : last_part.substr(0, longest_text),
           size > 0 ? size : last_part.size(),
           is_string});
    text.clear();
    size = 0;
    return true;
  }
  bool add_to_name(std::string_view part, std::size_t whole_size) {
    std::string& name = names[depth - 1];
    if (whole_size == part.size()) name.clear();
    name += part.substr(0, JsonScanner::longest_name - name.size());
    return true;
  }

  static bool on_document_begin(json::error_code&) { return true; }
  static bool on_document_end(json::error_code&) { return true; }
  bool on_object_begin(json::error_code&) { return enter(); }
  bool on_array_begin(json::error_code&) { return enter(); }
  bool on_object_end(std::size_t, json::error_code&) { return leave(); }
  bool on_array_end(std::size_t, json::error_code&) { return leave(); }
  bool on_key_part(json::string_view part, std::size_t so_far, json::error_code&) { return add_to_name(part, so_far); }
  bool on_key(json::string_view part, std::size_t so_far, json::error_code&) { return add_to_name(part, so_far); }
  bool on_string_part(json::string_view part, std::size_t, json::error_code&) { return add(part); }
  bool on_string(json::string_view part, std::size_t, json::error_code&) { return report(part, true); }
  bool on_number_part(json::string_view part, json::error_code&) { return add(part); }
  bool on_int64(std::int64_t, json::string_view part, json::error_code&) { return report(part, false); }
  bool on_uint64(std::uint64_t, json::string_view part, json::error_code&) { return report(part, false); }
  bool on_double(double, json::string_view part, json::error_code&) { return report(part, false); }
  bool on_bool(bool value, json::error_code&) { return report(value ? "true" : "false", false); }
  static bool on_null(json::error_code&) { return true; }
  static bool on_comment_part(json::string_view, json::error_code&) { return true; }
  static bool on_comment(json::string_view, json::error_code&) { return true; }

  std::size_t longest_text;
  JsonScanner::Visit visit;
  std::vector<std::string> names;
  std::size_t depth = 0;
  std::string text;
  std::size_t size = 0;
};

json::parse_options options() {
  json::parse_options chosen;
  chosen.max_depth = JsonScanner::deepest;
  chosen.allow_invalid_utf8 = true;
  return chosen;
}

}  // namespace

struct JsonScanner::Impl {
  Impl(std::size_t longest_text, Visit visit) : parser(options(), longest_text, std::move(visit)) {}

  json::basic_parser<Handler> parser;
  json::error_code error;
};

JsonScanner::JsonScanner(std::size_t longest_text, Visit visit)
    : impl_(std::make_unique<Impl>(longest_text, std::move(visit))) {}

JsonScanner::~JsonScanner() = default;

bool JsonScanner::feed(std::string_view piece) {
  if (!impl_->error && !is_complete() && !piece.empty())
    impl_->parser.write_some(true, piece.data(), piece.size(), impl_->error);
  return !impl_->error;
}

bool JsonScanner::is_complete() const { return impl_->parser.done(); }

void JsonScanner::reset() {
  impl_->parser.reset();
  impl_->error = {};
  Handler& handler = impl_->parser.handler();
  handler.depth = handler.size = 0;
  handler.text.clear();
}

}  // namespace sluice
