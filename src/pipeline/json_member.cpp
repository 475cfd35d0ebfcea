#include "pipeline/json_member.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;
using Type = JsonMember::Type;

class MemberFinder final : public nlohmann::json_sax<Json> {
 public:
  explicit MemberFinder(std::span<const std::string> path) : path_(path) {}

  bool null() override { return scalar(Type::null, "null"); }
  bool boolean(bool value) override { return scalar(Type::boolean, value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return integer(value); }
  bool number_unsigned(number_unsigned_t value) override { return integer(value); }
  bool number_float(number_float_t, const string_t& text) override { return scalar(Type::number, text); }
  bool string(string_t& text) override { return scalar(Type::string, text); }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return enter('{'); }
  bool start_array(std::size_t) override { return depth_ > 0 && enter('['); }
  bool end_object() override { return leave('}'); }
  bool end_array() override { return leave(']'); }
  bool parse_error(std::size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(string_t& name) override {
    matched_ = std::min(matched_, depth_ - 1);
    if (in_member()) {
      append_item(Type::string, name);
      found_.text += ':';
    } else if (matched_ == depth_ - 1 && name == path_[matched_]) {
      ++matched_;
      compare_with_first();
      found_.type = Type::missing;
      found_.text.clear();
    }
    return true;
  }

  FoundMember finish() {
    compare_with_first();
    return std::move(found_);
  }

 private:
  static constexpr std::size_t deepest = 512;

  bool in_member() const { return matched_ == path_.size(); }

  void compare_with_first() {
    if (!first_ && found_.type != Type::missing) first_ = found_.text;
    found_.is_ambiguous |= first_ && *first_ != found_.text;
  }

  void append_item(Type type, std::string_view text) {
    std::string& out = found_.text;
    if (!out.empty() && !out.ends_with('{') && !out.ends_with('[') && !out.ends_with(':')) out += ',';
    if (type != Type::string) {
      out += text;
      return;
    }
    append_json_escaped(out += '"', text);
    out += '"';
  }

  template <class Integer>
  bool integer(Integer value) {
    return scalar(Type::number, in_member() ? std::to_string(value) : "");
  }

  bool scalar(Type type, std::string_view text) {
    if (in_member() && depth_ > matched_) append_item(type, text);
    if (in_member() && depth_ == matched_) {
      found_.type = type;
      found_.text = text;
    }
    return depth_ > 0;
  }

  bool enter(char bracket) {
    if (in_member()) {
      found_.type = Type::structure;
      append_item(Type::structure, {&bracket, 1});
    }
    return ++depth_ <= deepest;
  }

  bool leave(char bracket) {
    matched_ = std::min(matched_, --depth_);
    if (in_member()) found_.text += bracket;
    return true;
  }

  std::span<const std::string> path_;
  std::size_t depth_ = 0;
  std::size_t matched_ = 0;  // This many of the enclosing keys match the path.
  FoundMember found_;
  std::optional<std::string> first_;
};

}  // namespace

std::optional<FoundMember> find_json_member(std::string_view json, std::span<const std::string> path) {
  MemberFinder finder{path};
  if (!Json::sax_parse(json, &finder)) return std::nullopt;
  return finder.finish();
}

}  // namespace sluice
